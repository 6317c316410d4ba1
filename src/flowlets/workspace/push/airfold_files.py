"""Airfold's YAML: a source has `cols`, and a pipe has `nodes`. One file can hold several, between lines of ---."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from pydantic import Field

from flowlets.library.documents import refuse_deep
from flowlets.model import limits
from flowlets.model.base import Identifier, Model
from flowlets.model.errors import FlowletsError, Place, TooLarge, blame
from flowlets.runtime.job import Job
from flowlets.workspace.push.incoming import name_for


class AirfoldSource(Model):
    name: str | None = None
    type: str = "Table"
    description: str | None = None
    cols: dict[str, str] = Field(min_length=1)
    settings: Any = None


class Node(Model):
    name: Identifier
    sql: str
    description: str | None = None


class AirfoldParam(Model):
    name: Identifier
    type: str = "string"
    default: str | None = None
    description: str | None = None
    required: bool = False


class AirfoldPipe(Model):
    name: str | None = None
    type: str = "Pipe"
    description: str | None = None
    nodes: list[Node] = Field(min_length=1)
    params: list[AirfoldParam] | None = None
    to: Identifier | None = None
    publish: str | None = None
    refresh: Any = None
    settings: Any = None


class Spec(NamedTuple):
    name: str
    value: AirfoldSource | AirfoldPipe
    place: Place


class _Loader(yaml.SafeLoader):
    """Every scalar but null is text: YAML would make `no` false, `010` eight and `1.10` a float."""

    yaml_implicit_resolvers = {
        start: [each for each in resolvers if each[0].endswith(":null")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    _values = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self._values += 1
        limits.at_most(self._values, limits.YAML_VALUES, "keys and values")
        if self.check_event(yaml.AliasEvent):  # a few of them can stand for gigabytes
            raise yaml.MarkedYAMLError(problem="aliases (*name) are not supported", problem_mark=self.get_mark())
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def specs_in(file: Place, job: Job) -> Iterator[Spec]:
    place = Place(file.file)
    documents = [
        each for document in _documents(file) for each in (document if isinstance(document, list) else [document])
    ]
    if not (documents := [document for document in documents if document is not None]):
        raise FlowletsError("the file is empty", place=place)
    for document in documents:
        with blame(place):
            refuse_deep(document)
            if not isinstance(document, dict) or not document.keys() & {"cols", "nodes"}:
                raise FlowletsError("a source has `cols` and a pipe has `nodes`, and this has neither")
            value = AirfoldSource.parse(document) if "cols" in document else AirfoldPipe.parse(_with_names(document))
        yield Spec(name_for(value.name, place, job), value, place)


def _documents(file: Place) -> list[Any]:
    try:
        with blame(Place(file.file)):
            return list(yaml.load_all(file.text, _Loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise FlowletsError(f"not valid YAML: {error.problem}", place=Place(file.file, line=line)) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three from tags like !!int
        cause = re.sub(r"\s+in \".*", "", str(error), flags=re.DOTALL)
        raise FlowletsError(f"not valid YAML: {cause}", place=Place(file.file)) from None
    except RecursionError:
        raise TooLarge("the YAML is nested too deeply", place=Place(file.file)) from None


def _with_names(pipe: dict[str, Any]) -> dict[str, Any]:
    """A node is written `name: {sql, description}`."""
    nodes = pipe["nodes"]
    nodes = [{name: node} for name, node in nodes.items()] if isinstance(nodes, dict) else nodes
    return {**pipe, "nodes": [_named(node) for node in nodes] if isinstance(nodes, list) else nodes}


def _named(node: object) -> object:
    if not isinstance(node, dict) or not node or "name" in node:
        return node
    (name, inside), *beside = node.items()
    if inside is None:  # its keys stand level with its name
        return {"name": name, **dict(beside)}
    return {"name": name, **(inside if isinstance(inside, dict) else {"sql": inside}), **dict(beside)}

"""Loads YAML, and keeps the line of every key."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import yaml
from yaml.composer import Composer

from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Key, Location, TooLarge, error_context

_Lines = dict[tuple[Key, ...], int]


class YamlPart(NamedTuple):
    """A value in a YAML file, which knows where it stands."""

    value: Any
    file: Location
    lines: _Lines
    keys: tuple[Key, ...] = ()

    @property
    def place(self) -> Location:
        return self.place_of()

    def place_of(self, *keys: Key) -> Location:
        """Returns the place of the deepest of `keys` that is there."""
        path = (*self.keys, *keys)
        known = (self.lines.get(path[:length]) for length in range(len(path), -1, -1))
        return self.file._replace(line=next(filter(None, known), 1))

    def at(self, key: Key) -> YamlPart:
        """Returns what is under `key`. Its value is None if there is nothing."""
        is_item = isinstance(self.value, list) and isinstance(key, int)
        value = self.value[key] if is_item else self.table().get(key)
        return self._replace(value=value, keys=(*self.keys, key))

    def table(self) -> dict[Any, Any]:
        if not isinstance(self.value, dict | None):
            raise FlowletsError(f"{self._name} must be a table of keys and values", place=self.place)
        return self.value or {}

    def items(self) -> list[YamlPart]:
        if not isinstance(self.value, list | None):
            raise FlowletsError(f"{self._name} must be a list", place=self.place)
        return [self.at(index) for index in range(len(self.value or ()))]

    @property
    def _name(self) -> str:
        return next((f"`{key}`" for key in self.keys[-1:] if isinstance(key, str)), "this")


class _TextLoader(yaml.SafeLoader):
    """Reads every scalar but null as text: YAML would make `no` false, `010` eight and `1.10` a float."""

    yaml_implicit_resolvers = {
        start: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class _QuickLoader(Composer, yaml.CSafeLoader):
    """Scans with libyaml, as dbt does, which takes more tabs. Its own composer would crash on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)


def load_yaml(file: Location, *, as_text: bool = False) -> list[YamlPart]:
    """Returns the file's documents that are not empty. With `as_text`, scalars stay text and no key may repeat."""
    try:
        loader, documents = (_TextLoader if as_text else _QuickLoader)(file.text), []
        while loader.check_node():
            node, lines = loader.get_node(), _Lines()
            assert node
            with error_context(Location(file.file)):
                _walk(node, (), lines, iter(range(limits.YAML_VALUES)), unique=as_text)
            documents.append(YamlPart(loader.construct_document(node), file, lines))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise FlowletsError(f"not valid YAML: {error.problem}", place=Location(file.file, line=line)) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last three from tags like !!int
        cause = re.sub(r"\s+in \".*", "", str(error), flags=re.DOTALL)
        raise FlowletsError(f"not valid YAML: {cause}", place=Location(file.file)) from None
    except RecursionError:
        raise TooLarge("the YAML is nested too deeply", place=Location(file.file)) from None
    return [document for document in documents if document.value is not None]


def _walk(node: yaml.Node, keys: tuple[Key, ...], lines: _Lines, budget: Any, *, unique: bool) -> None:
    """Notes each key's line. An alias counts each time that it is used, since a few can stand for gigabytes."""
    if next(budget, None) is None:
        raise TooLarge(f"too many values, but the limit is {limits.YAML_VALUES:,}")
    if len(keys) > limits.NESTING // 2:
        raise RecursionError
    lines.setdefault(keys, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):  # JSON writes an emoji as two escapes
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            _walk(item, (*keys, index), lines, budget, unique=unique)
    else:
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else ""
            if unique and (*keys, name) in lines:
                raise yaml.MarkedYAMLError(problem=f"the key {name!r} is given twice", problem_mark=key.start_mark)
            lines[*keys, name] = key.start_mark.line + 1
            _walk(value, (*keys, name), lines, budget, unique=unique)

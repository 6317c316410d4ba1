"""Turns dbt's data tests into checks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from flowlets.importers.dbt.pipelines import DbtPipeline
from flowlets.importers.dbt.project import DbtFile, DbtPackage
from flowlets.importers.dbt.relations import DbtRelation
from flowlets.importers.dbt.rendering import Renderer, Rendering
from flowlets.importers.dbt.sandbox import as_truth
from flowlets.importers.file_reads import FileSources
from flowlets.importers.incoming import Staging, as_identifier
from flowlets.importers.sql import PushedQuery, free_name, over_streams
from flowlets.importers.yaml_files import YamlPart
from flowlets.model.base import Table
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.names import quote_name, quote_text, to_identifier

_CONFIGS = """severity where enabled error_if warn_if fail_calc limit tags meta description store_failures
    store_failures_as database schema alias"""
_COUNTING = ("error_if", "warn_if", "fail_calc")


class GenericTest(NamedTuple):
    """A test that a YAML file lists under a model, a seed, a source or one of their columns."""

    kind: str  # such as unique, or dbt_utils.equality
    name: str
    arguments: dict[str, Any]
    config: dict[str, Any]
    place: Location

    def as_op(self, config: dict[str, Any], arguments: dict[str, Any]) -> Table | None:
        """Returns the test as an assert on the model's own rows, if it looks at nothing else."""
        column = re.fullmatch(r'(\w+)|"([^"$]+)"', str(arguments.get("column_name")))
        if not column or any(config.get(key) for key in ("where", *_COUNTING)):
            return None
        name, values = column[1] or column[2], arguments.get("values")
        if self.kind == "unique":
            check: Table = {"unique": [name]}
        elif self.kind == "not_null":
            check = {"that": f"{quote_name(name)} IS NOT NULL"}
        elif self.kind == "accepted_values" and isinstance(values, list) and values and "${" not in str(values):
            is_quoted = as_truth(arguments.get("quote", True))
            listed = (quote_text(str(value).replace("''", "'")) if is_quoted else str(value) for value in values)
            check = {"that": f"{quote_name(name)} IS NULL OR {quote_name(name)} IN ({', '.join(listed)})"}
        else:
            return None
        return {"op": "assert", **check, **_severity(config)}


class DataTests:
    """Adds a project's tests to a push."""

    def __init__(
        self,
        staging: Staging,
        renderer: Renderer,
        header: str,
        files: Callable[[Location], FileSources],
        names: set[str],
    ) -> None:
        """`names` are those, in lower case, that no test's pipeline may take."""
        self._staging, self._renderer, self._header, self._files, self._names = staging, renderer, header, files, names
        self._waiting: list[Callable[[], None]] = []

    def take(
        self, properties: YamlPart, subject: str, package: DbtPackage, folders: tuple[str, ...], *, inline: bool = False
    ) -> list[tuple[dict[str, Any], Location]]:
        """Notes the tests of a model, seed or source. With `inline`, returns those that can be its own asserts."""
        path, checks = (package.name, *folders), []
        shared = package.configs("tests", path) | package.configs("data_tests", path)
        for test in tests_in(properties, subject):
            rendering = Rendering(subject, package, shared | test.config)
            with self._staging.optionally(f"the test {test.name}"), self._staging.collecting(test.place):
                rendering.config |= self._renderer.value(rendering.config, rendering)
                if not as_truth(rendering.config.get("enabled", True)):
                    continue
                is_usual = test.kind in ("unique", "not_null", "accepted_values")
                may_inline = inline and is_usual and not self._renderer.overrides(f"test_{test.kind}")
                op = may_inline and test.as_op(rendering.config, self._renderer.value(test.arguments, rendering))
                if op:
                    checks.append((op, test.place))
                else:
                    self._waiting.append(partial(self._add_generic, test, rendering, folders))
        return checks

    def _add_generic(self, test: GenericTest, rendering: Rendering, folders: tuple[str, ...]) -> None:
        def argument(given: object) -> object:
            is_call = isinstance(given, str) and re.fullmatch(r"\s*(ref|source|var|env_var)\s*\(.+\)\s*", given)
            return self._renderer.value(f"{{{{ {given} }}}}" if is_call else given, rendering)

        def sql() -> str:
            subject, where = DbtRelation(rendering.name), rendering.config.get("where")
            arguments = {str(key): argument(given) for key, given in test.arguments.items()}
            arguments["model"] = f"(SELECT * FROM {subject} WHERE {where}) AS dbt_subquery" if where else subject
            owner, dot, kind = test.kind.rpartition(".")
            return self._renderer.call(f"{owner}{dot}test_{kind}", rendering, arguments)

        self._add(test.name, test.place, rendering, sql, folders)

    def add_singular(self, file: DbtFile, config: dict[str, Any]) -> None:
        rendering = Rendering(as_identifier(file.name), file.package, config)
        self._add(file.name, file.place, rendering, lambda: self._renderer.render(file.place, rendering), file.folders)

    def add_waiting(self) -> None:
        """Adds the generic tests. They come last, since they may read any model."""
        for add in self._waiting:
            add()

    def _add(
        self, name: str, place: Location, rendering: Rendering, sql: Callable[[], str], folders: tuple[str, ...]
    ) -> None:
        """Adds the pipeline of a test. One that cannot be carried over is left out, and stops nothing."""
        name = free_name(to_identifier(name), self._names)
        with self._staging.optionally(f"the test {name}"), self._staging.collecting(place):
            query = PushedQuery(over_streams(sql(), self._files(place).name_for))
            if as_truth(self._renderer.value(rendering.config.get("enabled", True), rendering)):
                checks = [(op, place) for op in _failing_ops(name, self._renderer.value(rendering.config, rendering))]
                folder = "/".join(("tests", *map(as_identifier, folders)))
                test = DbtPipeline(name, place, query, self._header, folder, "test", checks=checks)
                self._staging.add(test.incoming())


def tests_in(properties: YamlPart, subject: str) -> Iterator[GenericTest]:
    for holder in (properties, *properties.at("columns").items()):
        column = None if holder is properties else str(holder.at("name").value)
        column = quote_name(column) if column and holder.at("quote").value else column
        for entry in (*holder.at("tests").items(), *holder.at("data_tests").items()):
            yield _test(entry, subject, column)


def _test(entry: YamlPart, subject: str, column: str | None) -> GenericTest:
    if isinstance(entry.value, str):
        kind, given = entry.value, {}
    elif "test_name" in entry.table():
        given = dict(entry.table())
        kind = given.pop("test_name")
    elif len(entry.table()) == 1:
        (kind,) = entry.table()
        given = dict(entry.at(kind).table())
    else:
        raise FlowletsError("a test is a name, or a name with its arguments under it", place=entry.place)
    arguments, config = given.pop("arguments", None) or {}, given.pop("config", None) or {}
    if not isinstance(arguments, dict) or not isinstance(config, dict):
        raise FlowletsError("a test's `arguments` and `config` are tables", place=entry.place)
    config = {key: given.pop(key) for key in _CONFIGS.split() if key in given} | config
    own_name = given.pop("name", None)
    arguments = {**({"column_name": column} if column else {}), **given, **arguments}
    name = own_name or "_".join(map(str, (str(kind).rpartition(".")[2], subject, arguments.get("column_name", ""))))
    return GenericTest(str(kind), str(name), arguments, config, entry.place)


def _failing_ops(name: str, config: dict[str, Any]) -> list[Table]:
    """Returns the ops that judge the rows that a test's query finds."""
    message = f"the test {name} finds a row"
    if not any(config.get(key) for key in _COUNTING):
        return [{"op": "assert", "that": "false", "message": message, **_severity(config)}]
    limits = [("warn_if", {"on_error": "warn"}), *([] if _severity(config) else [("error_if", {})])]
    return [
        {"op": "aggregate", "measures": {"failures": str(config.get("fail_calc") or "count(*)")}},
        *(
            {"op": "assert", "that": f"NOT coalesce(failures {config.get(key) or '!= 0'}, false)", **rest}
            for key, rest in limits
        ),
    ]


def _severity(config: dict[str, Any]) -> Table:
    return {"on_error": "warn"} if str(config.get("severity")).strip().lower() == "warn" else {}

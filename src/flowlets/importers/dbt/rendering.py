"""Renders dbt's Jinja, with the macros and the names that dbt gives a template."""

from __future__ import annotations

import datetime
import hashlib
import itertools
import json
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Protocol

import jinja2
import yaml

from flowlets.importers.dbt import builtins
from flowlets.importers.dbt.project import DbtPackage, first_document
from flowlets.importers.dbt.relations import DbtColumn, DbtRelation, DbtTable
from flowlets.importers.dbt.sandbox import MOST_STEPS, STEPS, TemplateObject, blocks_in, compiled, jinja_globals
from flowlets.importers.sql import SCHEMA
from flowlets.model import limits
from flowlets.model.errors import FlowletsError, Location, NotFound, TooLarge
from flowlets.model.names import quote_name

_NOTHING = object()
_SECRET = re.compile(r"^DBT_ENV_SECRET|PASSWORD|SECRET|TOKEN|SALT|(^|_)KEY$", re.IGNORECASE)
_ONLY_IN_DBT = "builtins context database dbt_version invocation_args_dict render schema selected_resources"


class NeedsDbt(FlowletsError):
    """A template uses a macro or an adapter's method that is not here. dbt itself could render it."""


class Warehouse(Protocol):
    """Answers a template's questions about other models."""

    def ref(self, name: str, version: object) -> DbtRelation: ...

    def has(self, name: str) -> bool: ...

    def source(self, source: str, table: str) -> DbtRelation: ...

    def declared_sources(self) -> Iterable[tuple[str, str]]: ...

    def columns(self, sql: str) -> list[DbtColumn]: ...

    def rows(self, sql: str) -> DbtTable: ...


@dataclass
class Rendering:
    """One model or test as it is rendered, with what its template said and used."""

    name: str
    package: DbtPackage
    config: dict[str, Any]
    frozen: dict[str, None] = field(default_factory=dict)  # what dbt would work out anew on each run
    results: dict[str, Any] = field(default_factory=dict)  # of `statement` blocks
    steps: Iterator[int] = field(default_factory=lambda: iter(range(MOST_STEPS)))


class _Return(Exception):
    """Carries the value of return() out of a macro."""


class Renderer:
    """Holds a project's macros, vars and docs."""

    def __init__(
        self, packages: Sequence[DbtPackage], warehouse: Warehouse, variables: Mapping[str, object], target: str | None
    ) -> None:
        """The first of `packages` is the project itself."""
        self._root, self._warehouse, self._variables, self._target = packages[0], warehouse, variables, target
        self._macros: dict[str, dict[str, Location]] = {"dbt": {}}
        self._docs: dict[str, str] = {}
        for signature, body in builtins.MACROS.items():
            name, _, parameters = signature.partition("(")
            self._macros["dbt"][name] = Location(text=f"{{% macro own_macro({parameters} %}}{body}{{% endmacro %}}")
        for package in reversed(packages):
            self._macros[package.name] = {}
            for file in (*package.of_kind("macro", ".sql"), *package.of_kind("", ".md")):
                self._learn(package.name, file.place)
        self._has_manifest_macros = False

    def render(self, place: Location, rendering: Rendering, **more: object) -> str:
        """Renders the template in `place.text`."""
        if not re.search(r"\{[{%#]", place.text):
            return place.text
        try:
            template, text = compiled(place.text, place.file or ""), ""
            names: Any = _TemplateNames(self, rendering, rendering.package.name, more)
            for chunk in template.root_render_func(template.new_context(names, shared=True)):
                text += chunk
                limits.at_most(len(text), limits.SQL_CHARACTERS, "characters of SQL from the template")
            return text
        except _Return as returned:
            return str(returned.args[0])
        except Exception as error:  # noqa: BLE001 (a template can call any method of a text or a list)
            raise _explained(error, place) from None

    def value(self, given: Any, rendering: Rendering) -> Any:
        """Renders the texts in a value from YAML. One that is a single {{ }} keeps its type."""
        if isinstance(given, list):
            return [self.value(item, rendering) for item in given]
        if isinstance(given, dict):
            return {key: self.value(item, rendering) for key, item in given.items()}
        if not isinstance(given, str):
            return given
        if sole := re.fullmatch(r"\s*\{\{-?((?:(?!\}\}).)*?)-?\}\}\s*", given, re.DOTALL):
            found: list[object] = []
            self.render(Location(text=f"{{% do keep_value({sole[1]}) %}}"), rendering, keep_value=found.append)
            return "" if isinstance(found[0], jinja2.Undefined) else found[0]
        return self.render(Location(text=given), rendering)

    def call(self, name: str, rendering: Rendering, arguments: Mapping[str, object]) -> str:
        """Calls a macro, whose name may have its package's before it."""
        if not re.fullmatch(r"\w+(\.\w+)?", name):
            raise FlowletsError(f"{name!r} is not the name of a macro")
        return self.render(Location(text=f"{{{{ {name}(**macro_arguments) }}}}"), rendering, macro_arguments=arguments)

    def overrides(self, name: str) -> bool:
        """Tells whether the project has its own version of one of dbt's macros."""
        return any(prefix + name in self._macros[self._root.name] for prefix in ("", "duckdb__", "default__"))

    def doc(self, *names: str) -> str:
        return self._docs.get(names[-1], "")

    def macro(self, package: str, name: str, rendering: Rendering) -> Callable[..., Any] | None:
        if (package, name) in builtins.REPLACED and name in self._package(package):
            package = "dbt"
        if package == "dbt":
            own = (self.macro(self._root.name, prefix + name, rendering) for prefix in ("duckdb__", "default__"))
            if override := next(filter(None, own), None):
                return override
            name = re.sub("^(duckdb|default)__", "", name)
        if not (place := self._package(package).get(name)):
            return None

        def run(*args: object, **kwargs: object) -> object:
            names: Any = _TemplateNames(self, rendering, package, {})
            module = compiled(place.text, place.file or "").make_module(names, shared=True)
            try:
                return module.own_macro(*args, **kwargs)  # type: ignore[attr-defined]
            except _Return as returned:
                return returned.args[0]

        return run

    def lookup(self, name: str, rendering: Rendering, package: str) -> object:
        """Returns what a name stands for in a template of `package`, or _NOTHING."""
        if maker := _NAMES.get(name):
            return maker(self, rendering, package)
        for owner in dict.fromkeys((self._root.name, package, "dbt")):
            if macro := self.macro(owner, name, rendering):
                return macro
        if name in _constants():
            return _constants()[name]
        return _MacroPackage(self, name, rendering) if self._package(name) else _NOTHING

    def _package(self, name: str) -> dict[str, Location]:
        if name not in self._macros and not self._has_manifest_macros:
            self._has_manifest_macros, known = True, {*self._macros, "dbt_duckdb"}
            for macro in self._root.in_manifest("macros"):
                if (package := str(macro.get("package_name"))) not in known:
                    self._learn(package, Location(text=str(macro.get("macro_sql"))))
        return self._macros.get(name, {})

    def _learn(self, package: str, file: Location) -> None:
        for kind, name, text in blocks_in(file.text):
            if kind == "docs":
                self._docs[name] = text
            else:
                self._macros.setdefault(package, {})[name] = Location(file.file, text=text)

    def var(self, rendering: Rendering) -> Callable[..., object]:
        scopes: list[Mapping[str, object]] = [self._variables]
        for package in (self._root, rendering.package):
            given = package.settings.at("vars").table()
            scopes += [own if isinstance(own := given.get(rendering.package.name), dict) else {}, given]

        def var(name: str, default: object = _NOTHING) -> object:
            if (value := next((scope[name] for scope in scopes if name in scope), default)) is _NOTHING:
                raise FlowletsError(f"the var {name!r} has no value", f"give it with --vars '{name}: …'")
            return self.value(value, rendering) if isinstance(value, str) else value

        return var

    def env_var(self, rendering: Rendering) -> Callable[..., object]:
        def env_var(name: str, default: object = _NOTHING) -> object:
            if _SECRET.search(name):
                raise FlowletsError(
                    f"{name} looks like a secret, and would be written to a file", "use a param with a secret"
                )
            # Files that came with no folder may have come over HTTP, whose callers must not read the environment.
            value = os.environ.get(name, default) if self._root.root else default
            if value is _NOTHING:
                raise FlowletsError(
                    f"the environment variable {name} is not set", "set it, and push the project's folder"
                )
            rendering.frozen[f"the variable {name}"] = None
            return value

        return env_var

    def target(self, rendering: Rendering) -> _DbtTarget:
        return _DbtTarget(
            self._target or str(self.value(self._root.profile.at("target").value or "dev", rendering)), rendering
        )

    def database_file(self, rendering: Rendering) -> Path | None:
        """Finds the DuckDB file that the project's own profiles.yml names."""
        output = self._root.profile.at("outputs").at(self.target(rendering).name)
        if not self._root.root or output.at("type").value != "duckdb":
            return None
        file = self._root.root / str(self.value(output.at("path").value, rendering))
        return file if file.is_file() else None

    def adapter(self, rendering: Rendering, package: str) -> SimpleNamespace:
        def dispatch(macro_name: str, macro_namespace: str | None = None, packages: object = None) -> object:
            entries = self._root.settings.at("dispatch").items()
            orders = {entry.at("macro_namespace").value: entry.at("search_order").value for entry in entries}
            owners = orders.get(macro_namespace) or [self._root.name, macro_namespace or package]
            for owner, prefix in itertools.product(owners, ("duckdb__", "default__")):
                if macro := self.macro(owner, prefix + macro_name, rendering):
                    return macro
            raise NeedsDbt(f"the macro {macro_name} has no version for DuckDB", f"add a macro duckdb__{macro_name}")

        def columns(relation: object) -> list[DbtColumn]:
            return self._warehouse.columns(f"SELECT * FROM {relation}")

        def get_relation(database: object = None, schema: object = None, identifier: str = "") -> DbtRelation | None:
            return self.load_relation(rendering, _relation(database, schema, identifier))

        return SimpleNamespace(
            dispatch=dispatch,
            get_columns_in_relation=columns,
            get_relation=get_relation,
            quote=lambda name: quote_name(str(name)),
            type=lambda: "duckdb",
        )

    def load_relation(self, rendering: Rendering, relation: DbtRelation) -> DbtRelation | None:
        """Returns the relation if it exists. The model's own does not, as on dbt's first run."""
        if relation.name == rendering.name:
            return None
        if self._warehouse.has(relation.name):
            return relation
        rendering.frozen[f"no table {relation.name}"] = None
        return None

    def graph(self) -> SimpleNamespace:
        """Returns dbt's graph, with its sources alone."""
        nodes = {".".join(key): _SourceNode(self._warehouse, *key) for key in self._warehouse.declared_sources()}
        return SimpleNamespace(sources=nodes)

    def run_query(self, rendering: Rendering) -> Callable[[str], DbtTable]:
        def run_query(sql: str) -> DbtTable:
            rendering.frozen["the rows of a query"] = None
            return self._warehouse.rows(str(sql))

        return run_query

    def statement(self, rendering: Rendering) -> Callable[..., str]:
        def statement(name: str = "", *_: object, caller: Callable[[], str], **__: object) -> str:
            table = self.run_query(rendering)(caller())
            rendering.results[name] = {"table": table, "data": table.rows}
            return ""

        return statement

    def ref(self, *names: str, v: object = None, version: object = None) -> DbtRelation:
        return self._warehouse.ref(str(names[-1]), version if v is None else v)

    def source(self, source_name: str, table_name: str) -> DbtRelation:
        return self._warehouse.source(str(source_name), str(table_name))


class _TemplateNames(Mapping[str, Any]):
    """The names of one template, each made when it is first asked for."""

    def __init__(self, renderer: Renderer, rendering: Rendering, package: str, own: Mapping[str, object]) -> None:
        self._renderer, self._rendering, self._package = renderer, rendering, package
        self._known = {STEPS: rendering.steps, **own}

    def __getitem__(self, name: str) -> Any:
        if name not in self._known:
            self._known[name] = self._renderer.lookup(name, self._rendering, self._package)
        if self._known[name] is _NOTHING:
            raise KeyError(name)
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, value in list(self._known.items()) if value is not _NOTHING)

    def __len__(self) -> int:
        return len(list(iter(self)))


class _MacroPackage(TemplateObject):
    def __init__(self, renderer: Renderer, name: str, rendering: Rendering) -> None:
        self._renderer, self._name, self._rendering = renderer, name, rendering

    def __getitem__(self, name: str) -> object:
        """Jinja comes here for an attribute too, also for one such as _is_relation."""
        macro = self._renderer.macro(self._name, name, self._rendering)
        return macro or jinja2.Undefined(f"the package {self._name} has no macro {name!r}")


class _DbtTarget(TemplateObject):
    type, schema, database, threads = "duckdb", SCHEMA, DbtRelation.database, 1

    def __init__(self, name: str, rendering: Rendering) -> None:
        self._name, self._rendering = name, rendering

    @property
    def name(self) -> str:
        self._rendering.frozen[f"the target's name {self._name!r} (see --target)"] = None
        return self._name


class _SourceNode(TemplateObject):
    database, schema = DbtRelation.database, SCHEMA

    def __init__(self, warehouse: Warehouse, source: str, table: str) -> None:
        self._warehouse, self.source_name, self.name = warehouse, source, table

    @property
    def identifier(self) -> str:
        try:
            return self._warehouse.source(self.source_name, self.name).name
        except NotFound:
            return f"{self.source_name}_{self.name}"


class _PythonModules(TemplateObject):
    re = SimpleNamespace(**{name: getattr(re, name) for name in re.__all__ if name not in ("purge", "template")})
    itertools = SimpleNamespace(chain=itertools.chain, zip_longest=itertools.zip_longest)

    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering

    @property
    def datetime(self) -> SimpleNamespace:
        self._rendering.frozen["any time that modules.datetime took from the clock"] = None
        return SimpleNamespace(**{name: getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta")})


class _ConfigCall(TemplateObject):
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __call__(self, *tables: dict[str, Any], **values: object) -> str:
        for table in (*tables, values):
            self._values.update(table)
        return ""

    def get(self, name: str, default: object = None) -> object:
        return self._values.get(name, default)

    require = get


def _relation(database: object = None, schema: object = None, identifier: str = "", **_: object) -> DbtRelation:
    if schema != SCHEMA:
        raise NeedsDbt(f"the template looks for a table in the schema {schema}")
    return DbtRelation(identifier)


def _frozen(rendering: Rendering, what: str, value: object) -> object:
    rendering.frozen[what] = None
    return value


def _return(value: object) -> NoReturn:
    raise _Return(value)


def _fail(message: object, *_: object) -> NoReturn:
    raise FlowletsError(" ".join(str(message).split()))


def _nothing(*_: object, **__: object) -> str:
    return ""


def _described(rendering: Rendering) -> SimpleNamespace:
    facts = {"name": rendering.name, "alias": rendering.name, "config": rendering.config, "resource_type": "model"}
    return SimpleNamespace(**facts, get=facts.get)


# The names whose meaning depends on what is being rendered.
_NAMES: dict[str, Callable[[Renderer, Rendering, str], object]] = {
    "ref": lambda renderer, *_: renderer.ref,
    "source": lambda renderer, *_: renderer.source,
    "doc": lambda renderer, *_: renderer.doc,
    "var": lambda renderer, rendering, _: renderer.var(rendering),
    "env_var": lambda renderer, rendering, _: renderer.env_var(rendering),
    "target": lambda renderer, rendering, _: renderer.target(rendering),
    "adapter": Renderer.adapter,
    "run_query": lambda renderer, rendering, _: renderer.run_query(rendering),
    "statement": lambda renderer, rendering, _: renderer.statement(rendering),
    "load_relation": lambda renderer, rendering, _: partial(renderer.load_relation, rendering),
    "graph": lambda renderer, *_: renderer.graph(),
    "load_result": lambda _, rendering, __: rendering.results.get,
    "config": lambda _, rendering, __: _ConfigCall(rendering.config),
    "this": lambda _, rendering, __: DbtRelation(rendering.name),
    "model": lambda _, rendering, __: _described(rendering),
    "project_name": lambda _, rendering, __: rendering.package.name,
    "run_started_at": lambda _, rendering, __: _frozen(
        rendering, "run_started_at", datetime.datetime.now(datetime.UTC)
    ),
    "invocation_id": lambda _, rendering, __: _frozen(rendering, "invocation_id", "flowlets"),
    "modules": lambda _, rendering, __: _PythonModules(rendering),
}


@cache
def _constants() -> dict[str, object]:
    return {
        **jinja_globals(),
        **{name: jinja2.StrictUndefined(f"only dbt itself has {name!r}") for name in _ONLY_IN_DBT.split()},
        "execute": True,
        "return": _return,
        "log": _nothing,
        "print": _nothing,
        "exceptions": SimpleNamespace(raise_compiler_error=_fail, raise_not_implemented=_fail, warn=_nothing),
        "flags": SimpleNamespace(FULL_REFRESH=True, WHICH="build"),
        "is_incremental": lambda: False,
        "should_full_refresh": lambda: True,
        "should_store_failures": lambda: False,
        "api": SimpleNamespace(Column=DbtColumn("", ""), Relation=SimpleNamespace(create=_relation)),
        "tojson": json.dumps,
        "fromjson": json.loads,
        "toyaml": yaml.safe_dump,
        "fromyaml": lambda text: first_document(Location(text=text)).value,
        "local_md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
        **dict.fromkeys(("set", "set_strict"), set),
        **dict.fromkeys(("zip", "zip_strict"), lambda *lists: list(zip(*lists, strict=False))),
    }


def _explained(error: Exception, place: Location) -> FlowletsError:
    """Makes our error of whatever a template raised, at the line of `place` that led to it."""
    frames = (
        (frame.f_globals.get("__jinja_template__"), line) for frame, line in traceback.walk_tb(error.__traceback__)
    )
    lines = [
        template.get_corresponding_lineno(line) for template, line in frames if template and template.name == place.file
    ]
    where = Location(place.file, line=lines[0] if lines else None)
    if isinstance(error, jinja2.TemplateSyntaxError):
        where = Location(error.filename or place.file, line=error.lineno) if error.filename or place.file else where
        return FlowletsError(f"the template has a syntax error: {error.message}", place=where)
    if isinstance(error, FlowletsError):
        error.place = error.place if error.place.file else where
        return error
    if isinstance(error, RecursionError | MemoryError):
        return TooLarge("the template's macros call each other without end", place=where)
    if isinstance(error, jinja2.UndefinedError):
        cause = re.sub(r"'[\w.]+\.\w+ object' has no attribute", "only dbt itself has", str(error))
        return NeedsDbt(
            cause, "if that comes from dbt or a package, run `dbt deps` and `dbt compile`, and push again", where
        )
    return FlowletsError(f"the template fails: {error}", place=where)

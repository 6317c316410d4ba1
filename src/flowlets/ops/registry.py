"""Every op, by name. An op registers by being defined in this package, or through the entry point `flowlets.ops`."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module

from flowlets import ops
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.ops.base import Op


class _Ops(Mapping[str, type[Op]]):
    """Loads no more than it takes to find an op: each class costs a millisecond, and installed packages far more."""

    def __getitem__(self, kind: str) -> type[Op]:
        return self._commonest.get(kind) or self._own.get(kind) or self._installed[0][kind]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._own | self._installed[0]))

    def __len__(self) -> int:
        return len(self._own | self._installed[0])

    @cached_property
    def _commonest(self) -> dict[str, type[Op]]:
        return _defined_in(["aggregate", "columns", "rows"])

    @cached_property
    def _own(self) -> dict[str, type[Op]]:
        return _defined_in([module.name for module in pkgutil.iter_modules(ops.__path__)])

    def why_missing(self, kind: str) -> str | None:
        """Say why an installed package's op could not be loaded."""
        return self._installed[1].get(kind)

    @cached_property
    def _installed(self) -> tuple[dict[str, type[Op]], dict[str, str]]:
        from importlib.metadata import entry_points

        found, failures = {}, {}
        for entry in entry_points(group="flowlets.ops"):
            try:
                op = entry.load()
            except Exception as error:  # noqa: BLE001 (one broken package must not stop the other ops)
                failures[entry.name] = f"{entry.value} fails to load: {error!r}"
                continue
            if isinstance(op, type) and issubclass(op, Op) and getattr(op, "kind", None) == entry.name:
                found[entry.name] = op
            else:
                failures[entry.name] = f"{entry.value} is not an Op whose kind is {entry.name!r}"
        return found, failures


def _defined_in(modules: list[str]) -> dict[str, type[Op]]:
    names = {import_module(f"{ops.__name__}.{module}").__name__ for module in modules}
    return {op.kind: op for op in Op.__subclasses__() if op.__module__ in names}


OPS = _Ops()


def traits(table: Mapping[str, object]) -> type[Op]:
    """The class of an op as it is written. An unknown op has the default traits."""
    return OPS.get(kind, Op) if isinstance(kind := table.get("op"), str) else Op


def op_class(table: Mapping[str, object]) -> type[Op]:
    kind = table.get("op")
    if isinstance(kind, str) and kind in OPS:
        return OPS[kind]
    if kind is None:
        raise FlowletsError("the key 'op' is missing", f"use one of: {', '.join(OPS)}")
    if why := OPS.why_missing(str(kind)):
        raise FlowletsError(
            f"the op {kind!r} is installed, but {why}", "repair or remove its package", Location(keys=("op",))
        )
    fix = "only ops go here; SQL goes in a step of a pipeline" if kind in ("sql", "python") else None
    raise FlowletsError(f"unknown op {kind!r}", fix or suggest(str(kind), OPS, most=len(OPS)), Location(keys=("op",)))

"""Every op, by name. An op registers by being defined in a module of this package."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from importlib import import_module

from flowlets import ops
from flowlets.model.errors import FlowletsError, Location, suggest
from flowlets.ops.base import Op

for _module in pkgutil.iter_modules(ops.__path__):
    if _module.name != "registry":
        import_module(f"{ops.__name__}.{_module.name}")

OPS: Mapping[str, type[Op]] = {op.kind: op for op in sorted(Op.__subclasses__(), key=lambda op: op.kind)}


def traits(table: Mapping[str, object]) -> type[Op]:
    """The class of an op as it is written. An unknown op has the default traits."""
    return OPS.get(str(table.get("op")), Op)


def op_class(table: Mapping[str, object]) -> type[Op]:
    kind = table.get("op")
    if isinstance(kind, str) and kind in OPS:
        return OPS[kind]
    if kind is None:
        raise FlowletsError("the key 'op' is missing", f"use one of: {', '.join(OPS)}")
    fix = "only ops go here; SQL goes in a step of a pipeline" if kind in ("sql", "python") else None
    raise FlowletsError(f"unknown op {kind!r}", fix or suggest(str(kind), OPS, most=len(OPS)), Location(keys=("op",)))

"""Makes a step read another stream, wherever it names the old one."""

from __future__ import annotations

from flowlets.model.base import Table
from flowlets.model.names import quote_name
from flowlets.model.pipeline import Step
from flowlets.ops.base import Role
from flowlets.plan.op_tables import ops_digest, rewrite, streams_read
from flowlets.plan.sql.reads import mentions
from flowlets.project.summaries import is_edited


def rewired(step: Step, old: str, new: str, table_params: tuple[str, ...] = ()) -> Step:
    """`table_params` are those of the step's flowlet or fragment. A step that has a badge keeps it."""

    def moved(name: object) -> object:
        return new if isinstance(name, str) and name.lower() == old.lower() else name

    def moved_args(args: Table) -> Table:
        return {
            key: moved(value) if key.lower() in map(str.lower, table_params) else value for key, value in args.items()
        }

    reads = (
        {key: moved(name) for key, name in step.from_.items()} if isinstance(step.from_, dict) else moved(step.from_)
    )
    changes: dict[str, object] = {"from_": reads}
    if step.sql is not None:
        changes["sql"] = _rewired_sql(step.sql, old, new)
    if step.fragment:
        changes["fragment"] = step.fragment.but(args=moved_args(step.fragment.args))
    if step.ops is not None:
        ops = changes["ops"] = [
            rewrite(op, lambda text, role: moved(text) if role is Role.STREAM else text)
            if old.lower() in map(str.lower, streams_read(op))
            else op
            for op in step.ops
        ]
        if step.flowlet and not is_edited(step) and (args := moved_args(step.flowlet.args)) != step.flowlet.args:
            changes["flowlet"] = step.flowlet.but(args=args, ops_digest=ops_digest(ops))
    return step.but(**changes)


def _rewired_sql(sql: str, old: str, new: str) -> str:
    """The old name stays as the alias, since columns may be qualified with it."""
    for mention in reversed(mentions(sql)):
        if mention.name.lower() == old.lower():
            alias = "" if mention.aliased else f" AS {sql[mention.start : mention.end]}"
            sql = f"{sql[: mention.start]}{quote_name(new)}{alias}{sql[mention.end :]}"
    return sql

"""Tells, for a block of any kind, how a change in an input reaches its rows."""

from __future__ import annotations

from functools import cached_property

from sqlglot import exp

from flowlets.ir import trees
from flowlets.ir.dialect import Tree
from flowlets.plan.incremental.blocks import Block
from flowlets.plan.incremental.selects import NoKey, SelectShape
from flowlets.plan.sql.relation import clauses_of


class OtherShape:
    """What a set operation or a pivot does with the rows of its inputs. Any other block has no key."""

    def __init__(self, block: Block) -> None:
        self._block, query = block, block.query
        self._pivot = query.find(exp.Pivot) if query else None
        self._is_cut = bool(query and clauses_of(query) & {"limit", "offset"})
        is_union = isinstance(query, exp.Union) and not query.args.get("distinct")
        self.mixes_rows = self._is_cut or not (is_union or (self._pivot and self._pivot.unpivot))

    @cached_property
    def partition(self) -> list[str]:
        """The columns of the result whose values it keeps apart. Raises NoKey."""
        block = self._block
        if self._is_cut or block.obstacle:
            raise NoKey(block.obstacle or "a limit")
        keys = [
            column.name for column in block.columns if all(self.on_input(name, column.name) for name in block.inputs)
        ]
        if not keys:
            raise NoKey("a pivot with no group" if self._pivot else "an unusual query")
        return keys

    def on_input(self, name: str, column: str) -> Tree | None:
        """Write a column of the result as the value that it is in each row of an input."""
        block, query, given = self._block, self._block.query, self._block.columns_of(name)
        at = next((at for at, own in enumerate(block.columns) if own.name.lower() == column.lower()), None)
        if at is None or self._is_cut or query is None:
            return None
        if isinstance(query, exp.SetOperation) and not query.args.get("by_name") and self._reads_whole_inputs():
            return trees.cast(trees.column(given[at].name), block.columns[at].type, given[at].type)
        if not self._pivot or self._pivot.unpivot or len(list(query.find_all(exp.Pivot))) > 1 or len(block.inputs) > 1:
            return None
        group, own_name = self._pivot.args.get("group"), (block.own_names or [own.name for own in block.columns])[at]
        parts = (
            group.expressions if group else [part for part in self._pivot.iter_expressions() if part.arg_key != "this"]
        )
        is_named = any(
            word.name.lower() == own_name.lower() for part in parts for word in part.find_all(exp.Identifier)
        )
        is_renamed = any(alias.columns for alias in query.find_all(exp.TableAlias)) or query.find(
            exp.Join, exp.Subquery
        )
        is_key = (
            is_named == bool(group) and not is_renamed and any(own.name.lower() == own_name.lower() for own in given)
        )
        return trees.column(own_name) if is_key else None

    def _reads_whole_inputs(self) -> bool:
        assert self._block.query
        return all(select.expressions == [exp.Star()] for select in self._block.query.find_all(exp.Select))


class Shapes(dict[Block, SelectShape | OtherShape]):
    """The shape of each block, found once."""

    def __missing__(self, block: Block) -> SelectShape | OtherShape:
        query = block.query
        is_pivoted = (
            isinstance(query, exp.Select) and query.args.get("from_") and query.args["from_"].this.args.get("pivots")
        )
        self[block] = SelectShape(block) if isinstance(query, exp.Select) and not is_pivoted else OtherShape(block)
        return self[block]

    def is_keyed(self, block: Block, name: str, *, merging: bool = False) -> bool:
        """Tell whether a change in an input makes the block compute keys again, or only adds its own rows.

        Raises NoKey. With `merging`, the block's groups are merged from their states.
        """
        shape = self[block]
        if isinstance(shape, OtherShape):
            return shape.mixes_rows and bool(shape.partition)
        if merging or not shape.mixes_rows:
            keyed = shape.effect(name)
            if not keyed:
                return False
        else:
            keyed = shape.groups
            if name not in keyed.probe.inputs:
                raise NoKey("a subquery that is compared with every group")
        self.is_keyed(keyed.probe, name)
        return True

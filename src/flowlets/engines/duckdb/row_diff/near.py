"""Pairs off rows that differ only in the last digits of their floats.

Rounding would part two values that lie either side of a boundary. Instead each row gets a place on a line, such that
equal rows lie within a known distance of each other, and only neighbours are compared.
"""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from flowlets.engines.duckdb.engine import Cursor
from flowlets.engines.duckdb.row_diff.cells import TOLERANCE, Cell, all_floats, all_near, shape

# Weights between 1 and 2 that share no ratio, so that rows with swapped values get different places.
_SPOT = "coalesce(list_sum(list_transform(sizes, lambda size, i: (1 + i * 0.6180339887498949e0 % 1) * ln(size))), 0)"
_REACH = f"len(sizes) * {2.1 * TOLERANCE}"


@dataclass
class _Row:
    id: int
    net: int
    spot: float
    reach: float
    sizes: list[float]


def pair_off(cursor: Cursor, table: str, cells: Sequence[Cell]) -> None:
    """Lower the `net` of the rows of `table` that have an equal on the other side. `cells` are its columns."""
    if not (sizes := all_floats(cells)):
        return
    shapes = ", ".join(shape(cell).sql for cell in cells)
    cursor.execute(f"""
        CREATE TEMP TABLE {table}_near AS
        WITH placed AS NOT MATERIALIZED (
            SELECT *, {_SPOT} AS spot, {_REACH} AS reach FROM (SELECT *, {sizes} AS sizes FROM {table})
        ), candidates AS (
            SELECT hash({shapes}) FROM placed GROUP BY ALL
            HAVING min(net) < 0 AND max(net) > 0 AND (count(*) > 2 OR max(spot) - min(spot) <= max(reach))
        ), walked AS (
            SELECT id, net, spot, reach, sizes, min(id) OVER (PARTITION BY {shapes}) AS same_shape,
                coalesce(spot - lag(spot) OVER (PARTITION BY {shapes} ORDER BY spot, id) > reach, true) AS starts
            FROM placed WHERE hash({shapes}) IN (FROM candidates)
        )
        SELECT id, net, spot, reach, sizes, sum(CAST(starts AS INTEGER)) OVER (ORDER BY same_shape, spot, id) AS cluster
        FROM walked""")
    clusters = f"SELECT cluster FROM {table}_near GROUP BY cluster HAVING min(net) < 0 AND max(net) > 0 AND count(*)"
    cursor.execute(f"""
        UPDATE {table} SET net = paired.net FROM (
            SELECT own.id, sign(own.net) * greatest(abs(own.net) - abs(other.net), 0) AS net
            FROM {table}_near AS own JOIN {table}_near AS other ON own.cluster = other.cluster AND own.id <> other.id
            WHERE own.cluster IN ({clusters} = 2) AND other.cluster IN ({clusters} = 2)
                AND {all_near("own.sizes", "other.sizes")}
        ) AS paired WHERE {table}.id = paired.id""")
    crowded = cursor.execute(f"""
        SELECT cluster, id, net, spot, reach, sizes FROM {table}_near
        WHERE cluster IN ({clusters} > 2) ORDER BY cluster, spot, id""").fetchall()
    nets: dict[int, int] = {}
    for _, cluster in groupby(crowded, key=lambda row: row[0]):
        nets |= _swept(_Row(*row[1:]) for row in cluster)
    cursor.execute(
        f"""UPDATE {table} SET net = swept.pair[2]
        FROM (SELECT unnest(CAST(CAST(? AS JSON) AS BIGINT[][])) AS pair) AS swept WHERE id = swept.pair[1]""",
        [json.dumps(list(nets.items()))],
    )
    cursor.execute(f"DROP TABLE {table}_near")


def _swept(rows: Iterable[_Row]) -> dict[int, int]:
    """Pair off the rows of one cluster, and return their new nets.

    Each row takes the earliest equals that still wait, which leaves the later ones for later rows.
    """
    waiting: dict[bool, deque[_Row]] = {False: deque(), True: deque()}
    nets = {}
    for row in rows:
        others = waiting[row.net < 0]
        while others and (not others[0].net or row.spot - others[0].spot > row.reach):
            others.popleft()
        for other in others:
            if all(math.isclose(*pair, rel_tol=TOLERANCE) for pair in zip(row.sizes, other.sizes, strict=True)):
                paired = min(abs(row.net), abs(other.net)) * (1 if row.net > 0 else -1)
                nets[row.id] = row.net = row.net - paired
                nets[other.id] = other.net = other.net + paired
                if not row.net:
                    break
        if row.net:
            waiting[row.net > 0].append(row)
    return nets

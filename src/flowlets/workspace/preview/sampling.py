"""The same relation over the first rows of its big sources."""

from __future__ import annotations

from dataclasses import replace

from flowlets.ops.relation import Relation, content_key, upstream
from flowlets.workspace.preview.reader import Reader

SAMPLE_ROWS = 10_000
BIG = 200_000  # rows; on fewer, the exact result is as quick as a sample
_BIG_LOOKUP = 1_000_000  # a lookup that is cut short shows matches as missing, so it is cut only when it has to be


def is_slow(reader: Reader, relation: Relation) -> bool:
    """Whether what is still to compute reads many rows."""
    if relation.scan or reader.is_kept(relation) or reader.was_shown(relation):
        return False
    reached = upstream([relation], stop=reader.is_kept)
    return any(reader.count(each) > BIG for each in reached if each.scan or reader.is_kept(each))


def sampled(reader: Reader, relation: Relation) -> Relation | None:
    """None if no source is big. A sample makes no checks: a row that it lacks could fail one."""
    main = relation
    while main.inputs:
        main = main.inputs[0]
    copies: dict[str, Relation] = {}
    for each in upstream([relation]):
        if each.scan and reader.count(each) > (BIG if each.key == main.key else _BIG_LOOKUP):
            sql = f"SELECT * FROM {each.name} LIMIT {SAMPLE_ROWS}"
            copies[each.key] = replace(each, key=content_key(sql), sql=sql, inputs=(each,), scan=None, row_wise=False)
        elif any(other.key in copies for other in each.inputs):
            inputs, sql = [copies.get(other.key, other) for other in each.inputs], each.sql
            for old, new in zip(each.inputs, inputs, strict=True):
                sql = sql.replace(old.name, new.name)
            copies[each.key] = replace(each, key=content_key(each.key, sql), sql=sql, inputs=tuple(inputs), checks=())
    return copies.get(relation.key)

"""What the app's questions answer, against plain Python on the same rows."""

import random
from collections import Counter
from contextlib import contextmanager

import pytest

from flowlets.authoring.drafts.draft import Draft, Selection
from flowlets.model.job import Job
from flowlets.preview import charts
from flowlets.preview.explore import find, holding, value_counts, viewed
from flowlets.preview.previewer import Previewer
from flowlets.preview.profile import profile_of
from flowlets.preview.view import RowView


@contextmanager
def looking(lab, sql=None):
    draft = Draft("pipeline", "p", {"steps": [{"name": "s", **({"sql": sql} if sql else {"from": "t", "ops": []})}]})
    with Previewer(lab.project).looking(Job(), draft) as (subject, reader):
        yield reader, subject.spot(reader, Selection()).rows


def cells(reader, rows):
    return reader.page(rows, range(reader.count(rows)), rows.columns)


@pytest.mark.parametrize("seed", range(4))
def test_a_search_a_text_filter_and_counts_agree_with_the_rows_on_the_screen(lab, seed):
    chance = random.Random(seed)
    words = ["Ab", "ab", "it's", "${x}", "", "1%", "É"]
    lines = [
        f"{chance.randrange(-20, 20)},{chance.choice(words)},2024-01-{chance.randrange(1, 13):02}" for _ in range(60)
    ]
    lab.table("t", "count,my word,day\n" + "\n".join(lines))
    view = [
        RowView(),
        RowView(sort=(("my word", True),)),
        RowView(hidden=("day",)).with_filter("count % 3 = 0"),
        RowView(frozen=("day",)),
    ][seed]
    with looking(lab) as (reader, source):
        rows = viewed(lab.project, source, view).rows
        shown = cells(reader, rows)
        for text in ("ab", "A", "'", "${", "-1", "%", "é", "absent"):
            fold = str.lower if text == text.lower() else str
            hits = [at for at, row in enumerate(shown) if any(text in fold(cell or "") for cell in row)]
            start = chance.randrange(len(shown))
            ahead, behind = find(reader, rows, text, start), find(reader, rows, text, start, backwards=True)
            assert (ahead and ahead.row) == next(iter([at for at in hits if at >= start] or hits), None)
            assert (behind and behind.row) == next(reversed([at for at in hits if at <= start] or hits), None)
            assert not ahead or (hits[ahead.number - 1], ahead.total) == (ahead.row, len(hits))
            only = viewed(lab.project, rows, RowView().with_filter(holding(rows.columns, text)))
            assert not only.idle and cells(reader, only.rows) == [shown[at] for at in hits]
        counts = cells(reader, value_counts(rows, len(shown), [column.name for column in rows.columns[:2]]))
        assert {row[:2]: int(row[2]) for row in counts} == Counter(row[:2] for row in shown)
        assert [int(row[2]) for row in counts] == sorted((int(row[2]) for row in counts), reverse=True)


@pytest.mark.parametrize(
    ("value", "size", "first"),
    [
        ("range", 20, ("0", "1")),
        ("range - 50", 100, ("-50", "-41")),
        ("range + 4611686018427387900", 30, ("4611686018427387900", "4611686018427387904")),
        ("DATE '1970-01-01' + CAST(range AS INTEGER)", 30, ("1970-01-01", "1970-01-05")),
    ],
)
def test_whole_numbers_fall_in_even_bins(lab, value, size, first):
    with looking(lab, f"SELECT {value} AS v FROM range({size})") as (reader, rows):
        bars = profile_of(reader, rows, rows.columns[0]).bars
    assert len({bar.rows for bar in bars}) == 1 and sum(bar.rows for bar in bars) == size
    assert bars[0][1:] == first


def test_a_line_keeps_a_peak_among_many_points_and_leaves_out_what_is_not_finite(lab):
    sql = "SELECT range AS x, CASE range WHEN 5001 THEN 99 WHEN 7 THEN 'inf'::DOUBLE ELSE 1 END AS y FROM range(20000)"
    with looking(lab, sql) as (reader, rows):
        chart = charts.lines(reader, rows, rows.columns[0], rows.columns[1:], "sum")
    assert len(chart.slices) < 700 and sum(part.points for part in chart.slices) == 20000
    assert {figure.size for part in chart.slices for figure in part.series[0]} == {1, 99}

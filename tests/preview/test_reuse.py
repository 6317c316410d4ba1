import csv
import io
import random
import threading

import pytest
import tomli_w

from flowlets.engines.instances import engine_of
from flowlets.model.errors import Cancelled
from flowlets.model.job import Job
from flowlets.preview import single_flight
from flowlets.preview.cache import Cache
from flowlets.preview.previewer import Previewer
from flowlets.preview.single_flight import SingleFlight

DEDUPE = '{ op = "dedupe", columns = ["id"] }'


def test_editing_an_op_reuses_what_came_before_it(bench):
    bench.preview(bench.ops(f'{DEDUPE}, {{ op = "filter", where = "total > 0" }}'))
    [table] = bench.tables()
    with engine_of(bench.project).cursor(Job()) as cursor:
        cursor.execute(f"UPDATE {table} SET note = 'kept'")
    rows = bench.preview(bench.ops(f'{DEDUPE}, {{ op = "filter", where = "total > 6" }}')).rows
    assert bench.cells(rows, "id", "note") == [["3", "kept"]]


def test_a_changed_file_shows_in_the_same_draft(bench):
    draft = bench.ops(DEDUPE)
    assert bench.preview(draft).rows.count == 4
    bench.lab.write("data/orders.csv", "id,shop,total,note\n9,north,1.00,x\n")
    assert bench.cells(bench.preview(draft).rows, "id") == [["9"]]


def test_a_materialized_target_shows_each_new_batch(bench):
    lab = bench.lab
    lab.cli("ingest", "log", "data/orders.csv")
    lab.ops('{ op = "aggregate", group_by = ["shop"], measures = { n = "count(*)" } }', name="roll", reads="log")
    lab.cli("materialize", "roll", "--to", "by_shop")
    draft = bench.ops('{ op = "aggregate", measures = { n = "merge(n)" } }', "by_shop")
    assert bench.cells(bench.preview(draft).rows) == [["5"]]
    lab.cli("ingest", "log", "data/orders.csv")
    assert bench.cells(bench.preview(draft).rows) == [["10"]]


def test_the_cache_is_bounded_and_rows_outlive_their_table(bench):
    bench.previewer = Previewer(bench.project, Cache(most_cells=60))
    first = bench.preview(bench.ops('{ op = "limit", rows = 5 }')).rows
    for offset in range(1, 9):
        bench.preview(bench.ops(f'{{ op = "limit", rows = {offset + 5} }}'))
    assert len(bench.tables()) == 2
    with bench.reading(first) as reader:
        assert reader.page(first.spot.rows, range(4, 5), first.columns[:1]) == [("4",)]


def test_random_rows_agree_with_their_counts_and_the_clock_is_read_anew(bench):
    bench.lab.table("many", "n\n" + "\n".join(map(str, range(150))))
    preview = bench.preview(bench.ops('{ op = "filter", where = "random() < 0.5" }', "many"))
    assert len(bench.cells(preview.rows)) == preview.op_counts["s", 0].rows == preview.stream_counts["s"].rows
    stamped = bench.ops(f'{{ op = "derive", column = "at", expr = "now()" }}, {DEDUPE}')
    assert bench.preview(stamped).rows.value(0, 4) != bench.preview(stamped).rows.value(0, 4)


def test_a_long_query_stops_when_it_is_cancelled(bench, monkeypatch):
    monkeypatch.setattr(single_flight, "GRACE", 0)
    endless = bench.draft('[[steps]]\nname = "s"\nsql = "SELECT sum(hash(range)) AS n FROM range(1000000000000)"')
    job = Job()
    threading.Timer(0.3, job.cancel).start()
    with pytest.raises(Cancelled):
        bench.preview(endless, job=job)
    assert bench.preview(bench.ops("")).rows.count == 5


def test_work_passes_from_a_cancelled_preview_to_the_next():
    shared, old, results = SingleFlight(), Job(), []
    started, finish = threading.Event(), threading.Event()

    def work(job):
        if not results:
            started.set()
            finish.wait(60)
            results.append("cancelled" if job.cancelled else "done")
        return results[0]

    def first():
        with pytest.raises(Cancelled):
            shared.run("key", old, work)

    thread = threading.Thread(target=first)
    thread.start()
    started.wait(60)
    old.cancel()
    threading.Timer(single_flight.GRACE + 0.1, finish.set).start()
    assert shared.run("key", Job(), work) == "done"
    thread.join(60)


def some_op(dice):
    column, number = dice.choice("kv"), dice.randrange(6)
    order = [{"column": column, "direction": dice.choice(["asc", "desc"])}]
    return dice.choice(
        [
            {"op": "filter", "where": f"{column} <> {number}"},
            {"op": "derive", "column": column, "expr": f"(k + v + {number}) % 5"},
            {"op": "dedupe", "columns": [column], "order_by": order, "ties": dice.choice(["first", "last"])},
            {"op": "sort", "order_by": order},
            {"op": "limit", "rows": 10 + number, "offset": number % 2},
            {"op": "window", "column": "v", "expr": "sum(v)", "partition_by": ["k"], "order_by": order},
            {"op": "aggregate", "group_by": ["k"], "measures": {"v": "first(v)"}},
            {"op": "join", "with": "u", "on": ["k"], "how": dice.choice(["inner", "full", "semi"])},
            {"op": "union", "with": "t"},
            {"op": "assert", "that": f"{column} < {number + 3}", "on_error": dice.choice(["fail", "reject"])},
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_cached_previews_equal_a_run_after_random_edits(bench, small_samples, seed):
    dice, lab = random.Random(seed), bench.lab

    def new_rows():
        cell = lambda: dice.choice(["", *"012345"])  # noqa: E731
        lab.table("t", "k,v\n0,0\n" + "".join(f"{dice.randrange(5)},{cell()}\n" for _ in range(dice.randrange(5, 25))))

    new_rows()
    lab.table("u", "k\n1\n1\n2\n7\n")
    bench.previewer = Previewer(bench.project, Cache(most_cells=dice.choice([100, 10**6])))
    draft = bench.draft('[[steps]]\nname = "a"\nfrom = "t"\nops = []\n[[steps]]\nname = "b"\nops = []')
    for _ in range(14):
        step = dice.choice("ab")
        ops = draft.ops(step)
        if dice.random() < 0.15:
            new_rows()
        else:
            at = dice.randrange(len(ops) + 1)
            ops[at : at + dice.randrange(2)] = [some_op(dice)] if dice.random() < 0.85 else []
            draft = draft.with_ops(step, ops)
        bench.preview(draft, step, dice.randrange(-1, len(ops) + 1))
        preview = bench.preview(draft)
        lab.pipeline("p", tomli_w.dumps(draft.data))
        if preview.error:
            assert preview.error.cause in lab.fails("run", "p")
        else:
            header, *rows = csv.reader(io.StringIO(lab.cli("run", "p", "--format", "csv").stdout))
            assert header == [column.name for column in preview.rows.columns]
            assert bench.cells(preview.rows) == [[cell or None for cell in row] for row in rows]

"""Reading a workbook of 100,000 rows by 10 columns."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator

from benchmarks.harness import Measure, Result, flowlets, folder, in_turn, require_same, timed, within, workload

_ROWS = "FROM range(100000) AS r(i)"
_SHAPES = {
    "mixed": "i AS id, DATE '2024-01-01' + (i % 365)::INT AS day, 'shop ' || i % 50 AS shop, md5(i::TEXT) AS code,"
    " (i % 9973 / 100)::DECIMAL(9,2) AS net, i % 7 AS qty, i % 2 = 0 AS paid, nullif(i % 5, 0) AS rating,"
    " TIMESTAMP '2024-01-01' + to_seconds(i * 61) AS placed, 'note ' || i % 1000 AS note",
    "floats": ", ".join(f"hash(i, {at}) / 1e15 AS x{at}" for at in range(10)),
    "a ledger": "i AS id, TIMESTAMP '2024-01-01' + to_days(i % 365) AS booked, i % 997 * 0.01::DOUBLE * 3 AS net,"
    " i % 97 * 1.19::DOUBLE AS gross, if(i % 7 = 0, 'n/a', 'cost ' || i % 40) AS centre, nullif(i % 3, 0) AS kind,"
    " 1700000000000 + i AS stamp, 'é ' || i AS name, i % 100 / 7 AS share, -(i % 50) AS change",
}
_CALAMINE = (
    "import sys, python_calamine as c; book = c.CalamineWorkbook.from_path(sys.argv[1]);"
    " print(len(book.get_sheet_by_index(0).to_python()) - 1)"
)


@workload("xlsx", "peers")
def xlsx(rounds: int) -> Iterator[Result]:
    for shape, columns in _SHAPES.items():
        files = {
            "flowlets.toml": "format = 1",
            "pipelines/made.toml": f'steps = [{{ name = "s", sql = "SELECT {columns} {_ROWS}" }}]',
            "pipelines/counted.toml": 'steps = [{ name = "s", sql = "SELECT count(*) AS n FROM book" }]',
        }
        root = folder("xlsx", files)
        flowlets(root, "run", "made", "--out", "book.xlsx")
        (root / "sources").mkdir()
        (root / "sources" / "book.toml").write_text('path = "book.xlsx"')

        def uncached(root=root) -> Measure:
            shutil.rmtree(root / ".flowlets" / "sources", ignore_errors=True)
            return flowlets(root, "run", "counted")

        ours, theirs = in_turn(
            rounds, uncached, lambda root=root: timed(sys.executable, "-c", _CALAMINE, root / "book.xlsx")
        )
        require_same(ours.output.split()[1:], theirs.output.split())
        note = "Flowlets also starts its engine, types every column and keeps a parsed copy."
        yield Result(f"read 100,000 x 10 cells of xlsx, {shape}", ours, "python-calamine", theirs, within(2.5), note)

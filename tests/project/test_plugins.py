"""Ops of installed packages."""

import os
import subprocess
import sys

PLUGIN = '''
from flowlets.ops.base import Example, Op, Role, about


class Twice(Op):
    """Double a column."""

    kind = "twice"
    example = Example('column = "n"', "n\\n1", "n\\n2")

    column: str = about(Role.COLUMN, "The column to double.")

    def build(self, rows, scope):
        return scope.set_columns(rows, {self.column: scope.expression(f"{self.column} * 2", rows)})
'''


def test_a_package_adds_an_op_and_a_broken_one_stops_no_other(lab):
    lab.write("site/acme_ops.py", PLUGIN)
    lab.write("site/acme_ops-1.dist-info/METADATA", "Name: acme-ops\nVersion: 1\n")
    lab.write(
        "site/acme_ops-1.dist-info/entry_points.txt", "[flowlets.ops]\nbroken = nowhere:Op\ntwice = acme_ops:Twice\n"
    )
    lab.table("t", "n\n21\n")
    lab.ops('{ op = "twice", column = "n" }')
    lab.ops('{ op = "broken" }', name="q")

    def run(name):
        environment = os.environ | {"PYTHONPATH": str(lab.root / "site")}
        command = [sys.executable, "-m", "flowlets", "run", name]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    assert run("p").stdout == "n\n42\n"
    assert "the op 'broken' is installed, but nowhere:Op fails to load" in run("q").stderr

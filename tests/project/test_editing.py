"""A change to a file that people also edit keeps their comments and makes the smallest diff."""

import copy
import difflib
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowlets.project.documents import document
from flowlets.project.editing import edited

INLINE = """\
# Owned by finance.
description = 'Paid orders'  # shown in the library

# First the rows that count.
[[steps]]
name = 'paid'   # keep this name
from = 'orders'
ops = [
  # refunds are negative
  { op = 'filter', where = 'total > 0' },
  { op = 'limit', rows = 1_000 }  # for now
]

# Then the sum.
[[steps]]
name = "sum"
sql = '''
SELECT sum(total)
-- [[steps]] in a comment
FROM paid'''
"""

SECTIONS = """\
[[steps]]
name = "paid"
from = "orders"

  # refunds are negative
  [[steps.ops]]
  op = "filter"
  where = "total > 0"

  # for now
  [[steps.ops]]
  op = "limit"
  rows = 1_000

[[steps]]
name = "size"
[steps.route.branches]
big = "total > 100"  # agreed with sales

[[params]]
name = "n"
type = "number"
"""

ONE_LINE = 'steps = [{ name = "paid", from = "orders", ops = [{ op = "filter", where = "total > 0" }] }]  # short\n'


def changed(text, change):
    old = tomllib.loads(text)
    new = copy.deepcopy(old)
    change(new)
    result = edited(text, old, new)
    assert tomllib.loads(result) == new
    return result


def diff(before, after):
    return [line for line in difflib.ndiff(before.splitlines(), after.splitlines()) if line[0] in "+-"]


def test_one_value_changes_one_line():
    after = changed(INLINE, lambda table: table["steps"][0]["ops"][0].update(where="total > 5"))
    assert diff(INLINE, after) == [
        "-   { op = 'filter', where = 'total > 0' },",
        """+   { op = 'filter', where = "total > 5" },""",
    ]


def test_a_new_step_only_adds_lines():
    after = changed(INLINE, lambda table: table["steps"].insert(1, {"name": "few", "ops": [{"op": "dedupe"}]}))
    assert all(line.startswith("+") for line in diff(INLINE, after))
    assert after.index('name = "few"') < after.index("# Then the sum.")


def test_comments_move_with_their_step():
    after = changed(INLINE, lambda table: table["steps"].reverse())
    assert after.startswith("# Owned by finance.")
    assert '# Then the sum.\n[[steps]]\nname = "sum"' in after
    assert "# First the rows that count.\n[[steps]]\nname = 'paid'   # keep this name" in after


@pytest.mark.parametrize("text", [INLINE, SECTIONS])
def test_comments_go_with_their_op(text):
    after = changed(text, lambda table: table["steps"][0]["ops"].pop(0))
    assert "refunds" not in after
    assert "# for now" in after
    assert "1_000" in after


def test_comments_move_with_an_op_that_is_a_section():
    after = changed(SECTIONS, lambda table: table["steps"][0]["ops"].reverse())
    assert '# for now\n  [[steps.ops]]\n  op = "limit"' in after
    assert '# refunds are negative\n  [[steps.ops]]\n  op = "filter"' in after


@pytest.mark.parametrize("text", [INLINE, SECTIONS, ONE_LINE])
def test_a_new_top_key_stays_out_of_the_steps(text):
    assert diff(text, changed(text, lambda table: table.update(publish="paid")))[0] == '+ publish = "paid"'


def test_line_ends_are_kept():
    after = changed(INLINE.replace("\n", "\r\n"), lambda table: table["steps"][0].update(events=True))
    assert "\n" not in after.replace("\r\n", "")


_TEXT = st.text(st.sampled_from("ab '\"\\#[]{}=,\n\t\x1bé"), max_size=8)
_OP = st.one_of(
    st.builds(lambda where: {"op": "filter", "where": where}, _TEXT),
    st.builds(lambda names: {"op": "rename", "columns": names}, st.dictionaries(_TEXT, _TEXT, max_size=2)),
)


@given(st.sampled_from([INLINE, SECTIONS, ONE_LINE]), st.data())
def test_any_edits_mean_what_they_should(text, data):
    def change(table):
        steps = table["steps"] = data.draw(st.permutations(table["steps"]))
        step = data.draw(st.sampled_from(steps))
        if "ops" in step:
            ops = data.draw(st.permutations([*step["ops"], *data.draw(st.lists(_OP, max_size=2))]))
            step["ops"] = ops[data.draw(st.integers(0, 1)) :]
        step["description"] = data.draw(_TEXT)
        if data.draw(st.booleans()):
            steps.append({"name": f"s{len(steps)}", "sql": data.draw(_TEXT)})

    for _ in range(3):
        text = changed(text, change)


@given(st.dictionaries(_TEXT, st.one_of(_TEXT, st.lists(_OP, max_size=2), st.integers(-9, 9), st.booleans())))
def test_a_new_document_reads_back(table):
    assert tomllib.loads(document(table)) == table

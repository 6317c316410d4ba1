import pytest

REFUSALS = [
    ("{ op = 'fliter', where = 'a > 0' }", ["p.toml:5", "unknown op 'fliter'", "'filter'"]),
    ("{ op = 'filter', were = 'a > 0' }", ["unknown key 'were'", "'where'"]),
    ("{ op = 'filter' }", ["'where' is missing"]),
    ("{ op = 'filter', where = 'totl > 0' }", ["op 1 (filter)", "unknown column 'totl'", "'total'"]),
    ("{ op = 'filter', where = 'a >' }", ["syntax error"]),
    ("{ op = 'filter', where = 'a > 0; DROP TABLE t' }", ["second statement"]),
    ("{ op = 'filter', where = 'a IN (SELECT 1)' }", ["subquery"]),
    ("{ op = 'filter', where = 'a IN (FROM t)' }", ["subquery"]),
    ("{ op = 'filter', where = 'sum(a) > 0' }", ["aggregate"]),
    ("{ op = 'filter', where = 'a > $x' }", ["${name}"]),
    ("{ op = 'filter', where = 'a > ${x}' }", ["unknown param 'x'"]),
    ("{ op = 'derive', column = 'x', expr = 'lag(a)' }", ["window op"]),
    ("{ op = 'derive', column = 'x', expr = 'unnest([1, 2])' }", ["unnest op"]),
    ("{ op = 'derive', column = 'x', expr = 'COLUMNS(*)' }", ["more than one value"]),
    ("{ op = 'derive', column = 'x', expr = \"getenv('HOME')\" }", ["not allowed"]),
    ("{ op = 'derive', column = 'x', expr = \"read_text('t.csv')\" }", ["read_text"]),
    ("{ op = 'derive', column = 'x', expr = 'uper(name)' }", ["unknown function uper()", "upper"]),
    ("{ op = 'derive', column = 'x', expr = 'name + 1' }", ["VARCHAR"]),
    ("{ op = 'derive', column = 'x', expr = 'CAST(name AS INTEGER)' }", ["op 1 (derive)", "ann"]),
    ("{ op = 'derive', column = '', expr = '1' }", ["name of a column"]),
    ("{ op = 'derive', column = 'flowlets:order00', expr = '1' }", ["flowlets:"]),
    ("{ op = 'select', columns = ['a', 'A'] }", ["listed twice"]),
    ("{ op = 'drop', columns = ['a', 'name', 'total'] }", ["every column"]),
    ("{ op = 'rename', columns = { a = 'NAME' } }", ["collides"]),
    ("{ op = 'limit', rows = -1 }", ["rows must be"]),
    ("{ op = 'limit', rows = 'many' }", ["whole number", "'many'"]),
    ("{ op = 'sort', order_by = [{ column = 'a', direction = 'down' }] }", ["'asc' or 'desc'", "'down'"]),
    ("{ op = 'cast', column = 'a', to = 'INT) + (1' }", ["unknown type"]),
    ("{ op = 'cast', column = 'name', to = 'INTEGER' }, { op = 'limit', rows = 0 }", ["'ann'", "'name'"]),
    ("{ op = 'derive', column = 'a', expr = '[total]' }, { op = 'cast', column = 'a', to = 'INT[]' }", ["[2.50]"]),
    ("{ op = 'assert', that = 'total < 5' }, { op = 'filter', where = 'false' }", ["total = '7.25'"]),
    ("{ op = 'aggregate', measures = { x = 'total' } }", ["total"]),
    ("{ op = 'aggregate', group_by = ['a'], measures = { A = 'count(*)' } }", ["collides"]),
    ("{ op = 'window', column = 'x', expr = 'a + 1' }", ["derive op"]),
    ("{ op = 'window', column = 'x', expr = 'sum(a)', frame = [1, -1] }", ["ends before it starts"]),
    ("{ op = 'join', with = 'tt', on = ['a'] }", ["unknown stream 'tt'", "'t'"]),
    ("{ op = 'join', with = 't', on = ['a'] }", ["collides", "prefix"]),
    ("{ op = 'join', with = 't', on = { total = 'name' }, prefix = 'r_' }", ["cannot match", "cast"]),
    ("{ op = 'join', with = 't', on = ['a'], prefix = 'r_', expect = 'at_most_one' }", ["a = '1'", "2 matches"]),
    ("{ op = 'pivot', column = 'name', value = 'count(*)', group_by = ['a'] }", ["collides"]),
    ("{ op = 'unpivot', name = 'k', value = 'v' }", ["columns or keep"]),
    ("{ op = 'unnest', column = 'name' }", ["not a list or a struct"]),
    ("{ op = 'split', column = 'name', by = '-', into = ['a'] }", ["collides"]),
    ("{ op = 'extract', column = 'name', pattern = '(a)(b)', into = ['x'] }", ["2 groups"]),
    ("{ op = 'extract', column = 'name', pattern = '(a', into = ['x'] }", ["op 1 (extract)", "(a"]),
    ("{ op = 'json', column = 'name', fields = { x = '$.x' } }", ["'ann'", "not JSON"]),
    ("{ op = 'fill', columns = ['a'] }", ["a value or a direction"]),
    ("{ op = 'text', columns = ['name'], actions = ['shout'] }", ["'shout'", "trim"]),
]


@pytest.mark.parametrize(("ops", "words"), REFUSALS, ids=[ops for ops, _ in REFUSALS])
def test_names_the_cause(lab, ops, words):
    lab.table("t", "a,name,total\n1,ann,2.50\n1,ANN,7.25\n")
    lab.ops(ops)
    result = lab.cli("run", "p", status=1)
    assert result.stdout == ""
    assert [word for word in words if word not in result.stderr] == [], result.stderr

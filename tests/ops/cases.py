"""Op chains with their right rows, for every engine. A table is CSV, or NDJSON if it starts with a brace."""

from typing import NamedTuple

from flowlets.ops.registry import OPS


class Case(NamedTuple):
    name: str
    given: str
    ops: str
    gives: str  # as CSV, in which NULL is empty and empty text is ""
    other: str = ""  # the source named `other`

    def lay_out(self, lab):
        lab.table("t", self.given + "\n")
        if self.other:
            lab.table("other", self.other + "\n")
        lab.ops(self.ops)


def derived(name, given, expr, gives):
    ops = f"{{ op = 'derive', column = 'v', expr = '''{expr} ''' }}, {{ op = 'select', columns = ['v'] }}"
    return Case(name, given, ops, "\n".join(["v", *gives]))


def cast(to, given, gives, more=""):
    """From text, whatever the values look like."""
    rows = "\n".join(f"{number},#{text}" for number, text in enumerate(given))
    ops = f"""{{ op = 'derive', column = 'v', expr = 'substr(v, 2)' }},
        {{ op = 'cast', column = 'v', to = '{to}', on_error = 'null'{more} }}"""
    expected = "\n".join(f"{number},{text}" for number, text in enumerate(gives))
    return Case(f"cast {given[0]} to {to}", f"n,v\n{rows}", ops, f"n,v\n{expected}")


EXAMPLES = [
    Case(f"the example of {kind}", op.example.given, f'{{ op = "{kind}", {op.example.op} }}', *op.example[2:])
    for kind, op in OPS.items()
]

ARITHMETIC = [
    derived("a column named like a type is compared", "range,list\n1,5", "range < 3 AND list < 9 AND range::INT < 2", ["true"]),
    derived("division by zero", "a,b\n1,0\n6,4", "coalesce(a / b, -1)", ["-1.0", "1.5"]),
    derived("whole division by zero", "a,b\n1,0\n7,4", "coalesce(a // b + a % b, -1)", ["-1", "4"]),
    derived("divide rounds half away from zero", "a\n2.01\n-2.01\n0.01", "divide(a, 2, 2)", ["1.01", "-1.01", "0.01"]),
    derived("divide by a fraction", "a,b\n10.00,0.003", "divide(a, b, 4)", ["3333.3333"]),
    derived("divide by zero", "a\n1.00", "divide(a, 0, 2) IS NULL", ["true"]),
    derived("a product of money", "a\n99999999999.99", "a * a", ["9999999999998000000000.0001"]),
    derived("a product of constants", "a\n1", "a + 5 * 1024 * 1024 * 1024", ["5368709121"]),
    derived("days from constants", "d\n2024-01-01", "d + 7 * (1 + 1)", ["2024-01-15"]),
    derived("a sum keeps its cents", "a,b\n0.10,0.20", "a + b = 0.3", ["true"]),
    derived("a quoted fraction is not rounded", "a\n1", "a = '1.4'", ["false"]),
    derived("nor in BETWEEN", "a\n1", "a BETWEEN '1.4' AND '2'", ["false"]),
    derived("nor in a sum", "a\n1", "a + '1.4'", ["2.4"]),
    derived("nor as an alternative", "a\n1", "coalesce(nullif(a, 1), '1.4')", ["1.4"]),
    derived("a quoted time is not cut to its date", "d\n2024-01-05", "d >= '2024-01-05 10:00:00'", ["false"]),
    derived("a quoted offset counts", "d\n2024-01-05 10:00:00", "d = '2024-01-05 12:00:00+02'", ["true"]),
    Case("the default of lag is not rounded", "a\n1\n2", "{ op = 'window', column = 'a', expr = 'lag(a, 1, 0.5)' }",
         "a\n0.5\n1.0"),
    Case("a median keeps its half cent", "a\n1.01\n2.02",
         "{ op = 'aggregate', measures = { m = 'median(a)', q = 'round(quantile_cont(a, 0.25), 6)' } }", "m,q\n1.515,1.2625"),
    derived("a sum of constants does not overflow", "a\n1", "2000000000 + 2000000000", ["4000000000"]),
    derived("a date takes days from a column", "d,n\n2024-01-31,1", "d + n", ["2024-02-01"]),
    derived("a column with no values suits any function", "a,d\n1,", "coalesce(year(d + INTERVAL 1 DAY), year(d), a)", ["1"]),
    derived("coalesce keeps the finer scale", "a,b,c\n,2.50,0.125\n1.25,2.00,1", "coalesce(a * b * b, c * c * c)",
            ["0.001953125", "5.000000000"]),
]  # fmt: skip

CASTS = [
    cast("INTEGER", ["1.7", "2.0", " 3 ", "1e2", "0x10", "3000000000"], ["", "2", "3", "100", "", ""]),
    cast("DECIMAL(6,2)", ["1.005", "1.5", "1.500", "12345.00"], ["", "1.50", "1.50", ""]),
    cast("DATE", ["24-01-05", "2024-01-05", "2024-02-30"], ["", "2024-01-05", ""]),
    cast("DATE", ["05.01.24", "05.01.2024"], ["", "2024-01-05"], ", format = '%d.%m.%Y'"),
    cast("TIMESTAMP", ["2024-01-05 10:00:00+02", "2024-01-05T10:00:00"], ["", "2024-01-05 10:00:00"]),
    cast("DOUBLE", ["9007199254740993", "12", "0.1"], ["", "12.0", "0.1"]),
    cast("BOOLEAN", ["TRUE", "false", "maybe"], ["true", "false", ""]),
    Case("a fraction is no integer", "id,v\n1,1.5\n2,2.0", "{ op = 'cast', column = 'v', to = 'INT', on_error = 'null' }",
         "id,v\n1,\n2,2"),
]  # fmt: skip

ORDER = [
    Case("dedupe of whole rows", "a,b\n2,\n1,x\n2,\n1,y", "{ op = 'dedupe' }", "a,b\n2,\n1,x\n1,y"),
    Case("dedupe follows a sort", "k,v\na,1\na,3\nb,2",
         "{ op = 'sort', order_by = [{ column = 'v', direction = 'desc' }] }, { op = 'dedupe', columns = ['k'] }",
         "k,v\na,3\nb,2"),
    Case("dedupe of a wide table", "k,v,a,b\nx,1,p,1\n,2,q,2\nx,,r,3\n,2,s,4\ny,0,t,5\nx,1,u,6",
         "{ op = 'filter', where = 'b < 9' }, { op = 'dedupe', columns = ['k'], order_by = ['v'], ties = 'last' }",
         "k,v,a,b\n,2,s,4\ny,0,t,5\nx,1,u,6"),
    Case("NULLs first", "id,v\n1,5\n2,\n3,1", "{ op = 'sort', order_by = [{ column = 'v', nulls = 'first' }] }",
         "id,v\n2,\n3,1\n1,5"),
    Case("a sort outlives its column", "id,v\n1,5\n2,1\n3,5",
         "{ op = 'sort', order_by = ['v'] }, { op = 'drop', columns = ['v'] }, { op = 'limit', rows = 2 }", "id\n2\n1"),
    Case("a long IN list", "id\n9\n3\n7\n1\n5", "{ op = 'filter', where = 'id IN (1, 2, 3, 4, 5, 6, 9)' }",
         "id\n9\n3\n1\n5"),
    Case("aggregates follow the input", "g,v\na,z\na,x\na,y",
         """{ op = 'aggregate', group_by = ['g'], measures = { s = "string_agg(v, '')", f = 'first(v)', l = 'last(v)' } }""",
         "g,s,f,l\na,zxy,z,y"),
    Case("DISTINCT goes by the values", "v\nz\nx\nz",
         """{ op = 'aggregate', measures = { s = "string_agg(DISTINCT v, '+')" } }""", "s\nx+z"),
    Case("arg_max gives a tie to the earlier row", "k,v\nb,1\na,1\nc,0",
         "{ op = 'aggregate', measures = { k = 'arg_max(k, v)' } }", "k\nb"),
    Case("an aggregate of no rows", "v\n1",
         "{ op = 'filter', where = 'false' }, { op = 'aggregate', measures = { n = 'count(*)', s = 'sum(v)' } }",
         "n,s\n0,"),
    Case("ranks share ties", "v\n5\n3\n5", "{ op = 'window', column = 'r', expr = 'rank()', order_by = ['v'] }",
         "v,r\n5,2\n3,1\n5,2"),
    Case("a frame", "v\n1\n2\n4\n8", "{ op = 'window', column = 'v', expr = 'sum(v)', frame = [-1, 0] }",
         "v\n1\n3\n6\n12"),
    Case("a share of the whole", "v\n1\n3", "{ op = 'window', column = 'v', expr = 'v / sum(v)' }", "v\n0.25\n0.75"),
    Case("lag past NULLs", "id,v\n1,a\n2,\n3,b", "{ op = 'window', column = 'v', expr = 'lag(v IGNORE NULLS)' }",
         "id,v\n1,\n2,a\n3,a"),
    Case("the last of some rows, NULL or not", "id,v\n1,a\n2,b\n3,\n4,d",
         "{ op = 'window', column = 'v', expr = 'last(v) FILTER (WHERE id % 2 = 1)', order_by = ['id'] }",
         "id,v\n1,a\n2,a\n3,\n4,"),
    Case("fill up", "id,v\n1,\n2,b\n3,", "{ op = 'fill', columns = ['v'], direction = 'up' }", "id,v\n1,b\n2,b\n3,"),
]  # fmt: skip

_LEFT, _RIGHT = "k,l\nb,1\n,2\na,3\nx,4", "k,r\na,5\nz,6\nb,7\n,8\nb,9"


def _join(how, gives):
    return Case(f"{how} join", _LEFT, f"{{ op = 'join', with = 'other', on = ['k'], how = '{how}' }}", gives, _RIGHT)


JOINS = [
    _join("left", "k,l,r\nb,1,7\nb,1,9\n,2,\na,3,5\nx,4,"),
    _join("inner", "k,l,r\nb,1,7\nb,1,9\na,3,5"),
    _join("right", "k,l,r\nb,1,7\nb,1,9\na,3,5\nz,,6\n,,8"),
    _join("full", "k,l,r\nb,1,7\nb,1,9\n,2,\na,3,5\nx,4,\nz,,6\n,,8"),
    _join("semi", "k,l\nb,1\na,3"),
    _join("anti", "k,l\n,2\nx,4"),
    Case("asof gives a tie to the earlier row", "at,l\n5,a\n,b\n0,c",
         "{ op = 'join', with = 'other', on = ['at'], how = 'asof' }", "at,l,r\n5,a,x\n,b,\n0,c,", "at,r\n1,x\n1,y\n,z"),
    Case("a number does not match padded text", "k\n7", "{ op = 'join', with = 'other', on = ['k'] }", "k,r\n7,plain",
         "k,r\n007,padded\n7,plain"),
    Case("a union of numbers and text", "v\n1.50", "{ op = 'union', with = ['other', 't'] }", "v\n1.50\nx\n1.50", "v\nx"),
    Case("a union keeps the finer scale", "v\n1.5", "{ op = 'union', with = 'other' }", "v\n1.500\n0.125", "v\n0.125"),
]  # fmt: skip

TEXT = [
    Case("a literal separator", "v\na.*b.*c", "{ op = 'split', column = 'v', by = '.*', into = ['x', 'y'] }",
         "v,x,y\na.*b.*c,a,b.*c"),
    Case("a group that takes no part", "v\nab", "{ op = 'extract', column = 'v', pattern = '(x)?(b)', into = ['x', 'y'] }",
         "v,x,y\nab,,b"),
    Case("a literal replacement", "v\na.b.c", r"{ op = 'replace', column = 'v', find = '.', with = '\1' }", r"v" "\n" r"a\1b\1c"),
    Case("title case", "v\no'neil-SMITH jr.", "{ op = 'text', columns = ['v'], actions = ['title'] }",
         "v\nO'neil-Smith Jr."),
    Case("odd spaces", 'v\n"\u00a0a \t b\u00a0c\t"',
         "{ op = 'text', columns = ['v'], actions = ['trim', 'collapse_spaces'] }", "v\na b c"),
    Case("map numbers to text, and to NULL", "id,v\n1,1\n2,2\n3,3",
         "{ op = 'map', column = 'v', values = { 1 = 'one', 2 = { null = true } } }", "id,v\n1,one\n2,\n3,3"),
    Case("map with a default", "id,v\n1,a\n2,b\n3,", "{ op = 'map', column = 'v', values = { a = 1 }, default = 0 }",
         "id,v\n1,1\n2,0\n3,0"),
    Case("fill does not round its value", "id,v\n1,1\n2,", "{ op = 'fill', columns = ['v'], value = 0.5 }",
         "id,v\n1,1.0\n2,0.5"),
    Case("json keeps every digit", 'd\n"{""s"": ""1 \\""2"", ""n"": 12345678901234567890.123456789, ""o"": [1]}"',
         "{ op = 'json', column = 'd', fields = { n = '$.n', o = '$.o', x = '$.x' } }, { op = 'drop', columns = ['d'] }",
         "n,o,x\n12345678901234567890.123456789,[1],"),
]  # fmt: skip

SHAPES = [
    Case("a pivot counts nothing as 0", "g,c\na,x\nb,y\nb,",
         "{ op = 'pivot', column = 'c', value = 'count(*)', group_by = ['g'] }", "g,x,y,null\na,1,0,0\nb,0,1,1"),
    Case("a pivot orders numbers as numbers", "g,c\na,10\na,9",
         "{ op = 'pivot', column = 'c', value = 'max(c)', group_by = ['g'] }", "g,9,10\na,9,10"),
    Case("unpivot mixes types as text", "id,a,b\n1,1.50,x",
         "{ op = 'unpivot', keep = ['id'], name = 'k', value = 'v' }", "id,k,v\n1,a,1.50\n1,b,x"),
    Case("a column with no values suits its neighbours", "id,a,b\n1,9,\n2,10,",
         "{ op = 'unnest', column = 'b' }, { op = 'unpivot', keep = ['id'], name = 'k', value = 'v' }, "
         "{ op = 'aggregate', measures = { v = 'max(v)' } }", "v\n10"),
    Case("unnest a struct in place", '{"a": 1, "s": {"x": 2, "y z": "t"}, "b": 3}', "{ op = 'unnest', column = 's' }",
         "a,x,y z,b\n1,2,t,3"),
    Case("names that are keywords or hold quotes", 'select,"a""b",user\n1,2,3',
         """{ op = 'derive', column = 'from', expr = '"SELECT" + "a""b" + user' }""", 'select,"a""b",user,from\n1,2,3,6'),
]  # fmt: skip

_BANDS = "band,low,high\nsmall,0,10\nlarge,10,99\nany,0,99"
SEVERAL = [
    Case("a union labels its rows", "id\n1", "{ op = 'union', with = 'other', label = 'was' }", "id,note,was\n1,,t\n2,x,other", "id,note\n2,x"),
    Case("a cross join", "id\n2\n1", "{ op = 'join', with = 'other', how = 'cross', prefix = 'r_' }", "id,r_id\n2,8\n2,7\n1,8\n1,7", "id\n8\n7"),
    Case("a join on a condition alone", "n\n5\n100", "{ op = 'join', with = 'other', where = 'n >= low AND n < high' }, { op = 'select', columns = ['n', 'band'] }", "n,band\n5,small\n5,any\n100,", _BANDS),
    Case("a further condition keeps a left row that it fails", "id,n\n1,5\n2,5", "{ op = 'join', with = 'other', on = ['id'], prefix = 'r_', where = 'r_n > n AND id > 0', expect = 'at_most_one' }", "id,n,r_n\n1,5,6\n2,5,", "id,n\n1,4\n1,6\n2,1"),
    Case("an anti join on a condition", "n\n5\n100", "{ op = 'join', with = 'other', how = 'anti', where = 'n BETWEEN low AND high' }", "n\n100", _BANDS),
    Case("a full join on a further condition", "id,n\n1,5", "{ op = 'join', with = 'other', how = 'full', on = ['id'], where = 'm > n' }", "id,n,m\n1,5,\n1,,4", "id,m\n1,4"),
    Case("derive several, each from those before", "a\n1", "{ op = 'derive', columns = { b = 'a + 1', a = 'b * 10', c = 'a + b' } }", "a,b,c\n20,2,22"),
    Case("a pattern stands for its columns in their order", "q2,id,q1,qx\n2,7,1,0", "{ op = 'select', columns = ['id', { pattern = '^q[0-9]' }] }", "id,q2,q1\n7,2,1"),
    Case("a pattern leaves out what is listed anyway", "a,b,c\n1,2,3", "{ op = 'select', columns = [{ pattern = '.' }, 'a', { pattern = 'b' }] }", "b,c,a\n2,3,1"),
    Case("patterns in unpivot and drop", "id,w1,w2,x_tmp\n1,5,6,0", "{ op = 'drop', columns = [{ pattern = '_tmp$' }] }, { op = 'unpivot', columns = [{ pattern = '^w' }], name = 'k', value = 'v' }", "id,k,v\n1,w1,5\n1,w2,6"),
]  # fmt: skip

CASES = [*EXAMPLES, *SEVERAL, *ARITHMETIC, *CASTS, *ORDER, *JOINS, *TEXT, *SHAPES]

"""Random projects of ops, SQL and fragments. Every table has the whole-number columns k, a, b and c."""

import re
from collections import Counter

from flowlets.api import Workspace

COLUMNS = ("k", "a", "b", "c")
OPS = [
    '{ op = "dedupe", columns = ["X"], order_by = ["Y"] }',
    '{ op = "dedupe" }',
    '{ op = "sort", order_by = [{ column = "X", direction = "desc" }] }',
    '{ op = "limit", rows = 7 }',
    '{ op = "window", column = "X", expr = "lag(Y)", partition_by = ["Z"] }',
    '{ op = "rename", columns = { X = "Y", Y = "X" } }',
    '{ op = "filter", where = "X + Y > 1" }',
    '{ op = "derive", column = "X", expr = "Y + 1" }',
    '{ op = "derive", column = "X", expr = "2" }, { op = "derive", column = "Y", expr = "Z % 2" }',
    '{ op = "fill", columns = ["X"], direction = "down" }',
    '{ op = "assert", that = "X <> 2", on_error = "reject" }',
    '{ op = "join", with = "OTHER", on = { X = "Y" }, how = "semi" }',
    '{ op = "drop", columns = ["X"] }, { op = "join", with = "OTHER", on = ["Y"], prefix = "r" }, '
    '{ op = "rename", columns = { rZ = "X" } }, { op = "select", columns = ["k", "a", "b", "c"] }, '
    '{ op = "limit", rows = 30 }',
    '{ op = "union", with = "OTHER" }',
    '{ op = "aggregate", group_by = ["X", "W"], measures = { Y = "first(Z)", Z = "count(*)" } }',
    '{ op = "unpivot", columns = ["X", "Y"], name = "Y", value = "X" }, { op = "derive", column = "Y", expr = "ord(Y)" }',
]
SQL = [
    "SELECT * REPLACE (Y + 1 AS X) FROM MAIN",
    "SELECT * EXCLUDE (X), Y AS X FROM MAIN WHERE Z > 0",
    "SELECT X, Y, max(Z) AS Z, count(*) AS W FROM MAIN GROUP BY ALL",
    "SELECT X, Y FROM MAIN UNION ALL BY NAME SELECT Z, W, X FROM OTHER",
    "SELECT X, Y, Z, W FROM MAIN UNION ALL SELECT W, Z, Y, 1 FROM OTHER",
    "SELECT m.X, m.Y, o.Z, m.W FROM MAIN m LEFT JOIN (SELECT X, min(Y) AS Z FROM OTHER GROUP BY 1) o USING (X)",
    "SELECT * FROM MAIN QUALIFY row_number() OVER (PARTITION BY X ORDER BY Y) = 1",
    "SELECT * FROM MAIN ORDER BY X LIMIT 6",
    "SELECT DISTINCT ON (X) * FROM MAIN",
    "WITH q AS (SELECT X AS v, * FROM MAIN) SELECT * EXCLUDE (v, Y), v AS Y FROM q",
    "SELECT X, Y, Z, (SELECT max(o.Y) FROM OTHER o WHERE o.Z = m.X) AS W FROM MAIN m",
    "SELECT * FROM MAIN m WHERE EXISTS (FROM OTHER o WHERE o.X = m.Y + 1)",
    "SELECT COLUMNS('X|Y'), Z + 1 AS Z, 0 AS W FROM MAIN",
    "SELECT X, Y, unnest({'Z': W, 'W': 1}) FROM MAIN",
    "SELECT X, Y, Z, sum(W) OVER w % 5 AS W FROM MAIN WINDOW w AS (PARTITION BY X ORDER BY Y ROWS 1 PRECEDING)",
    'SELECT X, "0" AS Y, "1" AS Z, 3 AS W FROM (PIVOT MAIN ON Y IN (0, 1) USING max(Z) GROUP BY X)',
    "SELECT X, Y, Z, W FROM MAIN EXCEPT SELECT X, Y, 1, 1 FROM OTHER",
]


def _filled(pick, template, main, other):
    for hole, column in zip("XYZW", pick.sample(COLUMNS, 4), strict=True):
        template = re.sub(rf"(?<![A-Z]){hole}(?![A-Z])", column, template)
    return template.replace("MAIN", main).replace("OTHER", other)


def step(pick, name, main, other):
    if pick.random() < 0.5:
        return f'[[steps]]\nname = "{name}"\nfrom = "{main}"\nops = [{_filled(pick, pick.choice(OPS), main, other)}]\n'
    return f"[[steps]]\nname = \"{name}\"\nsql = '''{_filled(pick, pick.choice(SQL), main, other)} '''\n"


def rows(pick):
    return [[pick.choice(["0", "1", "2", "3", "3", ""]) for _ in COLUMNS] for _ in range(12)]


def write_source(lab, name, cells):
    types = "".join(f'{column} = "BIGINT"\n' for column in COLUMNS)
    lab.table(name, "\n".join(map(",".join, [COLUMNS, *cells])) + "\n", f"[columns]\n{types}")


def pipeline(pick, name, readable):
    head = f'publish = "{name}"\n'
    first = step(pick, "one", readable[-1] if pick.random() < 0.6 else pick.choice(readable), pick.choice(readable))
    if pick.random() < 0.3:
        use = f'from = {{ x = "one", y = "{pick.choice(readable)}" }}\nfragment = {{ name = "part", version = 1 }}'
        return f'{head}{first}[[steps]]\nname = "two"\n{use}\n'
    return head + first + step(pick, "two", "one", pick.choice(readable))


def random_project(lab, pick, size=5):
    """Returns the sources' cells, and for each pipeline what it may read."""
    sources = {name: rows(pick) for name in ("s", "t")}
    for name, cells in sources.items():
        write_source(lab, name, cells)
    inner = step(pick, "inner", "x", "y")
    lab.save(
        f'name = "part"\ninputs = ["x", "y"]\n{inner.replace("<> 2", "IS DISTINCT FROM 99").replace("reject", "fail")}'
    )
    readable, may_read = list(sources), {}
    for name in (f"p{number}" for number in range(size)):
        may_read[name] = list(readable)
        lab.pipeline(name, pipeline(pick, name, readable))
        if pick.random() < 0.25:
            lab.edit(f"pipelines/{name}.toml", f'publish = "{name}"\n', "")
            lab.cli("materialize", name, "--to", f"{name}_kept")
            readable.append(f"{name}_kept")
        else:
            readable.append(name)
    return sources, may_read


def results(lab, names):
    project = Workspace(lab.root)
    return {name: project.run(name) for name in names}


def bag(result, columns):
    return Counter(tuple(row[column] for column in columns) for row in result)

"""Asks ClickHouse itself for the answers in answers.ndjson. It needs `pip install chdb`, which the tests do not.

To add a case, append a line with only its "sql", and run this.
"""

import json
from pathlib import Path

import yaml
from chdb.session import Session

HERE = Path(__file__).parent


def main():
    session = Session()
    session.query("SET output_format_json_quote_64bit_integers = 0, session_timezone = 'UTC'")
    for table in yaml.safe_load_all((HERE / "tables.yaml").read_text()):
        name, columns = table["name"], ", ".join(f"{name} {kind}" for name, kind in table["cols"].items())
        session.query(f"CREATE TABLE {name} ({columns}) ENGINE = Memory")
        session.query(f"INSERT INTO {name} SELECT * FROM file('{HERE / name}.ndjson', JSONEachRow, $${columns}$$)")
    lines = []
    for line in (HERE / "answers.ndjson").read_text().splitlines():
        sql = json.loads(line)["sql"]
        answer = json.loads(session.query(sql, "JSONCompact").bytes())
        case = {"sql": sql, "columns": [column["name"] for column in answer["meta"]], "rows": answer["data"]}
        lines.append(json.dumps(case, ensure_ascii=False) + "\n")
    (HERE / "answers.ndjson").write_text("".join(lines))


if __name__ == "__main__":
    main()

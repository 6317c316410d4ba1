"""Asks ClickHouse itself for the answers in answers.ndjson. It needs `pip install chdb`, which the tests do not.

To add a case, append a line with only its "sql" (and a "timezone", if it is not UTC), and run this.
"""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

HERE = Path(__file__).parent
ANSWERS = HERE / "answers.ndjson"


def answered(timezone, cases):
    os.environ["TZ"] = timezone
    from chdb.session import Session

    session = Session()
    session.query("SET output_format_json_quote_64bit_integers = 0")
    for table in yaml.safe_load_all((HERE / "tables.yaml").read_text()):
        name, columns = table["name"], ", ".join(f"{name} {kind}" for name, kind in table["cols"].items())
        session.query(f"CREATE TABLE {name} ({columns}) ENGINE = Memory")
        session.query(f"INSERT INTO {name} SELECT * FROM file('{HERE / name}.ndjson', JSONEachRow, $${columns}$$)")
    for case in cases:
        answer = json.loads(session.query(case["sql"], "JSONCompact").bytes())
        case |= {"columns": [column["name"] for column in answer["meta"]], "rows": answer["data"]}
    return cases


if __name__ == "__main__":
    by_zone, lines = {}, []
    for case in map(json.loads, ANSWERS.read_text().splitlines()):
        by_zone.setdefault(case.get("timezone", "UTC"), []).append(case)
    for timezone, cases in by_zone.items():
        with ProcessPoolExecutor(1) as process:  # ClickHouse takes its zone once, as it starts
            lines += [
                json.dumps(case, ensure_ascii=False) for case in process.submit(answered, timezone, cases).result()
            ]
    ANSWERS.write_text("\n".join(lines) + "\n")

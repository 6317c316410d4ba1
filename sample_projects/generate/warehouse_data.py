"""A small SQLite database of invoices."""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path


def write(folder: Path) -> None:
    chance, file = random.Random(17), folder / "billing.sqlite"
    invoices = [
        (
            number,
            chance.choice(["north", "south", "east", "west"]),
            str(date(2026, 1, 1) + timedelta(days=number // 2)),
            f"{chance.randrange(500, 90_000) / 100:.2f}",
        )
        for number in range(1, 121)
    ]
    file.unlink(missing_ok=True)
    with closing(sqlite3.connect(file)) as database, database:
        # With TEXT in its type, SQLite keeps an amount's digits; a plain DECIMAL would become a double.
        database.execute("CREATE TABLE invoices (id INTEGER PRIMARY KEY, region TEXT, day DATE, amount DECIMAL_TEXT)")
        database.executemany("INSERT INTO invoices VALUES (?, ?, ?, ?)", invoices)

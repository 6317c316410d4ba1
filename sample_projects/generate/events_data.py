"""Made-up requests to an API: a file for each day, and one more day to feed in later."""

from __future__ import annotations

import csv
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

START = datetime(2026, 10, 5)
DAYS = 4
REQUESTS_A_DAY = 900
# Each route with its share of the requests and its usual time in milliseconds.
ROUTES = {"/products": (40, 35), "/search": (25, 120), "/cart": (18, 45), "/login": (10, 80), "/checkout": (7, 260)}
BY_HOUR = [2, 1, 1, 1, 1, 2, 3, 5, 8, 10, 10, 10, 11, 10, 10, 9, 9, 9, 10, 11, 10, 8, 5, 3]
OUTAGE = START + timedelta(days=1, hours=14)  # for two hours, searching is slow and often fails


def write(folder: Path, seed: int = 11) -> None:
    chance = random.Random(seed)
    for number in range(DAYS):
        day = START + timedelta(days=number)
        file = folder / ("later" if number == DAYS - 1 else "") / f"events-{day:%Y-%m-%d}.csv"
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", newline="", encoding="utf-8") as out:
            rows = csv.writer(out, lineterminator="\n")
            rows.writerow(["ts", "route", "user", "status", "ms"])
            rows.writerows(sorted(_requests(chance, day)))


def _requests(chance: random.Random, day: datetime) -> Iterator[tuple[datetime, str, str, int, int]]:
    for hour in chance.choices(range(24), BY_HOUR, k=REQUESTS_A_DAY):
        late = day > START and chance.random() < 0.01  # it belongs to the day before
        at = day + timedelta(days=-late, hours=hour, seconds=chance.randrange(3600))
        route = chance.choices(list(ROUTES), [share for share, _ in ROUTES.values()])[0]
        troubled = route == "/search" and OUTAGE <= at < OUTAGE + timedelta(hours=2)
        status = chance.choices([200, 404, 500], [55, 2, 43] if troubled else [96, 3, 1])[0]
        ms = round(ROUTES[route][1] * chance.lognormvariate(0, 0.4) * (8 if troubled else 1))
        yield at, route, f"u{int(chance.triangular(1, 400, 1)):03}", status, ms

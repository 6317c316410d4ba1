"""A week of made-up page views on two sites, with robots, retries and events that come late."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]

START = datetime(2026, 9, 21)
DAYS = 7

BROWSERS = [
    "Mozilla/5.0 (Windows NT 10.0) Chrome/140.0",
    "Mozilla/5.0 (Macintosh) Safari/605.1",
    "Mozilla/5.0 (X11; Linux) Firefox/143.0",
    "Mozilla/5.0 (iPhone) Mobile Safari/604.1",
    "Mozilla/5.0 (Android 16) Chrome/140.0 Mobile",
]
ROBOTS = ["ExampleBot/2.1", "sample-spider/0.9", "curl/8.9", "uptime-monitor/1.0"]
CAMPAIGNS = ["", "?utm_source=search", "?utm_source=newsletter", "?utm_source=Newsletter", "?ref=1&utm_source=social"]


class Site(NamedTuple):
    name: str
    visits: int
    links: dict[str, list[str]]  # where people go from each page; "" leaves the site


SITES = [
    Site(
        "web",
        420,
        {
            "/": ["/products", "/products", "/products", "/about", ""],
            "/about": ["/", ""],
            "/products": ["/products/kettle", "/products/lamp", "/products/lamp", "/sale", ""],
            "/products/kettle": ["/products", "/cart", ""],
            "/products/lamp": ["/products", "/cart", "/cart", ""],
            "/cart": ["/checkout", "/checkout", "/products", ""],
            "/checkout": ["/thanks", "/thanks", ""],
            "/thanks": [""],
        },
    ),
    Site(
        "help",
        120,
        {
            "/": ["/delivery", "/returns", "/returns", "/warranty", ""],
            "/delivery": ["/", "/contact", ""],
            "/returns": ["/", "/contact", "", ""],
            "/contact": [""],
        },
    ),
]


def write(folder: Path, seed: int = 11) -> None:
    chance = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for site in SITES:
        views = [view for _ in range(site.visits) for view in _visit(chance, site)] + list(_crawls(chance, site))
        views.sort(key=lambda view: view["at"])
        events = [{"event_id": number, **view} for number, view in enumerate(views, 1)]
        events += chance.sample(events, len(events) // 40)  # the tracker retries when it gets no answer
        events.sort(key=lambda event: event["at"] + _delay(chance))
        lines = (json.dumps(event, separators=(",", ":"), default=str) + "\n" for event in events)
        (folder / f"{site.name}.ndjson").write_text("".join(lines), encoding="utf-8")


def _visit(chance: random.Random, site: Site) -> Iterator[Row]:
    visitor = chance.randrange(260)
    at = START + timedelta(days=chance.randrange(DAYS), seconds=int(chance.triangular(0, 86_399, 68_000)))
    page, query = "/", chance.choices(CAMPAIGNS, [45, 30, 12, 3, 10])[0]
    while page:
        spelt = chance.choices([page, page.upper(), page.rstrip("/") + "/"], [92, 2, 6])[0]
        yield _view(site, at, f"v{visitor:04}", spelt + query, BROWSERS[visitor % len(BROWSERS)])
        page, query = chance.choice(site.links.get(page, [""])), ""
        at += timedelta(seconds=int(chance.lognormvariate(4, 1.5)) + 1)


def _crawls(chance: random.Random, site: Site) -> Iterator[Row]:
    for _ in range(site.visits // 12):
        at, agent = START + timedelta(seconds=chance.randrange(DAYS * 86_400)), chance.choice(ROBOTS)
        for second, page in enumerate(["/robots.txt", *site.links][: chance.randint(1, 8)]):
            yield _view(site, at + timedelta(seconds=second), None, page, agent)


def _view(site: Site, at: datetime, visitor: str | None, address: str, agent: str) -> Row:
    page = address.partition("?")[0].lower().rstrip("/") or "/"
    return {
        "at": at,
        "visitor": visitor,
        "url": address,
        "status": 200 if page in site.links or page == "/robots.txt" else 404,
        "agent": agent,
    }


def _delay(chance: random.Random) -> timedelta:
    """A phone that is offline sends its events hours later."""
    return timedelta(seconds=chance.randint(600, 30_000) if chance.random() < 0.02 else 0)

"""The shop's made-up data: one quarter of orders, with the dirt that real exports have."""

from __future__ import annotations

import csv
import json
import random
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

Row = dict[str, Any]

START = datetime(2026, 7, 1)
DAYS = 92
CUSTOMERS = 500
ORDERS = 2200

FIRST = "Ada Bo Cleo Dev Eli Fay Gus Hana Ivo Jun Kit Léa Mo Nia Otto Pia Quin Rui Sam Tess Uma Vik Wren Yara Zoë"
LAST = "Acorn Birch Cedar Clover Fern Hazel Juniper Larch Maple Moss Nettle O'Leaf Poplar Reed Sorrel Thistle Willow"
STREETS = "Alder Beacon Canal Foundry Garden Harbor Lantern Meadow Orchard Quarry Station Windmill"
SUFFIXES = ["St", "St.", "Street", "Ave", "Avenue", "Rd", "Road", "Blvd", "Ln", "Dr."]
# Country, currency, share of the customers, and places as (city, state, postal code, area code).
MARKETS = [
    ("US", "USD", 52, [("Boston", "MA", "02110", 617), ("Austin", "TX", "73301", 512), ("Newark", "NJ", "07102", 973)]),
    ("CA", "CAD", 12, [("Toronto", "ON", "M5H 2N2", 416), ("Montréal", "QC", "H2Y 1C6", 514)]),
    ("GB", "GBP", 16, [("Leeds", "", "LS1 4AP", 0), ("Bristol", "", "BS1 5TR", 0)]),
    ("IE", "EUR", 12, [("Dublin", "", "D02 X285", 0), ("Cork", "", "T12 K8AF", 0)]),
    ("AU", "AUD", 8, [("Perth", "WA", "6000", 0), ("Darwin", "NT", "0800", 0)]),
]
CURRENCY_OF = {country: currency for country, currency, _, _ in MARKETS}
DOLLARS_FOR = {"AUD": 0.66, "CAD": 0.73, "EUR": 1.09, "GBP": 1.28}
# Ranges that regulators keep for fiction.
PHONES = {"GB": "+44 7700 900{:03}", "IE": "+353 20 910 0{:03}", "AU": "+61 2 5550 0{:03}"}


def write(folder: Path, seed: int = 7) -> None:
    chance = random.Random(seed)
    customers = [_customer(chance, 101 + index) for index in range(CUSTOMERS)]
    orders = _orders(chance, customers)
    log = sorted((row for order in orders for row in _changes(chance, order)), key=lambda row: row["updated_at"])
    folder.mkdir(parents=True, exist_ok=True)
    _write_csv(folder / "customers.csv", customers)
    _write_csv(folder / "orders.csv", log)
    _write_csv(folder / "rates.csv", list(_rates(chance)))
    (folder / "payments.ndjson").write_text("".join(_payments(chance, orders)), encoding="utf-8")


def _write_csv(path: Path, rows: Sequence[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def _as_typed(chance: random.Random, text: str) -> str:
    """The text as somebody in a hurry might enter it."""
    slips = [text, text.upper(), text.lower(), f" {text}", text.replace(" ", "  ", 1)]
    return chance.choices(slips, [82, 6, 6, 3, 3])[0]


def _customer(chance: random.Random, number: int) -> Row:
    country, _, _, places = chance.choices(MARKETS, [market[2] for market in MARKETS])[0]
    city, state, postal_code, area = chance.choice(places)
    first, last = chance.choice(FIRST.split()), chance.choice(LAST.split())
    mailbox = unicodedata.normalize("NFD", f"{first}.{last}{number}").encode("ascii", "ignore").decode().lower()
    email = mailbox.replace("'", "") + "@example.com"
    street = f"{chance.randint(1, 480)} {chance.choice(STREETS.split())} {chance.choice(SUFFIXES)}"
    return {
        "customer_id": number,
        "name": f"{first} {last}",
        "email": chance.choices([_as_typed(chance, email), email.replace("@", " at "), "n/a"], [94, 2, 4])[0],
        "phone": _phone(chance, country, area),
        "street": _as_typed(chance, street + chance.choices(["", f" Apt {chance.randint(1, 30)}"], [5, 1])[0]),
        "city": _as_typed(chance, city),
        "state": _as_typed(chance, state) if state else "",
        "postal_code": postal_code.lower() if chance.random() < 0.1 else postal_code,
        "country": country,
        "tier": chance.choices(["basic", "silver", "gold"], [70, 22, 8])[0],
        "signed_up": (START - timedelta(days=chance.randint(1, 900))).date(),
    }


def _phone(chance: random.Random, country: str, area: int) -> str:
    if chance.random() < 0.08:
        return chance.choice(["", "n/a", "555"])
    if country in PHONES:
        return PHONES[country].format(chance.randrange(1000))
    spelling = chance.choice(["({}) 555-01{:02}", "{}-555-01{:02}", "{}.555.01{:02}", "+1 {} 555 01{:02}"])
    return spelling.format(area, chance.randrange(100))


def _orders(chance: random.Random, customers: Sequence[Row]) -> list[Row]:
    appetite = [chance.paretovariate(2) for _ in customers]
    offsets = (
        timedelta(days=chance.randrange(DAYS), seconds=int(chance.triangular(0, 86_399, 66_000))) for _ in range(ORDERS)
    )
    orders = []
    for number, offset in enumerate(sorted(offsets), 1001):
        customer = chance.choices(customers, appetite)[0]
        orders.append(
            {
                "order_id": number,
                "customer_id": customer["customer_id"],
                "status": chance.choices(["placed", "shipped", "cancelled", "returned"], [58, 34, 5, 3])[0],
                "total": Decimal(int(chance.lognormvariate(8.5, 0.75))).scaleb(-2),
                "currency": CURRENCY_OF[customer["country"]],
                "ordered_at": START + offset,
            }
        )
    return orders


def _changes(chance: random.Random, order: Row) -> Iterator[Row]:
    """The export is a change log: a row for each status that an order has had, some of them sent twice."""
    row = order | {"ordered_at": order["ordered_at"].date(), "updated_at": order["ordered_at"]}
    if chance.random() < 0.015:  # a checkout test
        row["total"] = Decimal("0.00")
    elif chance.random() < 0.01:  # a guest
        row["customer_id"] = ""
    path = {"placed": [], "returned": ["shipped", "returned"]}.get(order["status"], [order["status"]])
    for status in ["placed", *path]:
        spelt = "canceled" if status == "cancelled" and chance.random() < 0.3 else _as_typed(chance, status)
        currency = row["currency"].lower() if chance.random() < 0.04 else row["currency"]
        yield from [row | {"status": spelt, "currency": currency}] * (2 if chance.random() < 0.03 else 1)
        # The warehouse's clock is coarse, so two changes of an order can carry the same time.
        wait = 0 if chance.random() < 0.04 else chance.randint(600, 200_000)
        row = row | {"updated_at": row["updated_at"] + timedelta(seconds=wait)}


def _rates(chance: random.Random) -> Iterator[Row]:
    """Banks publish no rate at weekends."""
    rates = dict(DOLLARS_FOR)
    days: list[date] = [(START + timedelta(days=offset)).date() for offset in range(-2, DAYS)]
    for day in (day for day in days if day.weekday() < 5):
        for currency in rates:
            rates[currency] *= chance.gauss(1, 0.003)
            yield {"currency": currency, "date": day, "rate": f"{rates[currency]:.4f}"}


def _payments(chance: random.Random, orders: Sequence[Row]) -> Iterator[str]:
    for order in orders:
        if order["status"] == "cancelled" or chance.random() < 0.03:
            continue
        total = order["total"]
        part = (total / 4).quantize(Decimal("0.01"))
        method = chance.choices(["card", "wallet", "transfer"], [68, 22, 10])[0]
        whole, split, short = [(method, total)], [("voucher", part), (method, total - part)], [(method, total - part)]
        for how, amount in chance.choices([whole, split, short, whole * 2], [92, 5, 2, 1])[0]:
            paid_at = order["ordered_at"] + timedelta(seconds=chance.randint(5, 900))
            record = {"order_id": order["order_id"], "method": how, "amount": "?", "paid_at": str(paid_at)}
            yield json.dumps(record, separators=(",", ":")).replace('"?"', str(amount)) + "\n"

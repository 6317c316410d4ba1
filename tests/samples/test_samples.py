import csv
import json
import shutil
from collections import Counter
from decimal import ROUND_HALF_UP, Decimal

import pytest

from flowlets.project.bundled import STARTERS, folder

SAMPLES = sorted(path.parent.name for path in folder("sample_projects").glob("*/flowlets.toml"))


@pytest.fixture
def sample(lab):
    def copy(name):
        shutil.copytree(folder("sample_projects") / name, lab.root, dirs_exist_ok=True)
        return lab

    return copy


def records(lab, *command):
    header, *rows = lab.rows(*command)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_passes_check_and_test_and_its_pipelines_give_rows(sample, name):
    lab = sample(name)
    assert " 0 faults" in lab.cli("check").stdout
    lab.cli("test")
    for path in sorted(lab.root.glob("pipelines/*.toml")):
        assert len(lab.rows("run", path.stem)) > 1, path.stem


def test_the_shop_shows_every_verdict_of_a_review(sample):
    lab = sample("shop")
    assert {each["pipeline"]: each["verdict"] for each in records(lab, "upgrade", "dedupe-by-key")} == {
        "clean_orders": "changes",
        "contacts": "same",
        "payments_by_method": "breaks",
        "unpaid_orders": "edited",
    }
    assert {each["state"] for each in records(lab, "uses", "dedupe-by-key")} == {"current", "outdated", "edited"}


def test_the_shops_revenue_is_what_its_files_add_up_to(sample):
    lab = sample("shop")
    orders, rates = (list(csv.DictReader(lab.read(f"data/{name}.csv").splitlines())) for name in ("orders", "rates"))
    newest = {row["order_id"]: row for row in sorted(orders, key=lambda row: row["updated_at"])}.values()

    def dollars(order):
        currency = order["currency"].upper()
        known = [each["rate"] for each in rates if each["currency"] == currency and each["date"] <= order["ordered_at"]]
        rate = 1 if currency == "USD" else Decimal(known[-1])
        return (Decimal(order["total"]) * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)

    revenue = sum(dollars(order) for order in newest if order["status"].strip().lower() in ("placed", "shipped"))
    assert sum(each["revenue"] for each in records(lab, "run", "revenue_by_country")) == revenue


def test_the_clickstream_fragment_has_two_data_and_two_event_outputs(sample):
    lab = sample("clickstream")
    assert [(each["stream"], each["kind"]) for each in records(lab, "streams", "triage-views")[1:]] == [
        ("people", "data"),
        ("robots", "data"),
        ("people.events", "event"),
        ("robots.events", "event"),
    ]


def test_the_clickstream_export_holds_each_view_of_a_person_once(sample):
    lab = sample("clickstream")
    lines = {(site, line) for site in ("web", "help") for line in lab.read(f"data/{site}.ndjson").splitlines()}
    views = [json.loads(line) for _, line in lines]
    statuses = Counter(view["status"] for view in views if view["agent"].startswith("Mozilla"))
    written = {each["path"]: each["rows"] for each in records(lab, "run", "daily_export") if each["path"]}
    assert written == {"out/views.parquet": statuses[200], "out/dead_links.csv": statuses[404]}


@pytest.mark.parametrize("path", sorted(STARTERS.glob("*.toml")), ids=lambda path: path.stem)
def test_a_starter_has_tests_and_passes_a_save(lab, path):
    assert "[[tests]]" in path.read_text(encoding="utf-8")
    assert lab.cli("save", path).stdout == "v1\n"
    assert (lab.root / "flowlets" / path.stem).is_dir()

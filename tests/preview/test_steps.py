import random

import pytest

from flowlets.authoring import steps
from flowlets.authoring.drafts.draft import Selection
from flowlets.model.errors import FlowletsError
from flowlets.plan.wiring import stream_order
from flowlets.project.listing import entries

STEPS = """
[[steps]]
name = "clean"
from = "orders"
ops = []
[[steps]]
name = "size"
route = { branches = { big = "total > 10", owed = "total < 0" }, default = "rest" }
[[steps]]
name = "top"
from = "size.big"
ops = [{ op = "union", with = "clean" }]
events = true
[[steps]]
name = "first"
ops = []
[[steps]]
name = "small"
sql = 'SELECT "size.rest".id FROM "size.rest"'
"""


@pytest.fixture
def draft(bench):
    return bench.draft(STEPS)


def reads(bench, draft):
    return {node.name: " ".join(node.reads) for node in steps.nodes_of(bench.project, draft)}


def order(bench, draft):
    return [stream.name for stream in stream_order(steps.nodes_of(bench.project, draft))]


def test_a_spliced_step_takes_over_the_readers(bench, draft):
    new = {"name": "more", "from": "clean", "ops": []}
    spliced = reads(bench, steps.with_step_added(bench.project, draft, new, "clean", splice=True))
    assert list(spliced.items())[1:4] == [("more", "clean"), ("size", "more"), ("top", "size.big more")]
    branched = reads(bench, steps.with_step_added(bench.project, draft, new, "clean"))
    assert list(branched.items()) == [*reads(bench, draft).items(), ("more", "clean")]


def test_a_branch_does_not_become_the_result_of_a_published_pipeline(bench, draft):
    new = {"name": "more", "from": "clean", "ops": []}
    added = steps.with_step_added(bench.project, draft.with_keys(publish="p"), new, "clean")
    assert added.steps[-1]["name"] == "small"
    assert reads(bench, added) == {**reads(bench, draft), "more": "clean"}


def test_renaming_keeps_every_reader_and_touches_no_other_step(bench, draft):
    renamed = steps.with_step_renamed(bench.project, draft, "size", "part")
    assert (reads(bench, renamed)["top"], reads(bench, renamed)["small"]) == ("part.big clean", "part.rest")
    assert [renamed.steps[index] for index in (0, 3)] == [draft.steps[index] for index in (0, 3)]
    assert "from" not in renamed.steps[1]
    assert bench.preview(renamed).rows.count == 2


@pytest.mark.parametrize(("name", "cause"), [("TOP", "taken"), ("two words", "identifier"), ("shops", "hide")])
def test_a_name_that_would_change_the_wiring_is_refused(bench, draft, name, cause):
    draft = steps.with_input(bench.project, draft, "first", "shops")
    with pytest.raises(FlowletsError, match=cause):
        steps.with_step_renamed(bench.project, draft, "clean", name)


def test_the_readers_of_a_deleted_step_read_its_input(bench, draft):
    left = reads(bench, steps.without_step(bench.project, draft, "clean"))
    assert (left["size"], left["top"]) == ("orders", "size.big orders")


def test_moving_a_branch_changes_the_stream_order(bench, draft):
    assert order(bench, draft) == ["size.owed", "first", "small", "top.events"]
    moved = steps.with_branch_moved(draft, "size", "owed", -1)
    assert list(moved.steps[1]["route"]["branches"]) == ["owed", "big"]
    with pytest.raises(FlowletsError, match="depend on"):
        steps.with_step_moved(bench.project, draft, "size", 1)
    moved = steps.with_step_moved(bench.project, draft, "top", 1)
    assert [step["name"] for step in moved.steps] == ["clean", "size", "small", "top", "first"]


def test_no_series_of_moves_rewires_a_step(bench, draft):
    dice, before = random.Random(1), reads(bench, draft)
    for _ in range(40):
        try:
            draft = steps.with_step_moved(bench.project, draft, dice.choice(list(before)), dice.choice([1, -1]))
        except FlowletsError:
            continue
        assert reads(bench, draft) == before
    assert not bench.preview(draft).errors


def test_connecting_to_a_later_step_moves_below_it_and_never_makes_a_cycle(bench, draft):
    connected = steps.with_input(bench.project, draft, "top", "small")
    assert list(reads(bench, connected).items())[2:] == [
        ("small", "size.rest"),
        ("top", "small clean"),
        ("first", "top"),
    ]
    assert "first" not in steps.readable_streams(bench.project, draft, "top")
    with pytest.raises(FlowletsError, match="cycle"):
        steps.with_input(bench.project, draft, "top", "first")
    assert (
        reads(bench, steps.with_read_changed(bench.project, draft, "top", "clean", "shops"))["top"] == "size.big shops"
    )


def test_a_renamed_branch_keeps_its_readers(bench, draft):
    route = {"branches": {"large": "total > 10", "owed": "total < 0"}, "default": "others"}
    changed = reads(bench, steps.with_route(bench.project, draft, "size", route))
    assert (changed["top"], changed["small"]) == ("size.large clean", "size.others")


def test_events_that_are_read_stay_on(bench, draft):
    assert "events" not in steps.with_events_toggled(bench.project, draft, "top").steps[2]
    with pytest.raises(FlowletsError, match="first reads"):
        steps.with_events_toggled(bench.project, steps.with_input(bench.project, draft, "first", "top.events"), "top")


def test_a_renamed_input_keeps_its_readers_and_its_trial(bench):
    draft = bench.draft('name = "F"\ninputs = ["raw"]\n[[steps]]\nname = "a"\nops = []', "fragment")
    changed = steps.with_inputs(bench.project, draft.with_trial({"raw": "orders"}), ["left", "right"])
    assert (changed.steps[0]["from"], changed.trial.inputs) == ("left", {"left": "orders"})
    with pytest.raises(FlowletsError, match="reads the input"):
        steps.with_inputs(bench.project, changed, ["right"])


def test_a_new_step_goes_on_from_the_selected_rows(bench, draft):
    points = [Selection("size"), Selection("size", stream="size.rest"), Selection("clean", stream="orders")]
    assert [steps.stream_at(bench.project, draft, point) for point in points] == ["size.big", "size.rest", "orders"]


def test_only_fragments_of_the_same_engine_fit(bench, draft):
    for name, engine in (("Near", "duckdb"), ("Far", "spark")):
        bench.lab.save(f'name = "{name}"\nengine = "{engine}"\ninputs = ["raw"]\n[[steps]]\nname = "a"\nops = []')
    fitting = [
        steps.offered(bench.project, each, entries(bench.project)) for each in (draft, draft.with_keys(engine="spark"))
    ]
    assert [[offer.name for offer in offers] for offers in fitting] == [["near"], ["far"]]

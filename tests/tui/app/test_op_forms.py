import tomllib
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowlets.ops.registry import OPS
from flowlets.plan.op_tables import parse_op
from flowlets.tui.ops import spelling
from flowlets.tui.ops.op_form import open_op_form

ROWS = 'id,first name,order,"a,b"\n1,ann,5,x\n2,bo,7,y\n'


@pytest.fixture
def plain(lab):
    lab.table("t", ROWS)
    lab.table("other", "id,code\n1,x\n")
    lab.ops("")
    return lab


def last_op(app):
    return app.ui.draft.ops(app.ui.state.selection.step)[-1]


async def test_every_op_can_be_typed_as_its_form_shows_it(plain, drive):
    """Each op's own example is put in a form, and what the fields then hold is typed into an empty one."""
    async with drive(plain.root, open="pipeline/p") as app:
        for kind, model in OPS.items():
            op = tomllib.loads(f'op = {{ op = "{kind}", {model.example.op} }}', parse_float=Decimal)["op"]
            open_op_form(app.ui, op)
            shown = [stop.text for stop in app.ui.active.stops()]
            await app.press("escape")
            open_op_form(app.ui, {"op": kind})
            form = app.ui.active
            for index, text in enumerate(shown):
                stop = form.stops()[index]
                if stop.text != text:
                    stop.paste(text)
            await app.press("enter")
            if app.ui.dialogs:  # the example's columns are not here
                await app.press("enter")
            assert parse_op(last_op(app)) == parse_op(op), kind
            await app.press("u")


@pytest.mark.parametrize(
    ("keys", "op"),
    [
        ("select<enter>fi,ord,a<enter>", {"columns": ["first name", "order", "a,b"]}),
        ("filter<enter>ord<tab> > 5 AND fir<tab> <> ''<enter>", {"where": '"order" > 5 AND "first name" <> \'\''}),
        ("sort<enter>ord d,id<enter>", {"order_by": [{"column": "order", "direction": "desc"}, "id"]}),
        (
            "join<enter>oth<tab>id, a=cod<tab>in<enter>",
            {"with": "other", "on": {"id": "id", "a,b": "code"}, "how": "inner"},
        ),
        ("rename<enter>fir<tab>name<enter>", {"columns": {"first name": "name"}}),
        ("limit<enter>1x0<enter>", {"rows": 10}),
        ("fill<enter>fir<tab>007<enter>", {"columns": ["first name"], "value": "007"}),
        ("replace<enter>fir<tab>n<enter>", {"column": "first name", "find": "n", "with": ""}),
    ],
)
async def test_completion_and_typed_controls(plain, drive, keys, op):
    async with drive(plain.root, open="pipeline/p") as app:
        await app.keys("a " + keys)
        assert not app.ui.dialogs, app.text
        assert last_op(app) == {"op": keys.partition("<")[0], **op}


async def test_the_preview_follows_the_typing_and_an_error_shows_at_its_field(plain, drive):
    async with drive(plain.root, open="pipeline/p") as app:
        await app.keys("a<enter>id > 1")
        assert "row 1 of 1" in app.pane("preview")
        await app.type(" AND idd")
        lines = app.text.splitlines()
        assert "unknown column 'idd'" in lines[next(at for at, line in enumerate(lines) if "▸where" in line) + 1]
        assert "bo" in app.pane("preview")
        await app.press("enter")
        assert "Enter again keeps it" in app.text
        await app.press("escape")
        assert not app.ui.draft.unsaved


async def test_functions_complete(plain, drive):
    async with drive(plain.root, open="pipeline/p") as app:
        await app.keys("a der<enter>big<tab>")
        await app.keys("uppe<tab>fir<tab>)<enter>")
        assert "ANN" in app.pane("preview")


async def test_a_field_that_is_not_touched_stays_as_written(plain, drive):
    plain.ops('{ order_by = "id", op = "dedupe", ties = "first" }')
    async with drive(plain.root, open="pipeline/p") as app:
        await app.keys("e<shift+tab>why<enter>")
        assert list(last_op(app).items()) == [("order_by", "id"), ("op", "dedupe"), ("ties", "first"), ("note", "why")]


async def test_reorder_delete_undo_and_redo(plain, drive):
    plain.ops('{ op = "sort", order_by = [{ column = "id", direction = "desc" }] }, { op = "limit", rows = 1 }')
    async with drive(plain.root, open="pipeline/p") as app:
        assert "bo" in app.pane("preview")
        await app.keys("K G")
        assert "ann" in app.pane("preview")
        await app.keys("d u u")
        assert not app.ui.draft.unsaved
        await app.keys("<ctrl+r><ctrl+r>")
        assert [op["op"] for op in app.ui.draft.ops("s")] == ["limit"]


async def test_renaming_a_param_reaches_its_uses(plain, drive):
    plain.save(
        'name = "F"\nparams = [{ name = "n", type = "number", default = 1 }]\n'
        "ops = [{ op = \"filter\", where = \"id > ${n} AND '$${n}' <> ''\" }]\n"
        '[[tests]]\nname = "t"\nargs = { n = 0 }\ngiven = [{ id = 1 }]\nexpect = [{ id = 1 }]'
    )
    async with drive(plain.root, open="flowlet/f") as app:
        await app.keys("g j e<ctrl+u>least<enter>s<enter>")
        assert "Saved F v2" in app.text
        assert last_op(app)["where"] == "id > ${least} AND '$${n}' <> ''"


async def test_a_flowlet_is_tried_on_a_source_and_that_is_remembered(plain, drive):
    plain.save('name = "F"\nparams = [{ name = "c", type = "column" }]\nops = [{ op = "select", columns = ["${c}"] }]')
    async with drive(plain.root, open="flowlet/f") as app:
        assert "made-up" in app.pane("preview")
        await app.keys("t t<tab>fir<enter>")
        assert not app.ui.draft.unsaved
    async with drive(plain.root) as app:
        assert "ann" in app.pane("preview")


NAMES = st.text("ab ,=\"'desc${}", min_size=1, max_size=8)


@given(st.lists(NAMES, min_size=1, max_size=4))
def test_any_names_read_back(names):
    assert spelling.read_names(spelling.spell_keys(names)) == names
    terms = [{"column": name, "direction": "desc"} for name in names]
    assert spelling.read_ordering(spelling.spell_list(terms + names, spelling.spell_order)) == terms + names
    pairs = {name: f"{name}_2" for name in names}
    assert spelling.read_keys(spelling.spell_keys(pairs)) == pairs


@given(st.lists(st.sampled_from(["007", "1", "NULL", "true", "", 1, True, Decimal("1.50"), {"null": True}]) | NAMES))
def test_any_values_read_back_with_their_types(values):
    assert repr(spelling.read_values(spelling.spell_list(values, spelling.spell_value))) == repr(values)


async def test_ops_of_any_shape_are_drawn_opened_and_deleted(plain, drive):
    odd = [
        "5",
        "true",
        '""',
        "[]",
        "{}",
        "[[1]]",
        "[{}]",
        "{ a = [1] }",
        "2024-01-05",
        "nan",
        "{ null = true }",
        '"${"',
    ]
    ops = ["{}", "{ op = 5 }", '{ op = ["x"] }', '{ op = "nope" }', '{ op = "sort", typo = 1 }']
    for index, (kind, model) in enumerate(OPS.items()):
        for shift in (0, 5):
            fields = (f"{key} = {odd[(index + at + shift) % len(odd)]}" for at, key in enumerate(model.roles()))
            ops.append(f'{{ op = "{kind}", {", ".join(fields)} }}')
    plain.ops(",\n".join(ops))
    async with drive(plain.root, open="pipeline/p") as app:
        for _ in ops:
            await app.press("e")
            app.send(*(["x", "tab"] if app.ui.active.scope == "" else []), "escape", "y", "d")
            await app.settle()
        await app.press("%")
        assert app.ui.draft.ops("s") == []

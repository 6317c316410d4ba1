import random
import tomllib
from textwrap import dedent

from flowlets.model.errors import NOWHERE
from flowlets.model.pipeline import Pipeline
from flowlets.model.versioned import Fragment
from flowlets.plan.drawing.lanes import Edge, LaneNode, cells, lay_out
from flowlets.plan.drawing.rows import draw_steps
from flowlets.plan.wiring import wire, wire_fragment

SPLIT = Fragment.parse(
    tomllib.loads("""
    name = "Split"
    inputs = ["raw", "rates"]
    steps = [
      { name = "size", from = "raw", route = { branches = { big = "n > 1" } }, events = true },
      { name = "low", from = "size.default", ops = [] },
      { name = "high", from = "size.big", ops = [{ op = "join", with = "rates" }] },
    ]
    """)
)
USES_SPLIT = """
    { name = "f", from = { rates = "fx", raw = "t" }, fragment = { name = "split", version = 1 } },
    { name = "log", from = "f.size.events", ops = [] },
    { name = "last", from = "f.high", ops = [] },
"""


def drawn(steps, **options):
    nodes = wire(Pipeline.parse(tomllib.loads(f"steps = [{steps}]")).steps, lambda _: (SPLIT, NOWHERE))
    return "\n".join(draw_steps(nodes, **options))


def picture(text):
    return dedent(text).strip("\n")


def test_a_diamond_with_a_lookup():
    steps = """
        { name = "a", from = "t", ops = [{ op = "assert", on_error = "reject" }] },
        { name = "left", from = "a", ops = [{ op = "join", with = "u" }] },
        { name = "right", from = "a", ops = [] },
        { name = "both", sql = 'FROM "left", "right"' },
        { name = "save", write = { path = "x.csv" } },
    """
    assert drawn(steps, badges={"right": "edited"}) == picture("""
        ○   t
        ●   a           assert
        │   ╰─ rejects
        │ ○ u
        ├─● left        join
        ● │ right       no ops  edited
        ●─╯ both        sql
        ■   save        write x.csv
    """)


def test_a_fragment_is_one_stage_with_numbered_streams():
    assert drawn(USES_SPLIT) == picture("""
        ○   t
        │ ○ fx
        ▣─╯ f                  Split v1
        │    in 1. raw         ◂ t
        │    in 2. rates       ◂ fx
        │   ├─ 1. high
        │   ├─ 2. low
        │   ╰┄ 3. size.events
        ├┄● log                no ops  ◂ f.size.events
        ●   last               no ops  ◂ f.high
    """)


def test_an_expanded_fragment():
    assert drawn(USES_SPLIT, expanded=["f"]) == picture("""
        ○     t
        │ ○   fx
        │ │   ┏ f                Split v1
        │ │   ┃ in 1. raw        ◂ t
        │ │   ┃ in 2. rates      ◂ fx
        ◆ │   ┃ size             route
        │ │   ┃ ├─ big           n > 1
        │ │   ┃ ├─ default
        │ │   ┃ ╰┄ events
        ├─│─● ┃ low              no ops  ◂ size.default
        ├─●   ┃ high             join  ◂ size.big
        ┆ │   ┣─ 1. high
        ┆ │   ┣─ 2. low
        ┆ │   ┗┄ 3. size.events
        ● │   log                no ops  ◂ f.size.events
          ●   last               no ops  ◂ f.high
    """)


def test_a_fragment_by_itself_ends_in_its_outputs_in_stream_order():
    assert "\n".join(draw_steps(wire_fragment(SPLIT), inputs=SPLIT.inputs)) == picture("""
        ○     in 1. raw
        │ ○   in 2. rates
        ◆ │   size                   route
        │ │   ├─ big                 n > 1
        │ │   ├─ default
        │ │   ╰┄ events
        ├─│─● low                    no ops  ◂ size.default
        ●─╯   high                   join  ◂ size.big
              out 1. ─▶ high
              out 2. ─▶ low
              out 3. ┄▶ size.events
    """)


def test_broken_wiring_is_drawn_too():
    steps = '{ name = "a", from = "b", ops = [] }, { name = "b", from = "a.nothing", ops = [] }'
    assert drawn(steps) == picture("""
        ○ b
        ● a  no ops
        ● b  no ops  ◂ a.nothing
    """)


def test_any_graph_keeps_each_node_in_view_within_the_width():
    dice = random.Random(0)
    nodes = [LaneNode("●", tuple(Edge(dice.randrange(row)) for _ in range(min(row, 2)))) for row in range(200)]
    tracks = lay_out(nodes)
    lanes = max(track.lanes for track in tracks)
    assert lanes > 12
    for track in tracks:
        row = [character for character, _ in cells(track, lanes, 12)]
        assert len(row) == 12 and row.count("●") == 1


def test_show_draws_the_graph_and_opens_fragments(lab):
    lab.table("t", "n\n1\n")
    lab.save('name = "Pass"\ninputs = ["raw"]\n[[steps]]\nname = "inner"\nops = []')
    lab.cli("insert", "pass", "p", "--step", "f", "--from", "t")
    assert "○ t\n▣ f  from Pass v1\n" in lab.cli("show", "p").stdout
    assert "● ┃ inner" in lab.cli("show", "p", "--expand").stdout

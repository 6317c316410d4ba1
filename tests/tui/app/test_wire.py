"""What is sent, played on a model of a terminal, gives the frame."""

import re

from hypothesis import given
from hypothesis import strategies as st

from flowlets.tui.kit.lines import fit
from flowlets.tui.kit.themes import for_terminal, load_theme
from flowlets.tui.kit.wire import pen_of, update

THEME = load_theme("dark", bundled=True)
STYLES = st.sampled_from(["", "bold", "accent", "key cursor", "caret", "muted underline", "field"])
FRAMES = st.lists(
    st.lists(st.tuples(st.text("ab ", max_size=5), STYLES), max_size=4).map(lambda row: fit(row, 12)),
    min_size=3,
    max_size=3,
)


def pen_for(names):
    return pen_of(for_terminal(THEME.style(names), "256"))


def seen(character, attributes, paper, ink):
    return (character, paper) if character == " " and not attributes - {"1"} else (character, attributes, paper, ink)


def cells_of(frame):
    rows = [[(each, pen_for(names)) for text, names in row for each in text] for row in frame]
    return [[seen(each, set(filter(None, pen.attributes.split(";"))), *pen[1:]) for each, pen in row] for row in rows]


def played(screen, text):
    x = y = 0
    attributes, paper, ink = set(), "49", "39"
    for numbers, command, character in re.findall(r"\x1b\[([\d;]*)([HCm])|(.)", text):
        if command == "H":
            y, x = (int(number) - 1 for number in numbers.split(";"))
        elif command == "C":
            x += int(numbers)
        elif character:
            screen[y][x] = seen(character, set(attributes), paper, ink)
            x += 1
        for code in re.findall(r"[34]8;5;\d+|\d+", numbers) if command == "m" else ():
            if code.startswith(("38", "48")):
                paper, ink = (code, ink) if code[0] == "4" else (paper, code)
            else:
                attributes = attributes | {code} if len(code) == 1 else attributes - {"1" if code == "22" else code[1]}
    return screen


@given(FRAMES, FRAMES)
def test_any_frame_follows_any_other(before, after):
    assert played(cells_of(before), update(before, after, pen_for)) == cells_of(after)
    assert update(after, after, pen_for) == ""


def test_one_changed_cell_is_all_that_is_sent():
    assert update([[("abc", "")]], [[("aXc", "")]], pen_for) == "\x1b[1;2H\x1b[48;5;234;38;5;253mX\x1b[0m"


def test_a_row_with_wide_characters_is_sent_whole():
    assert "表b" in update([[("表a", "")]], [[("表b", "")]], pen_for)

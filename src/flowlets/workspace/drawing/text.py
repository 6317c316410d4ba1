"""A drawing as plain text."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from flowlets.model.display import printable
from flowlets.workspace.drawing.lanes import cells
from flowlets.workspace.drawing.rows import drawing

if TYPE_CHECKING:
    from flowlets.compiler.graph import Wired

_LANES_WIDTH = 39
_NAME_WIDTH = 32


def draw_steps(
    steps: Sequence[Wired],
    *,
    expanded: Container[str] = (),
    inputs: Sequence[str] | None = None,
    badges: Mapping[str, str] | None = None,
) -> list[str]:
    """`expanded` names the fragment steps to open; `inputs` are a fragment's own; `badges` go by step name."""
    rows, tracks, lanes = drawing(steps, expanded, inputs)
    name_width = min(max((len(row.prefix + row.name) for row in rows), default=0), _NAME_WIDTH)
    lines = []
    for row, track in zip(rows, tracks, strict=True):
        badge = (badges or {}).get(row.stream, "") if row.kind == "step" else ""
        detail = "" if row.detail in badge else row.detail  # a fragment's badge names it
        notes = "  ".join(filter(None, [detail, row.reads and f"◂ {row.reads}", badge]))
        picture = "".join(character for character, _ in cells(track, lanes, _LANES_WIDTH))
        lines.append(printable(f"{picture} {row.prefix + row.name:<{name_width}}  {notes}".rstrip()))
    return lines

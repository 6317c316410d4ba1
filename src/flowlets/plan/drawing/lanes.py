"""Lays a DAG out in lanes, one row for each node. A node keeps its lane until its last reader has been drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Edge(NamedTuple):
    row: int  # the earlier row that is read
    dashed: bool = False


class LaneNode(NamedTuple):
    glyph: str = ""  # without one, the lanes only pass by this row
    reads: tuple[Edge, ...] = ()  # the main input first


class Track(NamedTuple):
    """One row of the layout."""

    glyph: str
    lane: int
    passing: tuple[bool | None, ...]  # for each lane that leaves the row: whether it is dashed; None if it is free
    joins: dict[int, bool]  # the other lanes that the node reads, and whether by a dashed line

    @property
    def lanes(self) -> int:
        return max(len(self.passing), self.lane + 1, max(self.joins, default=0) + 1)


Cell = tuple[str, int]  # a character, and the lane whose colour it has


def lay_out(nodes: Sequence[LaneNode]) -> list[Track]:
    """Give each node a lane, and find the lanes that pass and join it."""
    last_read = {edge.row: row for row, node in enumerate(nodes) for edge in node.reads}
    last_solid = {edge.row: row for row, node in enumerate(nodes) for edge in node.reads if not edge.dashed}
    holders: list[int | None] = []
    tracks = []
    for row, node in enumerate(nodes):
        read: dict[int, bool] = {}
        for edge in node.reads:
            lane = holders.index(edge.row)
            read[lane] = read.get(lane, True) and edge.dashed
        ending = [lane for lane in read if last_read[holders[lane] or 0] == row]
        own = min(ending) if ending else _free_lane(holders, next(iter(read), 0)) if node.glyph else 0
        for lane in ending:
            holders[lane] = None
        if row in last_read:
            holders += [None] * (own + 1 - len(holders))
            holders[own] = row
        while holders and holders[-1] is None:
            holders.pop()
        read.pop(own, None)
        passing = tuple(None if holder is None else last_solid.get(holder, -1) <= row for holder in holders)
        tracks.append(Track(node.glyph, own, passing, read))
    return tracks


def cells(track: Track, lanes: int, width: int) -> list[Cell]:
    """Draw one row in at most `width` cells, for `lanes` lanes. What does not fit folds into the last cell."""
    spaced = 2 * lanes - 1 <= width
    shown = min(lanes, width)
    left, right = min([track.lane, *track.joins]), max([track.lane, *track.joins])
    row: list[Cell] = []
    for lane in range(shown):
        dashed = all(is_dashed for other, is_dashed in track.joins.items() if (other > lane) == (lane >= track.lane))
        row.append(_cell(track, lane, left, right))
        if spaced and lane < shown - 1:
            row.append((("┄" if dashed else "─") if left <= lane < right else " ", track.lane))
    if track.lanes > shown:
        row[-1] = (track.glyph, track.lane) if track.glyph and track.lane >= shown - 1 else ("⋮", shown)
    return row


def _cell(track: Track, lane: int, left: int, right: int) -> Cell:
    dashed = track.passing[lane] if lane < len(track.passing) else None
    if track.glyph and lane == track.lane:
        return track.glyph, lane
    if lane in track.joins:
        at_left, at_right, between = "╰╯┴" if dashed is None else "├┤┼"
        return at_left if lane == left else at_right if lane == right else between, lane
    if dashed is not None:
        return "┆" if dashed else "│", lane  # a line that only crosses passes behind
    return "─" if left < lane < right else " ", track.lane


def _free_lane(holders: Sequence[int | None], near: int) -> int:
    free = [lane for lane, holder in enumerate(holders) if holder is None]
    return min(free, key=lambda lane: (abs(lane - near), -lane), default=len(holders))

"""Undo and redo over the states of one draft."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Draft, Selection


class UndoEntry(NamedTuple):
    draft: Draft
    selection: Selection
    label: str = ""  # the edit that led here, such as "add filter"


class UndoStack:
    def __init__(self, moments: list[UndoEntry], at: int | None = None) -> None:
        self.moments = moments
        self.at = len(moments) - 1 if at is None else at

    @classmethod
    def starting(cls, draft: Draft) -> UndoStack:
        return cls([UndoEntry(draft, draft.nearest(Selection()))])

    @property
    def now(self) -> UndoEntry:
        return self.moments[self.at]

    @property
    def can_undo(self) -> bool:
        return self.at > 0

    @property
    def can_redo(self) -> bool:
        return self.at < len(self.moments) - 1

    def unsaved_labels(self) -> list[str]:
        """The edits since the state that is on disk."""
        edits = takewhile(lambda moment: moment.draft.unsaved, self.moments[self.at :: -1])
        return [moment.label for moment in edits if moment.label][::-1]

    def select(self, selection: Selection) -> None:
        self.moments[self.at] = self.now._replace(selection=self.now.draft.nearest(selection))

    def record(self, draft: Draft, label: str, selection: Selection | None = None) -> None:
        moment = UndoEntry(draft, draft.nearest(selection or self.now.selection), label)
        self.moments[self.at + 1 :] = [moment]
        self.at += 1

    def undo(self) -> str:
        self.at -= 1
        return self.moments[self.at + 1].label

    def redo(self) -> str:
        self.at += 1
        return self.now.label

    def rebase(self, on_disk: Draft) -> None:
        """Make every state an edit of `on_disk`, so that undo reaches back past a save."""
        self.moments = [
            moment._replace(draft=replace(on_disk, data=moment.draft.data, trial=moment.draft.trial, broken=None))
            for moment in self.moments
        ]

    def take(self, on_disk: Draft, label: str) -> None:
        """Go to `on_disk`. Undo goes back to what was here."""
        self.rebase(on_disk)
        if self.now.draft.unsaved:
            self.record(replace(on_disk, trial=self.now.draft.trial), label)

"""The ops that were tried on a source, as a new flowlet or pipeline."""

from __future__ import annotations

from collections.abc import Sequence

from flowlets.workspace.drafts.draft import FLOWLET_INPUT, Draft, Ref, Table, Trial


def as_pipeline(source: Draft, ref: Ref, words: Table) -> Draft:
    return Draft(*ref, {**words, "steps": source.steps})


def as_flowlet(source: Draft, ref: Ref, words: Table, columns: Sequence[str]) -> Draft:
    return Draft(*ref, {**words, "ops": source.data["ops"]}, trial=Trial({FLOWLET_INPUT: source.name}))


def columns_named(source: Draft) -> list[str]:
    return []

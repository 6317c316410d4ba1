"""What the app remembers about a project between runs: what was open, and what each flowlet was tried on."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from flowlets.authoring.drafts.draft import Ref, Trial
from flowlets.disk import write_file


class Memory(NamedTuple):
    last: Ref | None
    trials: Mapping[str, Trial]  # by id


def recall(path: Path) -> Memory:
    """It is only a convenience, so a file that is missing or damaged remembers nothing."""
    try:
        table = tomllib.loads(path.read_text("utf-8"), parse_float=Decimal)
        trials = {id: Trial(**trial) for id, trial in table["trials"].items()}
        return Memory(Ref(*table["last"]) if table["last"] else None, trials)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return Memory(None, {})


def remember(path: Path, memory: Memory) -> None:
    import tomli_w

    trials = {id: {"inputs": dict(trial.inputs), "args": dict(trial.args)} for id, trial in memory.trials.items()}
    text = tomli_w.dumps({"last": list(memory.last or ()), "trials": trials})
    write_file(path, text.encode(errors="replace"), private=True)

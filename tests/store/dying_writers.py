"""A program that kills real processes at chosen points.

`ROOT STAGE COMMAND...` runs a command, and kills it at that change to the disk. `ROOT` alone runs pairs of writers, one
of which is killed at its first change, the next at its second, and so on until one gets through. Each retries
afterwards, and it prints how many were killed. It forks for those, as starting Python for each would take ten times as
long; so it never starts the engine itself.
"""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path

from flowlets.build.ingest import ingest
from flowlets.cli.main import flowlets
from flowlets.connectors.store import changes
from flowlets.model.job import Job
from flowlets.project.project import Project

ROOT = Path(sys.argv[1])


def die_at(stage):
    """Before each sync, and each change of a name in the store."""
    stages = itertools.count(1)

    def guarded(call, always):
        def wrapper(*arguments, **options):
            if (always or "store" in Path(arguments[0]).parts) and next(stages) == stage:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **options)

        return wrapper

    for name in ("fsync", "link", "replace", "unlink"):
        setattr(os, name, guarded(getattr(os, name), name == "fsync"))


def start(value, stage=None):
    file = ROOT / f"{value}.csv"
    file.write_text(f"v\n{value}\n{value}\n")
    if child := os.fork():
        return child
    try:
        die_at(stage)
        ingest(Project(ROOT), Job(), "events", file, key=str(value))
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def ended(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


if len(sys.argv) > 2:
    die_at(int(sys.argv[2]))
    flowlets(["-C", str(ROOT), *sys.argv[3:]])

changes._worth_merging = lambda parts: len(parts) if len(parts) > 1 else 0  # so that every ingest compacts
for stage in itertools.count(1):
    doomed, retry = start(stage, stage), start(stage - 1)
    survived = ended(doomed)
    assert ended(retry)
    if survived:
        print(stage - 1)
        break

"""Makes copies of the sample projects."""

from __future__ import annotations

import shutil
from pathlib import Path

from flowlets.disk import explaining
from flowlets.model.errors import FlowletsError, Location, NotFound, suggest
from flowlets.project.bundled import folder
from flowlets.project.project import SETTINGS_FILE, Project


def samples() -> list[str]:
    return sorted(path.parent.name for path in folder("sample_projects").glob(f"*/{SETTINGS_FILE}"))


def demo_project(sample: str, root: Path | None = None) -> Project:
    """Makes a copy of `sample` in `root`, by default in the user's data folder.

    A copy that is there keeps its edits.
    """
    if sample not in samples():
        raise NotFound(f"there is no sample {sample!r}", suggest(sample, samples()))
    if root is None:
        from platformdirs import user_data_path

        root = user_data_path("flowlets") / "demo" / sample
    root = root.absolute()
    with explaining("copy the sample", root):
        if not (root / SETTINGS_FILE).is_file():
            _copy(folder("sample_projects") / sample, root)
    return Project(root, env="")


def _copy(sample: Path, root: Path) -> None:
    if root.exists() and any(root.iterdir()):
        raise FlowletsError("the folder is not empty, and holds no project", "name a new folder", Location(str(root)))
    files = [path for path in sample.rglob("*") if path.is_file() and ".flowlets" not in path.relative_to(sample).parts]
    # The settings go last, so that half a copy is never taken for a project.
    for path in sorted(files, key=lambda path: path.name == SETTINGS_FILE):
        copy = root / path.relative_to(sample)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)

"""Opens a data file that has no project. A scratch project lasts until the work is kept in a real one."""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from flowlets.authoring.drafts.draft import Ref
from flowlets.disk import explaining, write_file
from flowlets.model.errors import FlowletsError
from flowlets.model.names import to_identifier
from flowlets.project.catalog import file_of
from flowlets.project.documents import document, parse_toml
from flowlets.project.project import SETTINGS_FILE, Project, find_project, scratch_project

if TYPE_CHECKING:
    from flowlets.model.job import Job

_SHELVES = ("flowlets", "fragments")


class ScratchProject:
    def __init__(self, file: Path, near: Project | None) -> None:
        """`near` is the project that the file was opened from. It lends its flowlets and its time zone."""
        self.file, self._near = Path(os.path.abspath(file)), near
        stem = to_identifier(self.file.name.lstrip(".").partition(".")[0])
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        self.ref = Ref("source", next(name for name in names if not (near and near.catalog.find("source", name))))
        root = scratch_project().root
        write_file(root / file_of("source", self.ref.name), document({"path": str(self.file)}))
        if near:
            theirs = parse_toml(near.catalog.open(SETTINGS_FILE))
            write_file(
                root / SETTINGS_FILE, document({key: theirs[key] for key in ("format", "timezone") if key in theirs})
            )
        self.project = Project(root)

    @property
    def home(self) -> Path:
        """The folder where the work would most likely be kept."""
        return self._near.root if self._near else Path.cwd()

    @property
    def journal_folder(self) -> Path:
        """The folder of unsaved work. It outlives the scratch project, so opening the file again offers that work."""
        from platformdirs import user_state_path

        return user_state_path("flowlets") / "unsaved" / hashlib.sha256(os.fsencode(self.file)).hexdigest()[:16]

    def stock(self) -> None:
        """Gives the scratch project flowlets to insert."""
        from flowlets.authoring.starters import add_starters

        if self._near is None:
            return add_starters(self.project)
        for folder in _SHELVES:
            with suppress(OSError):
                shutil.copytree(self._near.root / folder, self.project.root / folder)
        return None

    def keep_in(self, root: Path, job: Job) -> Project:
        """Adds the scratch project's sources to the project in `root`, new if need be, under the same names."""
        from flowlets.authoring.sources import add_source, describe_file
        from flowlets.authoring.starters import init

        sources = [self.project.catalog.source(name) for name in self.project.catalog.names("source")]
        files = [self.project.root / str(source.value.path) for source in sources]
        for source, file in zip(sources, files, strict=True):
            describe_file(self.project, job, file, source.value)  # so that a refusal comes before anything is written
        with explaining("read", root):
            project = Project(Path(os.path.abspath(root))) if (root / SETTINGS_FILE).is_file() else init(root)
        for source, file in zip(sources, files, strict=True):
            if source_of(project, file) == source.name:
                continue
            if project.catalog.find("source", source.name):
                raise FlowletsError(f"that project has another source named {source.name!r}", "choose another folder")
            add_source(project, job, file, source.name, source.value)
        return project


def source_of(project: Project, file: Path) -> str | None:
    """Finds the source that reads just this file."""
    for name, summary in project.index.of_kind("source").items():
        with suppress(OSError):
            if summary.get("path") and file.samefile(project.root / os.path.expanduser(summary["path"])):
                return name
    return None


def what_to_open(path: Path) -> tuple[Project, Ref | None, ScratchProject | None]:
    """Returns what the app opens for a project's folder, one of its definitions, or a data file."""
    path = Path(os.path.abspath(path))
    if path.is_dir() or path.suffix == ".toml":
        from flowlets.project.project import open_project

        project = open_project(path)
        return project, _ref_at(path.relative_to(project.root).parts), None
    projects = list(filter(None, (find_project(path), find_project(Path()))))
    for project in projects:
        if name := source_of(project, path):
            return project, Ref("source", name), None
    scratch = ScratchProject(path, next(iter(projects), None))
    return scratch.project, scratch.ref, scratch


def _ref_at(parts: tuple[str, ...]) -> Ref | None:
    from flowlets.project.lookup import KINDS

    kind = next((kind for kind in KINDS if len(parts) > 1 and parts[0] == f"{kind}s"), None)
    return Ref(kind, parts[1].removesuffix(".toml")) if kind else None

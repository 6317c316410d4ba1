"""Gives a project as it was at a git revision: that revision's definitions over today's data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from flowlets.model.errors import FlowletsError, Location, NotFound
from flowlets.model.names import split_version, version_number
from flowlets.project.catalog import Catalog
from flowlets.project.documents import parse_toml
from flowlets.project.history import History, git, git_refusal, run_git
from flowlets.project.project import SETTINGS_FILE, Project

_FOLDERS = ("sources", "pipelines", "flowlets", "fragments", "libraries")
_LINK = "120000"  # git's mode for a symbolic link


def project_at(project: Project, revision: str) -> Project:
    """Lay the definitions and variables of a revision over the project. The store and the connections stay."""
    committed = committed_files(project.root, commit_of(project.root, revision), [SETTINGS_FILE, *_FOLDERS])
    if SETTINGS_FILE not in committed:
        raise NotFound(f"there is no project here at {revision}: it has no {SETTINGS_FILE}", "commit the project first")
    links = tuple(file for file, text in committed.items() if text is None)
    overlay: dict[str, str | None] = {}
    for file in {*committed, *_definition_files(project.catalog)}:
        is_linked = links and any(file == link or file.startswith(f"{link}/") for link in links)
        if not is_linked and committed.get(file) != text_if_any(project.catalog, file):
            overlay[file] = committed.get(file)
    settings = committed[SETTINGS_FILE]
    if SETTINGS_FILE not in overlay or settings is None:
        return project.with_files(overlay)
    variables = project.variables_in(parse_toml(Location(f"{SETTINGS_FILE}@{revision}", text=settings)))
    if variables != project.catalog.vars:  # any path may mean something else
        overlay |= {file: text for file, text in committed.items() if file.startswith("sources/") and text is not None}
    return project.with_files(overlay, variables)


def project_for(project: Project, reference: str) -> Project:
    """Give the project in which NAME@commit runs. For NAME and NAME@2 that is the project as it is."""
    name, version = split_version(reference)
    recorded = History(project.store_folder, name.rpartition("/")[2]).numbers() if version else []
    if version is None or version_number(version) in recorded or not _resolved(project.root, version):
        return project
    return project_at(project, version)


def commit_of(root: Path, revision: str) -> str:
    if commit := _resolved(root, revision):
        return commit
    if refusal := git_refusal(root):
        raise refusal
    if git(root, "rev-parse", "--git-dir") is None:
        raise FlowletsError(
            "the project is not in a git repository, so there is nothing to compare with", "run `git init`, and commit"
        )
    if not _resolved(root, "HEAD"):
        raise NotFound("the git repository has no commit yet", "commit the project first")
    fix = "`git log --oneline` lists commits; a shallow clone needs `git fetch origin BRANCH` first"
    raise NotFound(f"git has no revision {revision!r}", fix)


def committed_files(root: Path, commit: str, paths: Sequence[str], *, bare: bool = False) -> dict[str, str | None]:
    """Read the TOML files at or under `paths`, without a checkout. A symbolic link is None, and is not followed."""
    own = ["--git-dir=."] if bare else []
    blobs: dict[str, str] = {}
    found: dict[str, str | None] = {}
    for entry in (
        git_output(root, *own, "ls-tree", "-r", "-z", commit, "--", *paths).decode(errors="replace").split("\0")[:-1]
    ):
        facts, _, file = entry.partition("\t")
        mode, kind, blob = facts.split()
        if mode == _LINK or kind != "blob":
            found[file] = None
        elif file.endswith(".toml") and "/." not in file:
            blobs[file] = blob
    batch, at = (
        git_output(root, *own, "cat-file", "--batch", input="".join(f"{blob}\n" for blob in blobs.values()).encode()),
        0,
    )
    for file in blobs:
        start = batch.index(b"\n", at) + 1
        size = batch[at:start].split()[-1]
        if not size.isdigit():
            raise FlowletsError(
                f"git does not have the contents of {file} at {commit[:7]}", "fetch the whole repository"
            )
        at = start + int(size) + 1
        found[file] = batch[start : at - 1].decode("utf-8-sig", errors="replace")
    return found


def git_output(root: Path, *arguments: str, input: bytes = b"") -> bytes:
    done = run_git(root, *arguments, input=input)
    if not done or done.returncode:
        reason = done.stderr.decode(errors="replace").strip() if done else "it is not installed"
        raise FlowletsError(f"git failed: {reason}")
    return done.stdout


def _resolved(root: Path, revision: str) -> str:
    if "\0" in revision:
        return ""
    return (git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}") or "").strip()


def _definition_files(catalog: Catalog) -> Iterator[str]:
    for kind in ("source", "pipeline"):
        yield from (file for files in catalog.files(kind).values() for file in files)
    folders = [folder for folder in _FOLDERS if folder not in ("sources", "pipelines")]
    for folder in folders:
        paths = [f"{folder}/{entry}" for entry in catalog.entries(folder)]
        yield from (path for path in paths if path.endswith(".toml"))
        folders += [path for path in paths if not path.endswith(".toml") and path.count("/") < 4]


def text_if_any(catalog: Catalog, file: str) -> str | None:
    """Read a file. One that is missing is None, and one that cannot be read is empty."""
    with suppress(FlowletsError):
        return catalog.open(file).text if catalog.exists(file) else None
    return ""

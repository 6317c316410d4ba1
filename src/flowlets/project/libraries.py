"""Copies the flowlets and fragments of other projects into this one, to be committed with it.

Only version files and their tags are read, as data: there is no checkout, and no link is followed.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import tomli_w
import tomlkit

from flowlets.disk import write_files
from flowlets.model import limits
from flowlets.model.base import Secret
from flowlets.model.connection import passwords_in
from flowlets.model.errors import FlowletsError, Location, NotFound, error_context, suggest
from flowlets.model.job import Job
from flowlets.model.names import to_id
from flowlets.model.settings import Library, Settings
from flowlets.project.bundled import starter_ids
from flowlets.project.catalog import Catalog
from flowlets.project.documents import inline, parse_toml, read_text
from flowlets.project.history import git
from flowlets.project.project import SETTINGS_FILE, Project
from flowlets.project.revisions import committed_files, git_output
from flowlets.project.version_store import LIBRARIES, lock_file, version_at
from flowlets.project.versions import load_version

_FOLDERS = ("flowlets", "fragments")
_SHARED = re.compile(r"(?:flowlets|fragments)/(?P<id>[^/]+)/(?:meta|(?P<version>v[1-9][0-9]{0,5}))\.toml")
_HEADER = "# Written by `flowlets library update`. Commit this folder, and do not edit it.\n"
_USER = re.compile(r"(?<=://)[^/@\s]+@")


class LibraryState(NamedTuple):
    name: str
    source: str
    commit: str | None
    versions: int
    new: list[str]  # the versions that this update brought, as LIBRARY/NAME@2, starters aside


def libraries(project: Project) -> list[LibraryState]:
    """List the libraries as they were last fetched."""
    found = []
    for name, library in project.settings.libraries.items():
        commit, seals = _locked(project, name)
        found.append(LibraryState(name, _shown(library), commit, len(seals), []))
    return found


def add(project: Project, job: Job, name: str, location: str, ref: str | None = None) -> LibraryState:
    """Fetch a library from a folder or a git URL, and if that goes well name it in flowlets.toml."""
    if passwords_in(location) or re.match(r"https?://[^/]*@", location):
        fix = f'name it under [libraries] there, as {name} = {{ git = {{ secret = "NAME" }} }}'
        raise FlowletsError(f"{SETTINGS_FILE} is shared, so a password or token does not belong in it", fix)
    is_folder = ref is None and os.path.isfile(os.path.join(location, SETTINGS_FILE))
    place = os.path.relpath(location, project.root) if os.path.isdir(location) else location
    entry = {"path": place} if is_folder else {"git": place, **({"ref": ref} if ref else {})}
    with project.lock():
        file = project.catalog.open(SETTINGS_FILE)
        old = parse_toml(file)
        if name in old.get("libraries", {}):
            raise FlowletsError(f"there is a library {name!r} already", f"run `flowlets library update {name}`")
        known = Settings.parse({"format": limits.FORMAT, "libraries": {name: entry}}).libraries
        trial = copy(project)
        trial.settings = project.settings.but(libraries={**project.settings.libraries, **known})
        (state,) = update(trial, job, [name])

        document = tomlkit.parse(file.text)
        document.setdefault("libraries", tomlkit.table())[name] = tomlkit.value(inline(entry))
        write_files({project.root / SETTINGS_FILE: document.as_string()})
    project.settings = trial.settings
    return state


def update(project: Project, job: Job, names: Sequence[str] = ()) -> list[LibraryState]:
    """Fetch the named libraries, by default all. If one is refused, nothing changes. No pipeline ever does."""
    declared = project.settings.libraries
    if not declared:
        raise NotFound("the project has no libraries", "add one: flowlets library add NAME URL")
    for name in (name for name in names if name not in declared):
        raise NotFound(f"there is no library {name!r}", suggest(name, declared))
    fetched = {}
    for name in names or declared:
        job.raise_if_cancelled()
        with job.doing(f"fetching {name}"), error_context(project.settings_file.at("libraries", name)):
            fetched[name] = _fetched(project.root, declared[name])
    states: list[LibraryState] = []
    texts: dict[Path, str] = {}
    with project.lock():
        for name, (commit, files) in fetched.items():
            seals, new = _checked(project, job, name, files)
            texts |= {project.root / LIBRARIES / name / file: text for file, text in files.items()}
            source = _shown(declared[name])
            lock = {"source": source, **({"commit": commit} if commit else {}), "seals": dict(sorted(seals.items()))}
            texts[project.root / lock_file(name)] = _HEADER + tomli_w.dumps(lock)
            states.append(LibraryState(name, source, commit, len(seals), new))
        job.raise_if_cancelled()
        write_files(
            {path: text for path, text in texts.items() if not path.is_file() or path.read_bytes() != text.encode()}
        )
    return states


def _checked(project: Project, job: Job, name: str, files: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Hold the fetched versions against those recorded. Returns the seals of both, and the versions that are new."""
    _, seals = _locked(project, name)
    fetched = Catalog(
        project.root, {f"{LIBRARIES}/{name}/{file}": text for file, text in files.items()} | {lock_file(name): None}
    )
    new = []
    for file in sorted(files, key=lambda file: (file.rpartition("/")[0], len(file), file)):
        if file.endswith("/meta.toml"):
            version_at(fetched, f"{LIBRARIES}/{name}/{file.removesuffix('meta.toml')}v1.toml")[0].meta()
            continue
        version_store, number = version_at(fetched, f"{LIBRARIES}/{name}/{file}")
        version, reference = load_version(version_store, number), f"{version_store.id}@{number}"
        if (
            not version.intact
            or version.id != version_store.id
            or seals.get(file, version.stamp.seal) != version.stamp.seal
        ):
            raise FlowletsError(
                f"{reference} was changed in the library, and a saved version never changes; nothing was updated",
                f"in the library, restore {file} and save the change as a new version, or set `ref` to an older commit",
            )
        is_starter = number == 1 and file.startswith("flowlets/") and file.split("/")[1] in starter_ids()
        if file not in seals and not is_starter:  # every project has those
            new.append(reference)
        seals[file] = version.stamp.seal
    if gone := seals.keys() - files.keys():
        job.notice(
            f"the library {name} no longer has {min(gone)}{' and others' * (len(gone) > 1)}; the copy here stays"
        )
    return seals, new


def _locked(project: Project, name: str) -> tuple[str | None, dict[str, str]]:
    if not project.catalog.exists(lock_file(name)):
        return None, {}
    place = project.catalog.open(lock_file(name))
    lock = parse_toml(place)
    if not isinstance(seals := lock.get("seals", {}), dict):
        raise FlowletsError("seals must be a table", f"put the file back: git restore {place.file}", place)
    return lock.get("commit"), dict(seals)


def _fetched(root: Path, library: Library) -> tuple[str | None, dict[str, str]]:
    """Read a library's commit, if it has one, and the files that it shares."""
    commit, files = _from_git(root, library) if library.git else _from_folder(root, str(library.path))
    settings = files.get(SETTINGS_FILE)
    if settings is None:
        fix = "if the project is in a folder of the repository, name that with `path`" if library.git else None
        raise NotFound(f"{_shown(library)} is not a project: it has no {SETTINGS_FILE}", fix)
    format = parse_toml(Location(f"{_shown(library)}/{SETTINGS_FILE}", text=settings)).get("format")
    if isinstance(format, int) and format > limits.FORMAT:
        raise FlowletsError(f"the library has format {format}, which this release cannot read", "upgrade flowlets")
    shared = {}
    for file, text in files.items():
        if text is None and (file.count("/") < 2 or _SHARED.fullmatch(file)):
            raise FlowletsError(
                f"{file} in the library is a link, which is not followed",
                "in the library, replace the link with the file",
            )
        found = _SHARED.fullmatch(file)
        if found and text is not None and to_id(found["id"]) == found["id"]:
            shared[file] = text
    return commit, shared


def _from_git(root: Path, library: Library) -> tuple[str | None, dict[str, str | None]]:
    url = library.git.reveal() if isinstance(library.git, Secret) else str(library.git)
    folder = f"{library.path.strip('/')}/" if library.path and library.path.strip("/.") else ""
    with TemporaryDirectory(prefix="flowlets-") as bare:
        git_output(root, "init", "--quiet", "--bare", "--template=", bare)
        # `ext::` would run a command. The empty answer to a password prompt keeps git from waiting at the terminal.
        safe = ("-c", "protocol.ext.allow=never", "-c", "core.askPass=true", f"--git-dir={bare}")
        try:
            git_output(
                root,
                *safe,
                "fetch",
                "--quiet",
                "--depth=1",
                "--no-tags",
                "--no-recurse-submodules",
                "--",
                url,
                library.ref or "HEAD",
            )
        except FlowletsError as error:
            reason = _USER.sub("", error.cause.removeprefix("git failed: ").splitlines()[0].removeprefix("fatal: "))
            raise FlowletsError(
                f"cannot fetch {_shown(library)}: {reason}", "check the URL, the ref, and your access"
            ) from None
        commit = git_output(root, f"--git-dir={bare}", "rev-parse", "FETCH_HEAD^{commit}").decode().strip()
        files = committed_files(Path(bare), commit, [folder + name for name in (SETTINGS_FILE, *_FOLDERS)], bare=True)
    return commit, {file.removeprefix(folder): text for file, text in files.items()}


def _from_folder(root: Path, path: str) -> tuple[str | None, dict[str, str | None]]:
    top = root / os.path.expanduser(path)
    files: dict[str, str | None] = {}
    waiting = [SETTINGS_FILE, *_FOLDERS]
    for file in waiting:
        if (top / file).is_symlink():
            files[file] = None
        elif (top / file).is_dir() and file.count("/") < 2:
            waiting += [f"{file}/{entry}" for entry in Catalog(top).entries(file)]
        elif (top / file).is_file() and (file == SETTINGS_FILE or _SHARED.fullmatch(file)):
            files[file] = read_text(top / file, f"{path}/{file}")
    has_history = files and (top / ".git").exists()
    return (git(top, "rev-parse", "--verify", "--quiet", "HEAD") or "").strip() or None if has_history else None, files


def _shown(library: Library) -> str:
    """Say where a library is, without a password."""
    url = f"${library.git.secret}" if isinstance(library.git, Secret) else _USER.sub("", library.git or "")
    return " ".join(filter(None, [url, library.path]))

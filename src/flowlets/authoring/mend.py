"""Mends a flowlet or fragment after two git branches both saved the same number. Nobody's version is lost."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from flowlets.model.errors import FlowletsError
from flowlets.model.pipeline import Step
from flowlets.project.catalog import Catalog
from flowlets.project.history import git
from flowlets.project.listing import Use, unreadable_users, uses
from flowlets.project.pipelines import changed, save_texts
from flowlets.project.project import Project
from flowlets.project.version_store import Meta, Shelf, meta_text, require_shelf
from flowlets.project.versions import Version, content_of, load_version

_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*\n?", re.DOTALL | re.MULTILINE
)
_MERGED = ("HEAD", "MERGE_HEAD")
_ANYWHERE = ("--all", "--reflog")


class Renumbered(NamedTuple):
    version: Version  # under the number that it had
    number: int


@dataclass
class Mending:
    shelf: Shelf
    files: dict[str, str] = field(default_factory=dict)  # what to write, but for pipelines
    renumbered: list[Renumbered] = field(default_factory=list)
    repointed: dict[Use, int] = field(default_factory=dict)
    lost: list[Use] = field(default_factory=list)  # no version with their digest was found
    unsure: list[Use] = field(default_factory=list)  # they record no digest, so either version may be meant
    unreadable: list[str] = field(default_factory=list)


def mend(project: Project, name: str) -> Mending:
    """One version keeps the number, and the other gets the next free one, with its steps and its tags."""
    with project.lock():
        mending = _planned(project, require_shelf(project.catalog, name))
        texts = {}
        for pipeline in dict.fromkeys(use.pipeline for use in mending.repointed):
            numbers = {use.step: number for use, number in mending.repointed.items() if use.pipeline == pipeline}
            before = project.catalog.pipeline(pipeline)
            after = before.value.but(steps=[_on(step, numbers.get(step.name)) for step in before.value.steps])
            texts[pipeline] = (before.place.text, changed(before, after).place.text)
        beside = {project.root / file: text for file, text in mending.files.items()}
        save_texts(project, texts, f"mend {mending.shelf.id}", beside)
    return mending


def _planned(project: Project, shelf: Shelf) -> Mending:
    mending, users = Mending(shelf), uses(project, shelf.id)
    kept, rivals = _standing(shelf, mending.files)
    needed = {(use.version, use.digest) for use in users}
    rivals += _in_git(shelf, _MERGED, kept)
    rivals += [each for each in _in_git(shelf, _ANYWHERE, kept) if (each.number, each.stamp.digest) in needed]
    meta = _united_meta(shelf)
    contents = {content_of(version.definition) for version in kept.values()}
    for rival in sorted(rivals, key=lambda version: (version.number, version.stamp.saved_at)):
        if (content := content_of(rival.definition)) not in contents:
            contents.add(content)
            number = max(meta.highest, *kept) + 1
            kept[number], mending.files[shelf.file(number)] = rival, rival.place.text
            mending.renumbered.append(Renumbered(rival, number))
    tags = {tag: _tagged(shelf, tag, number, mending.renumbered) for tag, number in meta.tags.items()}
    if mending.files or _sides(shelf, shelf.meta_file)[1:]:
        mending.files[shelf.meta_file] = meta_text(meta._replace(highest=max(meta.highest, *kept), tags=tags))
    for use in users:
        _place(use, kept, mending)
    mending.unreadable = list(unreadable_users(project, shelf.id))
    return mending


def _place(use: Use, kept: Mapping[int, Version], mending: Mending) -> None:
    if use.digest is None:
        mending.unsure += [use] * any(each.version.number == use.version for each in mending.renumbered)
    elif use.version in kept and kept[use.version].stamp.digest != use.digest:
        if fitting := [number for number, version in kept.items() if version.stamp.digest == use.digest]:
            mending.repointed[use] = min(fitting, key=lambda number: (kept[number].number != use.version, number))
        else:
            mending.lost.append(use)


def _standing(shelf: Shelf, files: dict[str, str]) -> tuple[dict[int, Version], list[Version]]:
    """The version under each number, and the other sides of the files that are in conflict."""
    kept, rivals = {}, []
    for number in shelf.numbers():
        ours, *theirs = (_version(shelf, number, text) for text in _sides(shelf, shelf.file(number)))
        kept[number] = ours
        rivals += [version.require_intact() for version in theirs]
        if theirs:
            files[shelf.file(number)] = ours.place.text
    for blend in [version for version in kept.values() if not version.intact]:
        kept[blend.number] = _original_of(shelf, blend, kept)
        files[shelf.file(blend.number)] = kept[blend.number].place.text
    return kept, rivals


def _original_of(shelf: Shelf, blend: Version, kept: Mapping[int, Version]) -> Version:
    """A conflict that was resolved by hand is neither side's version. It is someone's work too, so it must be saved."""
    if all(content_of(each.definition) != content_of(blend.definition) for each in kept.values() if each.intact):
        cause = f"{blend.title} was edited, or merged by hand, and a saved version never changes"
        raise FlowletsError(cause, f"keep it with `flowlets save {blend.place.file}`, then mend again", blend.place)
    return next(_in_git(shelf, _MERGED, {blend.number: blend}), blend).require_intact()


def _sides(shelf: Shelf, file: str) -> list[str]:
    """The file's text; if git left a conflict in it, ours and theirs."""
    text = shelf.catalog.open(file).text if shelf.catalog.exists(file) else ""
    return [_CONFLICT.sub(rf"\g<{side}>", text) for side in ("ours", "theirs")] if _CONFLICT.search(text) else [text]


def _in_git(shelf: Shelf, revisions: Sequence[str], kept: Mapping[int, Version]) -> Iterator[Version]:
    """Every version that has stood under one of the numbers that there are now."""
    options = ("--full-history", "-m", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=")
    log = git(shelf.catalog.root, "log", "--ignore-missing", *options, *revisions, "--", shelf.folder) or ""
    for blob, number in dict.fromkeys(re.findall(r'(\w+) [AM]\t.*/v([0-9]+)\.toml"?$', log, re.MULTILINE)):
        if int(number) in kept and not _is_blob(blob, kept[int(number)].place.text):
            with suppress(FlowletsError):
                text = git(shelf.catalog.root, "cat-file", "blob", blob) or ""
                yield _version(shelf, int(number), text).require_intact()


def _is_blob(blob: str, text: str) -> bool:
    """Saves asking git for each of a thousand versions that never changed."""
    content = text.encode()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest() == blob


def _united_meta(shelf: Shelf) -> Meta:
    """Where both sides moved one tag, ours stands."""
    ours, *others = (_with_file(shelf, shelf.meta_file, text).meta() for text in _sides(shelf, shelf.meta_file))
    theirs = others[0] if others else ours
    return Meta(max(ours.highest, theirs.highest), ours.archived or theirs.archived, theirs.tags | ours.tags)


def _tagged(shelf: Shelf, tag: str, number: int, renumbered: Sequence[Renumbered]) -> int:
    """A tag follows the version that stood under its number in the commit that set it."""
    moved = [each for each in renumbered if each.version.number == number]
    root, options = shelf.catalog.root, ("--ignore-missing", "--full-history", "--no-merges", "--reverse")
    for commit in (git(root, "rev-list", *options, *_MERGED, "--", shelf.meta_file) or "").split() if moved else ():
        meta, text = (git(root, "show", f"{commit}:./{file}") or "" for file in (shelf.meta_file, shelf.file(number)))
        with suppress(FlowletsError):
            if _with_file(shelf, shelf.meta_file, meta).meta().tags.get(tag) == number:
                seal = _version(shelf, number, text).stamp.seal
                return next((each.number for each in moved if each.version.stamp.seal == seal), number)
    return number


def _version(shelf: Shelf, number: int, text: str) -> Version:
    return load_version(_with_file(shelf, shelf.file(number), text), number)


def _with_file(shelf: Shelf, file: str, text: str) -> Shelf:
    return Shelf(Catalog(shelf.catalog.root, {file: text}), shelf.kind, shelf.id)


def _on(step: Step, number: int | None) -> Step:
    if number is None:
        return step
    flowlet, fragment = (use and use.but(version=number) for use in (step.flowlet, step.fragment))
    return step.but(flowlet=flowlet, fragment=fragment)

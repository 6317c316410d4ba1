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
from flowlets.project.version_store import Meta, VersionStore, meta_text, require_version_store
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
    version_store: VersionStore
    files: dict[str, str] = field(default_factory=dict)  # what to write, but for pipelines
    renumbered: list[Renumbered] = field(default_factory=list)
    repointed: dict[Use, int] = field(default_factory=dict)
    lost: list[Use] = field(default_factory=list)  # no version with their digest was found
    unsure: list[Use] = field(default_factory=list)  # they record no digest, so either version may be meant
    unreadable: list[str] = field(default_factory=list)


def mend(project: Project, name: str) -> Mending:
    """Separates versions with one number.

    One version keeps the number, and the other gets the next free one, with its steps and its tags.
    """
    with project.lock():
        mending = _planned(project, require_version_store(project.catalog, name).require_own())
        texts = {}
        for pipeline in dict.fromkeys(use.pipeline for use in mending.repointed):
            numbers = {use.step: number for use, number in mending.repointed.items() if use.pipeline == pipeline}
            before = project.catalog.pipeline(pipeline)
            after = before.value.but(steps=[_on(step, numbers.get(step.name)) for step in before.value.steps])
            texts[pipeline] = (before.place.text, changed(before, after).place.text)
        beside = {project.root / file: text for file, text in mending.files.items()}
        save_texts(project, texts, f"mend {mending.version_store.id}", beside)
    return mending


def _planned(project: Project, version_store: VersionStore) -> Mending:
    mending, users = Mending(version_store), uses(project, version_store.id)
    kept, rivals = _versions_by_number(version_store, mending.files)
    needed = {(use.version, use.digest) for use in users}
    rivals += _in_git(version_store, _MERGED, kept)
    rivals += [
        version
        for version in _in_git(version_store, _ANYWHERE, kept)
        if (version.number, version.stamp.digest) in needed
    ]
    meta = _merged_meta(version_store)
    contents = {content_of(version.definition) for version in kept.values()}
    for rival in sorted(rivals, key=lambda version: (version.number, version.stamp.saved_at)):
        if (content := content_of(rival.definition)) not in contents:
            contents.add(content)
            number = max(meta.highest, *kept) + 1
            kept[number], mending.files[version_store.file(number)] = rival, rival.place.text
            mending.renumbered.append(Renumbered(rival, number))
    tags = {tag: _tagged(version_store, tag, number, mending.renumbered) for tag, number in meta.tags.items()}
    if mending.files or _sides(version_store, version_store.meta_file)[1:]:
        mending.files[version_store.meta_file] = meta_text(meta._replace(highest=max(meta.highest, *kept), tags=tags))
    for use in users:
        _place(use, kept, mending)
    mending.unreadable = list(unreadable_users(project, version_store.id))
    return mending


def _place(use: Use, kept: Mapping[int, Version], mending: Mending) -> None:
    if use.digest is None:
        mending.unsure += [use] * any(renumbered.version.number == use.version for renumbered in mending.renumbered)
    elif use.version in kept and kept[use.version].stamp.digest != use.digest:
        if fitting := [number for number, version in kept.items() if version.stamp.digest == use.digest]:
            mending.repointed[use] = min(fitting, key=lambda number: (kept[number].number != use.version, number))
        else:
            mending.lost.append(use)


def _versions_by_number(version_store: VersionStore, files: dict[str, str]) -> tuple[dict[int, Version], list[Version]]:
    """Returns the version under each number, and the other sides of the files that are in conflict."""
    kept, rivals = {}, []
    for number in version_store.numbers():
        ours, *theirs = (
            _version(version_store, number, text) for text in _sides(version_store, version_store.file(number))
        )
        kept[number] = ours
        rivals += [version.require_intact() for version in theirs]
        if theirs:
            files[version_store.file(number)] = ours.place.text
    for blend in [version for version in kept.values() if not version.intact]:
        kept[blend.number] = _original_of(version_store, blend, kept)
        files[version_store.file(blend.number)] = kept[blend.number].place.text
    return kept, rivals


def _original_of(version_store: VersionStore, blend: Version, kept: Mapping[int, Version]) -> Version:
    """Finds the version behind a conflict that was resolved by hand. The result is someone's work, and is saved too."""
    if all(
        content_of(version.definition) != content_of(blend.definition) for version in kept.values() if version.intact
    ):
        cause = f"{blend.title} was edited, or merged by hand, and a saved version never changes"
        raise FlowletsError(
            cause, f"keep it with `flowlets save {blend.place.file}`, then run `flowlets mend` again", blend.place
        )
    return next(_in_git(version_store, _MERGED, {blend.number: blend}), blend).require_intact()


def _sides(version_store: VersionStore, file: str) -> list[str]:
    """Returns the file's text; if git left a conflict in it, ours and theirs."""
    text = version_store.catalog.open(file).text if version_store.catalog.exists(file) else ""
    return [_CONFLICT.sub(rf"\g<{side}>", text) for side in ("ours", "theirs")] if _CONFLICT.search(text) else [text]


def _in_git(version_store: VersionStore, revisions: Sequence[str], kept: Mapping[int, Version]) -> Iterator[Version]:
    """Yields every version that has stood under one of the numbers that there are now."""
    options = ("--full-history", "-m", "--raw", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=")
    log = (
        git(version_store.catalog.root, "log", "--ignore-missing", *options, *revisions, "--", version_store.folder)
        or ""
    )
    for blob, number in dict.fromkeys(re.findall(r'(\w+) [AM]\t.*/v([0-9]+)\.toml"?$', log, re.MULTILINE)):
        if int(number) in kept and not _is_blob(blob, kept[int(number)].place.text):
            with suppress(FlowletsError):
                text = git(version_store.catalog.root, "cat-file", "blob", blob) or ""
                yield _version(version_store, int(number), text).require_intact()


def _is_blob(blob: str, text: str) -> bool:
    """Tells whether `text` is that git blob. It saves asking git for each of a thousand versions."""
    content = text.encode()
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest() == blob


def _merged_meta(version_store: VersionStore) -> Meta:
    """Merges both sides' tags. Where both sides moved one tag, ours stands."""
    ours, *others = (
        _with_file(version_store, version_store.meta_file, text).meta()
        for text in _sides(version_store, version_store.meta_file)
    )
    theirs = others[0] if others else ours
    return Meta(max(ours.highest, theirs.highest), ours.archived or theirs.archived, theirs.tags | ours.tags)


def _tagged(version_store: VersionStore, tag: str, number: int, renumbered: Sequence[Renumbered]) -> int:
    """Returns a tag's new number. A tag follows the version that stood under its number in the commit that set it."""
    moved = [entry for entry in renumbered if entry.version.number == number]
    root, options = version_store.catalog.root, ("--ignore-missing", "--full-history", "--no-merges", "--reverse")
    for commit in (
        (git(root, "rev-list", *options, *_MERGED, "--", version_store.meta_file) or "").split() if moved else ()
    ):
        meta, text = (
            git(root, "show", f"{commit}:./{file}") or ""
            for file in (version_store.meta_file, version_store.file(number))
        )
        with suppress(FlowletsError):
            if _with_file(version_store, version_store.meta_file, meta).meta().tags.get(tag) == number:
                seal = _version(version_store, number, text).stamp.seal
                return next(
                    (renumbered.number for renumbered in moved if renumbered.version.stamp.seal == seal), number
                )
    return number


def _version(version_store: VersionStore, number: int, text: str) -> Version:
    return load_version(_with_file(version_store, version_store.file(number), text), number)


def _with_file(version_store: VersionStore, file: str, text: str) -> VersionStore:
    return VersionStore(Catalog(version_store.catalog.root, {file: text}), version_store.kind, version_store.id)


def _on(step: Step, number: int | None) -> Step:
    if number is None:
        return step
    flowlet, fragment = (use and use.but(version=number) for use in (step.flowlet, step.fragment))
    return step.but(flowlet=flowlet, fragment=fragment)

"""Reads a dbt project: its models, seeds, macros and packages, and what its YAML says of each."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from flowlets.disk import explaining
from flowlets.importers.yaml_files import YamlPart, load_yaml
from flowlets.model.errors import FlowletsError, Location
from flowlets.model.placeholders import SQL_PARTS
from flowlets.project.documents import read_text

PROJECT_FILE = "dbt_project.yml"

# Each kind of file, with the keys of dbt_project.yml that list its folders, and the folder that it has by default.
_FOLDERS = {
    "model": (("model-paths", "source-paths"), "models"),
    "seed": (("seed-paths", "data-paths"), "seeds"),
    "macro": (("macro-paths",), "macros"),
    "test": (("test-paths",), "tests"),
    "snapshot": (("snapshot-paths",), "snapshots"),
    "analysis": (("analysis-paths",), "analyses"),
}
_YAML = (".yml", ".yaml")
_DBT_CALL = re.compile(r"\{[{%][^{}]*?\b(ref|source|config|var|is_incremental)\s*\(|\{%-?\s*(macro|test)\s")
_DBT_KEYS = re.compile(r"^(models|sources|seeds|snapshots|macros|exposures|unit_tests|profile)\s*:", re.MULTILINE)
_NAMED = re.compile(r"""(?:\bref\((?:[^(),]*,)?|-\s*name:)\s*['"]?([\w-]+)""")
_TABLE_CONFIGS = ("column_types", "meta", "docs", "grants", "persist_docs", "contract", "quoting", "labels")


class DbtFiles(NamedTuple):
    """What a push has of a dbt project: paths in its folder, or else files with no project round them."""

    root: Path | None
    chosen: Sequence[Path] = ()
    loose: Sequence[Location] = ()


def dbt_root_of(path: Path) -> Path | None:
    """Finds the dbt project that `path` is, or in whose folders of models, seeds or tests it lies."""
    if (path / PROJECT_FILE).is_file():
        return path
    for folder in path.parents if path.is_absolute() else _ancestors(path):
        if (folder / PROJECT_FILE).is_file():
            own = [os.path.abspath(inner) for kind in _FOLDERS for inner in DbtPackage.at(folder).folders(kind)]
            return folder if any(Path(os.path.abspath(path)).is_relative_to(inner) for inner in own) else None
    return None


def _ancestors(path: Path) -> list[Path]:
    return [Path(os.path.relpath(folder)) for folder in Path(os.path.abspath(path)).parents]


def dbt_files_among(files: Sequence[Location]) -> tuple[DbtFiles | None, list[Location]]:
    """Parts the files of dbt from the others. A query is a model if it has dbt's tags, or if one of those names it."""
    tagged = [file for file in files if _is_of_dbt(file)]
    named = {found[1].lower() for file in tagged for found in _NAMED.finditer(file.text)}
    own = [file for file in files if file in tagged or (_suffix(file) == ".sql" and _stem(file).lower() in named)]
    return DbtFiles(None, loose=own) if own else None, [file for file in files if file not in own]


def _is_of_dbt(file: Location) -> bool:
    if _suffix(file) in _YAML:
        is_airfold = re.search(r"^(cols|nodes)\s*:", file.text, re.MULTILINE)
        return not is_airfold and (
            PurePosixPath(str(file.file)).name == PROJECT_FILE or bool(_DBT_KEYS.search(file.text))
        )
    if _suffix(file) != ".sql" or not _DBT_CALL.search(file.text):
        return False
    texts = (file.text, re.sub(r"\{#.*?#\}", "", file.text, flags=re.DOTALL))  # a Jinja comment may hold a lone quote
    return any(_DBT_CALL.search(SQL_PARTS.sub(_unless_quoted, text)) for text in texts)


def _unless_quoted(part: re.Match[str]) -> str:
    return " " if part.lastgroup in ("comment", "text", "dollar") else part[0]


def _suffix(file: Location) -> str:
    return PurePosixPath(str(file.file)).suffix.lower()


def _stem(file: Location) -> str:
    return PurePosixPath(str(file.file)).stem


@dataclass(eq=False)
class DbtFile:
    """A model, a seed, a test, or a file of macros or properties."""

    kind: str
    package: DbtPackage
    path: Path
    folders: tuple[str, ...] = ()  # between its kind's folder and itself
    given_text: str | None = None

    @property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def place(self) -> Location:
        if self.given_text is not None or self.path.suffix.lower() == ".csv":
            return Location(str(self.path), text=self.given_text or "")
        return Location(str(self.path), text=read_text(self.path, str(self.path)).replace("\r\n", "\n"))


@dataclass(eq=False)
class DbtPackage:
    """The project itself, or a package that it has installed."""

    root: Path | None
    settings: YamlPart
    files: list[DbtFile] = field(default_factory=list)

    @classmethod
    def at(cls, root: Path) -> DbtPackage:
        file = root / PROJECT_FILE
        return cls(root, first_document(Location(str(file), text=read_text(file, str(file)))))

    @classmethod
    def of_files(cls, files: Sequence[Location]) -> DbtPackage:
        settings = next((file for file in files if PurePosixPath(str(file.file)).name == PROJECT_FILE), Location())
        package = cls(None, first_document(settings))
        for file in (file for file in files if file is not settings):
            path = Path(str(file.file))
            folders = path.parts[path.parts.index("models") + 1 : -1] if "models" in path.parts[:-1] else ()
            kind = "macro" if re.search(r"\{%-?\s*(macro|test)\s", file.text) else "model"
            package.files.append(DbtFile(kind, package, path, folders, file.text.replace("\r\n", "\n")))
        return package

    @property
    def name(self) -> str:
        return str(self.settings.at("name").value or "")

    def folders(self, kind: str) -> list[Path]:
        keys, usual = _FOLDERS[kind]
        listed = next((part for key in keys if (part := self.settings.at(key)).value is not None), None)
        return [
            self.root / str(item)
            for item in ([part.value for part in listed.items()] if listed else [usual])
            if self.root
        ]

    def find_files(self) -> DbtPackage:
        for kind in _FOLDERS:
            for folder in self.folders(kind):
                for path in sorted(folder.rglob("*")):
                    *folders, _ = inside = path.relative_to(folder).parts
                    if not any(part.startswith(".") for part in inside) and path.is_file():
                        is_generic = kind == "test" and folders[:1] == ["generic"]
                        self.files.append(DbtFile("macro" if is_generic else kind, self, path, tuple(folders)))
        return self

    def of_kind(self, kind: str, *suffixes: str) -> list[DbtFile]:
        return [file for file in self.files if kind in ("", file.kind) and file.path.suffix.lower() in suffixes]

    def property_files(self) -> list[DbtFile]:
        return list({file.path: file for file in self.of_kind("", *_YAML)}.values())

    def installed(self) -> Iterator[DbtPackage]:
        """Yields the packages that `dbt deps` has put in the project."""
        if self.root:
            folder = self.root / str(self.settings.at("packages-install-path").value or "dbt_packages")
            for file in sorted(folder.glob(f"*/{PROJECT_FILE}")):
                yield DbtPackage.at(file.parent).find_files()

    def configs(self, section: str, path: Sequence[str]) -> dict[str, Any]:
        """Returns what a section of dbt_project.yml, such as `models`, sets along a path of folders."""
        level, found = self.settings.at(section).table(), dict[str, Any]()
        for step in (*path, None):
            for key, value in level.items():
                if str(key).startswith("+") or key in _TABLE_CONFIGS or not isinstance(value, dict | None):
                    name = str(key).removeprefix("+").replace("-", "_")
                    found[name] = {**found.get(name, {}), **value} if name == "column_types" and value else value
            level = inner if isinstance(inner := level.get(step), dict) else {}
        return found

    @cached_property
    def profile(self) -> YamlPart:
        """The project's entry in a profiles.yml in its folder. The one in the home folder is never read."""
        file = self.root and self.root / "profiles.yml"
        text = read_text(file, str(file)) if file and file.is_file() else ""
        return first_document(Location(str(file), text=text)).at(str(self.settings.at("profile").value))

    @cached_property
    def manifest(self) -> dict[str, Any]:
        """What `dbt compile` left in target/manifest.json, if anything."""
        if not self.root:
            return {}
        file = self.root / str(self.settings.at("target-path").value or "target") / "manifest.json"
        if not file.is_file():
            return {}
        try:
            with explaining("read", file):
                found = json.loads(file.read_bytes())
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise FlowletsError("this is not dbt's manifest", "run `dbt compile`, or delete it", Location(str(file)))
        return found

    def in_manifest(self, section: str) -> list[dict[str, Any]]:
        entries = self.manifest.get(section)
        items = entries.items() if isinstance(entries, dict) else ()
        return [{"unique_id": key, **entry} for key, entry in items if isinstance(entry, dict)]


def first_document(file: Location) -> YamlPart:
    return next(iter(load_yaml(file)), YamlPart(None, file, {}))


def parse_vars(text: str) -> dict[str, object]:
    """Reads the values of vars, as dbt's --vars takes them."""
    return first_document(Location("--vars", text=text)).table()

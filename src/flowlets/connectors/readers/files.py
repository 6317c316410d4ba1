"""Finds the files that a source means, and the format of each."""

from __future__ import annotations

import glob
import os
import re
import sys
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from flowlets.disk import explaining
from flowlets.engines.duckdb.paths import GLOB
from flowlets.model.errors import FlowletsError, Location

if TYPE_CHECKING:
    from flowlets.model.source import Source

EXTENSIONS = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "ndjson": "ndjson",
    "jsonl": "ndjson",
    "parquet": "parquet",
    "pq": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "xlsb": "xlsx",
    "xls": "xlsx",
    "ods": "xlsx",
    "zip": "zip",
}
_FOREIGN = {
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"SQLite format 3\0": "an SQLite database",
    b"ARROW1\0": "an Arrow file",
    b"Obj\x01": "an Avro file",
    b"%PDF-": "a PDF document",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}  # the last is pzstd's
_NOT_DATA = re.compile(r"~\$|_(SUCCESS|temporary|(common_)?metadata)$|_(started|committed)_|.*(\.crc|_\$folder\$)$")
_NOT_IN_A_FOLDER = re.compile(r"_[^=]*$|(?i:readme|licen[cs]e)\b|.*\.md$")
_ONE_FORM = sys.platform == "darwin"  # its file systems take both Unicode forms of a name for one file
_PARTITION = re.compile("([^=]+)=(.*)", re.DOTALL)
_CONTROL = re.compile(r"[\x04-\x08\x0e-\x19]")  # the others separate cells, end files or colour logs
_OTHER_FORMAT = "save it as CSV, JSON, Parquet or xlsx; a source that reads a database names its table"
_SPOOLED = ".flowlets-input-"
_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*(\{|\]\s*$))')


class DataFile(NamedTuple):
    path: Path
    name: str  # as users know it
    format: str
    compression: str | None  # gzip or zstd
    sheet: str | None = None  # where each sheet of a workbook counts as a file
    partitions: tuple[tuple[str, str | None], ...] = ()  # the key=value folders that the source's path walks through

    @property
    def title(self) -> str:
        return f"{self.name}[{self.sheet}]" if self.sheet else self.name

    def at(self, line: int | None = None) -> Location:
        return Location(self.title, line=line)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        import gzip

        unpack: Callable[..., Any] = gzip.open if self.compression else nullcontext
        damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
        if self.compression == "zstd":
            import pyzstd

            unpack, damage = pyzstd.ZstdFile, (EOFError, pyzstd.ZstdError)
        with explaining("read", self.name), open(self.path, "rb") as file, unpack(file) as stream:
            try:
                yield stream
            except damage:
                cause = f"the {self.compression} data is cut short or damaged"
                raise FlowletsError(cause, "fetch it again", self.at()) from None


def source_files(source: Source, root: Path) -> list[Path]:
    """List the source's files, in name order. An existing file or folder whose name looks like a glob is no glob."""
    if source.path is None or "\0" in source.path:
        return []
    pattern = os.path.expanduser(source.path)
    forms = list(dict.fromkeys([pattern, *(unicodedata.normalize(form, pattern) for form in ("NFC", "NFD"))]))
    if file := next((root / form for form in forms if os.path.isfile(root / form)), None):
        return [file]
    found: dict[str, Path] = {}
    for form in forms:
        is_folder, start = os.path.isdir(root / form), _fixed_parts(form, root)
        walked = os.path.join(glob.escape(form), "**", "*") if is_folder else form
        for name in glob.glob(walked, root_dir=root, recursive=True):
            if _is_data(Path(name).parts[start:], in_folder=is_folder) and (root / name).is_file():
                found.setdefault(unicodedata.normalize("NFC", name) if _ONE_FORM else name, root / name)
    return [found[name] for name in sorted(found)]


def partitions_of(source: Source, root: Path, paths: Iterable[Path]) -> list[tuple[tuple[str, str | None], ...]]:
    """For each file, the key=value folders that the source's glob or folder walks through, as Hive spells them."""
    pattern = os.path.expanduser(source.path or "")
    start = len(root.joinpath(*Path(pattern).parts[: _fixed_parts(pattern, root)]).parts)
    pairs = ([found for folder in path.parts[start:-1] if (found := _PARTITION.fullmatch(folder))] for path in paths)
    return [tuple((unquote(pair[1]), _partition_value(pair[2])) for pair in own) for own in pairs]


def _partition_value(text: str) -> str | None:
    return None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text, errors="backslashreplace")


def _fixed_parts(pattern: str, root: Path) -> int:
    """Count the parts of a path before its first wildcard."""
    parts = Path(pattern).parts
    if os.path.exists(root / pattern):
        return len(parts)
    return next((at for at, part in enumerate(parts) if GLOB.search(re.sub(r"\[[*?\[]\]", "", part))), len(parts))


def _is_data(parts: Sequence[str], *, in_folder: bool) -> bool:
    """Tell data from what Excel, Spark and the like leave beside it."""
    return not any(_NOT_DATA.match(part) or (in_folder and _NOT_IN_A_FOLDER.match(part)) for part in parts)


def would_read(source: Source, root: Path, path: Path) -> bool:
    """Whether `path` is one of the source's files, or would be once written."""
    if source.path is None:
        return False
    target, pattern = Path(os.path.realpath(root / path)), Path(os.path.expanduser(source.path))
    if target == Path(os.path.realpath(root / pattern)):
        return True
    if target.is_file():
        return any(file.samefile(target) for file in source_files(source, root))
    if os.path.isdir(root / pattern):
        folder = Path(os.path.realpath(root / pattern))
        inside = target.relative_to(folder).parts if target.is_relative_to(folder) else ()
        return matches_glob(inside, ("**", "*")) and _is_data(inside, in_folder=True)
    fixed = next((at for at, part in enumerate(pattern.parts) if GLOB.search(part)), None)
    if fixed is None or os.path.isfile(root / pattern):
        return False
    start = root.joinpath(*pattern.parts[:fixed])
    views = (
        (target, Path(os.path.realpath(start))),
        (Path(os.path.abspath(root / path)), Path(os.path.abspath(start))),
    )
    return any(
        file.is_relative_to(folder) and matches_glob(file.relative_to(folder).parts, pattern.parts[fixed:])
        for file, folder in views
    )


def spool(stream: IO[bytes] | Iterable[bytes], folder: Path, format: str | None = None) -> Path:
    """Save a stream in `folder`, which the caller clears. Without a `format`, its content tells."""
    with explaining("write", folder):
        descriptor, name = tempfile.mkstemp(f".{format}" if format else "", _SPOOLED, folder)
        with open(descriptor, "wb") as file:
            read = getattr(stream, "read", None)
            file.writelines(iter(lambda: read(1 << 20), b"") if read else stream)
    return Path(name)


def rereadable(path: Path, folder: Path) -> Path:
    """`path`, or if it is a pipe such as `<(command)`, a copy in `folder`."""
    if not path.is_fifo():
        return path
    with explaining("read", path), open(path, "rb") as stream:
        return spool(stream, folder, named_format(path.name))


def name_of(path: Path, root: Path) -> str:
    if path.name.startswith(_SPOOLED):
        return "input"
    name = str(path.relative_to(root) if path.is_relative_to(root) else path)
    return name.encode(errors="backslashreplace").decode()


def identify(path: Path, name: str) -> DataFile:
    """Tell a file's format: by its content where that is unmistakable, then by its extension."""
    with DataFile(path, name, "", None).open() as stream:
        start = stream.read(4)
    compression = next((kind for magic, kind in _COMPRESSIONS.items() if start.startswith(magic)), None)
    file = DataFile(path.absolute(), name, "", compression)
    with file.open() as stream:
        head = stream.read(4096)
    named = named_format(path.name)
    if path.suffix.lower() == ".xls" and not head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
        named = None  # many programs give that name to text with tabs
    if what := next((what for magic, what in _FOREIGN.items() if head.startswith(magic)), None):
        raise FlowletsError(f"the file is {what}", _OTHER_FORMAT, file.at())
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        format = "xlsx" if named == "xlsx" or compression or _is_workbook(path) else "zip"
    elif head.startswith(b"\xd0\xcf\x11\xe0"):  # .xls, or an xlsx with a password
        format = "xlsx"
    elif head.startswith(b"PAR1") and b"\0" in head:
        format = "parquet"
    elif named in ("xlsx", "parquet", "zip"):
        cause = f"the file is not {named}, whatever its name says" if head else "the file is empty"
        raise FlowletsError(cause, "export it again", file.at())
    elif _is_binary(head):
        what = "a DuckDB database" if head[8:12] == b"DUCK" else "binary data, not text"
        raise FlowletsError(f"the file is {what}", _OTHER_FORMAT, file.at())
    else:
        format = named or (
            "json" if _JSON_START.match(head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")) else "csv"
        )
    if compression and format in ("xlsx", "parquet"):
        raise FlowletsError(f"{format} cannot be read through {compression}", "unpack the file", file.at())
    return file._replace(format=format)


def is_empty(path: Path, name: str) -> bool:
    """Whether a file holds nothing but white space, packed or not."""
    with identify(path, name).open() as stream:
        start = stream.read(4096)
    return len(start) < 4096 and not start.removeprefix(b"\xef\xbb\xbf").strip()


def named_format(name: str) -> str | None:
    """Give the format that a file's name says, if any."""
    return EXTENSIONS.get(Path(without_compression(name).lower()).suffix[1:])


def without_compression(name: str) -> str:
    return re.sub(r"(?i)\.(gz|zstd?)$", "", name)


def _is_binary(head: bytes) -> bool:
    """Whether a file's start is no text in any encoding. Text may have a stray NUL, or be padded with them."""
    if (head[8:12] == b"DUCK" and b"\0" in head) or head[257:263] in (b"ustar\0", b"ustar "):
        return True
    start = head.rstrip(b"\0\x1a")
    nuls = start.count(0)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or nuls > len(start) // 4:
        texts = (head.decode(f"utf-{form}", "replace") for form in ("16-le", "16-be", "32-le", "32-be"))
        return all(_CONTROL.search(text) or re.search("[\0\ufffd]", text.rstrip("\0")[:-1]) for text in texts)
    text = start.decode(errors="replace")
    return len(_CONTROL.findall(text)) > max(1, len(text) // 200) or (nuls > 1 and "\ufffd" in text[:-1])


def _is_workbook(path: Path) -> bool:
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as archive:
            return not {"[content_types].xml", "content.xml"}.isdisjoint(map(str.lower, archive.namelist()))
    except BadZipFile:
        return False


def matches_glob(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    visible = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return matches_glob(parts, pattern[1:]) or (
            visible and (matches_glob(parts[1:], pattern) or len(parts) == len(pattern) == 1)
        )
    return visible and fnmatchcase(parts[0], pattern[0]) and matches_glob(parts[1:], pattern[1:])

"""Unpacks gzip, zstd and zip files. A file is read several times, so it is unpacked once; that shows if it is whole."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from flowlets.connectors.readers.files import DataFile, identify, named_format
from flowlets.disk import explaining
from flowlets.engines.duckdb.paths import path_list
from flowlets.model.errors import FlowletsError, Location, TooLarge
from flowlets.model.job import Job

ANY_FILE_BYTES = 256 << 20  # any file may unpack to so much
MOST_RATIO = 200  # and a larger one to so many times its size; real data packs by 3 to 50


def unpacked(files: Sequence[DataFile], folder: Path, job: Job, notice: Callable[[str, str], None]) -> list[DataFile]:
    """Give plain files in place of packed ones. A zip archive gives its data files, in name order."""
    plain: list[DataFile] = []
    for at, file in enumerate(files):
        if file.format == "zip":
            plain += _members(file, folder / f"{at}.archive", job, notice)
        elif file.compression:
            with file.open() as stream:
                _copy(stream, path := folder / f"{at}.unpacked", file, job)
            plain.append(file._replace(path=path, compression=None))
        else:
            plain.append(file)
    return plain


def from_originals(sql: str, files: Sequence[DataFile], copies: Sequence[DataFile]) -> str | None:
    """Change SQL that reads the unpacked copies so that it reads the files themselves, if DuckDB can."""
    compressions = {file.compression for file in files}
    if len(compressions) > 1 or any(file.format == "zip" for file in files):
        return None
    if not (compression := compressions.pop()):
        return sql
    for file, copy in zip(files, copies, strict=True):
        sql = sql.replace(path_list([copy.path])[1:-1], path_list([file.path])[1:-1])
    return sql.replace("compression='none'", f"compression='{compression}'")


def refuse_bomb(size: int, packed_size: int, place: Location) -> None:
    if size > max(ANY_FILE_BYTES, MOST_RATIO * packed_size):
        cause = (
            f"the file unpacks to over {ANY_FILE_BYTES >> 20} MB and {MOST_RATIO} times its size, which is the limit"
        )
        raise TooLarge(cause, "if you trust it, unpack it or save it as CSV", place)


def _members(file: DataFile, folder: Path, job: Job, notice: Callable[[str, str], None]) -> Iterator[DataFile]:
    """Unpack the files whose names say that they hold data, or all of them if none does."""
    from zipfile import BadZipFile, ZipFile

    try:
        with explaining("read", file.name), ZipFile(file.path) as archive:
            entries = sorted(
                (entry for entry in archive.infolist() if _is_content(entry.filename)), key=lambda entry: entry.filename
            )
            chosen = [entry for entry in entries if named_format(entry.filename)] or entries
            if not chosen:
                raise FlowletsError("the zip archive holds no file", "export it again", file.at())
            if left_out := [entry.filename for entry in entries if entry not in chosen]:
                notice(f"left out {', '.join(left_out[:5])}: only data files are read", file.name)
            refuse_bomb(sum(entry.file_size for entry in chosen), file.path.stat().st_size, file.at())
            folder.mkdir()
            for at, entry in enumerate(chosen):
                with archive.open(entry) as stream:  # the name in the archive is never used as a path
                    _copy(stream, path := folder / f"{at}.{named_format(entry.filename) or 'data'}", file, job)
                member = identify(path, f"{file.name}/{entry.filename}")
                if member.compression or member.format == "zip":
                    raise FlowletsError("the archive holds another compressed file", "unpack the archive", member.at())
                yield member._replace(partitions=file.partitions)
    except (BadZipFile, zlib.error, EOFError):
        raise FlowletsError("the zip archive is cut short or damaged", "fetch it again", file.at()) from None
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise FlowletsError(f"the zip archive cannot be read: {error}", "unpack it first", file.at()) from None


def _is_content(name: str) -> bool:
    """Tell whether an entry is a file, and none that a system left there."""
    return not name.endswith("/") and not any(
        part.startswith((".", "__MACOSX", "~$")) and part != ".." for part in PurePosixPath(name).parts
    )


def _copy(stream: IO[bytes], path: Path, packed: DataFile, job: Job) -> None:
    packed_size = packed.path.stat().st_size
    with explaining("write", path.parent), open(path, "wb") as copy:
        while data := stream.read(1 << 20):
            job.raise_if_cancelled()
            refuse_bomb(copy.tell() + len(data), packed_size, packed.at())
            copy.write(data)

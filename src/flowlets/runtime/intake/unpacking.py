"""Gzip. A file is read several times, so it is unpacked once; that also shows whether it is whole."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from flowlets.disk import explaining
from flowlets.model.errors import Place, TooLarge
from flowlets.runtime.intake.files import DataFile, path_list
from flowlets.runtime.job import Job

ANY_FILE_BYTES = 256 << 20  # any file may unpack to so much
MOST_RATIO = 200  # and a larger one to so many times its size; real data packs by 3 to 50


def unpacked(files: Sequence[DataFile], folder: Path, job: Job) -> list[DataFile]:
    return [_unpack(file, folder / f"{at}.unpacked", job) if file.gzipped else file for at, file in enumerate(files)]


def from_originals(sql: str, files: Sequence[DataFile], copies: Sequence[DataFile]) -> str | None:
    """SQL that reads the unpacked copies, changed to read the files themselves."""
    if not any(file.gzipped for file in files):
        return sql
    if not all(file.gzipped for file in files):
        return None
    for file, copy in zip(files, copies, strict=True):
        sql = sql.replace(path_list([copy.path])[1:-1], path_list([file.path])[1:-1])
    return sql.replace("compression='none'", "compression='gzip'")


def refuse_bomb(size: int, packed_size: int, place: Place) -> None:
    if size > max(ANY_FILE_BYTES, MOST_RATIO * packed_size):
        cause = (
            f"the file unpacks to over {ANY_FILE_BYTES >> 20} MB and {MOST_RATIO} times its size, which is the limit"
        )
        raise TooLarge(cause, "if you trust it, unpack it or save it as CSV", place)


def _unpack(file: DataFile, path: Path, job: Job) -> DataFile:
    packed_size = file.path.stat().st_size
    with explaining("write", path.parent), open(path, "wb") as copy, file.open() as stream:
        while data := stream.read(1 << 20):
            job.raise_if_cancelled()
            refuse_bomb(copy.tell() + len(data), packed_size, file.at())
            with explaining("write", path.parent):
                copy.write(data)
    return file._replace(path=path, gzipped=False)

"""What commands share: their options, their project, and how results, notices and progress come out."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

from flowlets.cli.watching import CLEAR_LINE, showing_progress, stopping_on_signals
from flowlets.model.display import printable
from flowlets.model.errors import FlowletsError
from flowlets.model.secrets import as_typed
from flowlets.model.tables import Column

if TYPE_CHECKING:
    from flowlets.build.running import RunResult
    from flowlets.model.job import Job
    from flowlets.project.project import Project

Command = TypeVar("Command", bound=Callable[..., Any])

_FORMATS = ("table", "csv", "json", "ndjson", "parquet", "xlsx")


def current_project() -> Project:
    from flowlets.project.project import open_project

    return open_project(Path())


def unlisted(limits: click.IntRange | click.FloatRange) -> Callable[[str], Any]:
    """Make an option's type that checks a range, and keeps it out of --help."""
    return lambda text: limits(text)


def output_options(command: Command) -> Command:
    """Add `format` and `out`."""
    format_help = "By default: a table on a terminal, CSV in a pipe, or the extension of --out."
    command = click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write to FILE, atomically.")(
        command
    )
    return click.option("--format", type=click.Choice(_FORMATS), help=format_help)(command)


def pairs_option(flag: str, name: str, help: str, metavar: str = "NAME=VALUE") -> Callable[[Command], Command]:
    """Add a repeatable NAME=VALUE option, which arrives as a dict."""

    def parse(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, object]:
        found: dict[str, object] = {}
        for pair in pairs:
            key, equals, value = pair.partition("=")
            if not equals or not key or key in found:
                raise click.BadParameter(
                    printable(f"{key!r} is given twice" if key in found else f"{pair!r} is not {metavar}")
                )
            found[key] = as_typed(value)
        return found

    return click.option(flag, name, multiple=True, callback=parse, metavar=metavar, help=help)


def name_argument(*kinds: str, name: str = "name", required: bool = True) -> Callable[[Command], Command]:
    """Add an argument that the shell completes from the project's definitions of these kinds."""

    def complete(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
        from flowlets.project.lookup import names_of
        from flowlets.project.project import find_project

        try:
            project = find_project(Path())
            return [
                known
                for known in (names_of(project, kinds) if project else ())
                if known.startswith(start) and known.isprintable()
            ]
        except FlowletsError:
            return []

    return click.argument(name, required=required, shell_complete=complete)


def say(text: str) -> None:
    """Print a result on stdout."""
    with _while_read(sys.stdout):
        click.echo(printable(text, keep_lines=True))


def notice(text: str) -> None:
    with _while_read(sys.stderr):
        click.echo((CLEAR_LINE if sys.stderr.isatty() else "") + printable(text, keep_lines=True), err=True)


def print_bytes(chunks: Iterable[bytes], job: Job | None = None) -> None:
    on_terminal = sys.stdout.isatty()
    with _while_read(sys.stdout):
        for chunk in chunks:
            if on_terminal and job and job.watched:
                job.watched = False
                sys.stderr.write(CLEAR_LINE)
            # CSV holds values exactly, but a terminal would obey the escapes in them.
            sys.stdout.buffer.write(printable(chunk.decode(), keep_lines=True).encode() if on_terminal else chunk)
        sys.stdout.buffer.flush()


@contextmanager
def working() -> Iterator[Job]:
    """Yield a job whose messages go to stderr. On a terminal, the progress of long work shows there too."""
    from flowlets.model.job import Job, each_message

    job = Job(each_message(notice), watched=sys.stderr.isatty())
    with stopping_on_signals(job), showing_progress(job):
        yield job


def print_rows(rows: RunResult, format: str | None, out: Path | None, job: Job) -> None:
    from flowlets.connectors.writers.formats import stream_rows, write_rows
    from flowlets.disk import replacing

    format = output_format(format, out)
    if out:
        with replacing(out) as beside:
            write_rows(rows.cursor, rows.query, format, beside, job)
    else:
        print_bytes(stream_rows(rows.cursor, rows.query, format, job), job)


def print_records(
    columns: dict[str, str], records: Iterable[Sequence[object]], format: str | None, out: Path | None
) -> None:
    """Print a short list of Python values; `columns` has each name and its DuckDB type."""
    from flowlets.connectors.writers.records import stream_records

    format = output_format(format, out)
    chunks = stream_records([Column(*pair) for pair in columns.items()], records, format.removesuffix(".gz"))
    if not out:
        return print_bytes(chunks)
    import gzip

    from flowlets.disk import write_file

    content = b"".join(chunks)
    return write_file(out, gzip.compress(content) if format.endswith(".gz") else content)


def output_format(format: str | None, out: Path | None) -> str:
    if out and not format:
        from flowlets.connectors.writers.formats import format_of

        return format_of(out)
    if format in ("parquet", "xlsx") and not out and sys.stdout.isatty():
        raise FlowletsError(f"{format} is not text, so it is not for a terminal", "add --out FILE")
    if out and out.suffix == ".gz" and format not in ("parquet", "xlsx"):
        return f"{str(format).removesuffix('.gz')}.gz"
    return format or ("table" if sys.stdout.isatty() else "csv")


@contextmanager
def _while_read(stream: TextIO) -> Iterator[None]:
    """Stop printing once the reader has had enough, as `| head` does. The command goes on to its own exit status."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

"""The one error type that users see: where it is, what is wrong, and how to fix it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from flowlets.model.secrets import redact

Key = str | int

_LONGEST_LINE = 4_000


class Location(NamedTuple):
    """A spot in a file. Without a `file` it is relative, and `error_context` completes it on the way up."""

    file: str | None = None
    keys: tuple[Key, ...] = ()
    labels: tuple[str, ...] = ()
    text: str = ""  # the definition, in which `keys` find their line
    line: int | None = None
    spot: tuple[int, int] | None = None  # the line and column, from 0, within the text at `keys`

    def at(self, *keys: Key, label: str | None = None) -> Location:
        return self._replace(keys=(*self.keys, *keys), labels=(*self.labels, label) if label else self.labels)

    def around(self, inner: Location) -> Location:
        if inner.file:
            return inner
        return inner._replace(
            file=self.file, keys=self.keys + inner.keys, labels=self.labels + inner.labels, text=self.text
        )

    def find_line(self) -> int | None:
        from flowlets.model.lines import line_of

        if self.line or not (self.text and self.keys):
            return self.line
        return line_of(self.text, self.keys, self.spot[0] if self.spot else None)

    def __str__(self) -> str:
        line = self.find_line()
        file = f"{self.file}:{line}" if self.file and line else self.file
        return ": ".join(part for part in (file, ", ".join(self.labels)) if part)


NOWHERE = Location()


class FlowletsError(Exception):
    """An error in the project, the data or an argument."""

    sql_from_here = ""  # for an error in SQL: the text from the error on
    param: str | None = None  # the param whose argument is missing or wrong
    failed_target: str | None = None  # the target that could not be brought up to date because of it

    def __init__(self, cause: str, fix: str | None = None, place: Location = NOWHERE) -> None:
        super().__init__(redact(cause))
        self.cause, self.fix, self.place = redact(cause), fix and redact(fix), place

    def __str__(self) -> str:
        where = str(self.place)
        text = (f"{where}: " if where else "") + self.cause + (f"\n  fix: {self.fix}" if self.fix else "")
        half = _LONGEST_LINE // 2  # a name at fault can have megabytes
        return "\n".join(
            line if len(line) <= _LONGEST_LINE else f"{line[:half]}…{line[-half:]}" for line in text.split("\n")
        )


class NotFound(FlowletsError):
    """No definition, version or stream has that name."""


class NeedsData(FlowletsError):
    """The answer depends on rows that are not here. `check` skips what raises this."""


class NotPulled(NeedsData):
    """A database or bucket source has no local copy yet."""


class MissingArgument(FlowletsError):
    """A param that is used has no value."""

    def __init__(self, param: str, cause: str | None = None, fix: str | None = None) -> None:
        fix = fix or f"give {param}=… (with --param, or in the URL), or set a default"
        super().__init__(cause or f"the param {param!r} has no value", fix)
        self.param = param


class MissingSecret(FlowletsError):
    """The environment lacks a variable that a definition names as a secret."""


class AssertFailed(FlowletsError):
    """A row fails an `assert`. The engine adds how many others do."""


class WrongType(FlowletsError):
    """A column's type does not suit what is done with it."""


class WrongArguments(WrongType):
    """A function exists, but not for these arguments."""


class UnknownFunction(FlowletsError):
    """The engine has no function of that name."""


class TooLarge(FlowletsError):
    """Input past a stated limit."""


class DiskError(FlowletsError):
    """The system refused to read or write a file, as on a full disk."""


class TimedOut(FlowletsError):
    """A query ran past its time limit."""


class Cancelled(Exception):
    """The work was called off. It is no FlowletsError, so that nothing that collects errors takes it for one."""


class Ambiguous(FlowletsError):
    """A file can be read in several ways. Setting `key` of the source to one of `choices` settles it."""

    def __init__(self, cause: str, fix: str, place: Location, key: str, choices: Mapping[str, str]) -> None:
        super().__init__(cause, fix, place)
        self.key, self.choices = key, choices  # value -> how the file would then read


class UnknownColumn(FlowletsError):
    def __init__(self, name: str, known: Iterable[str], stream: str | None = None) -> None:
        known = list(known)
        super().__init__(f"unknown column {name!r}" + (f" in {stream!r}" if stream else ""), suggest(name, known))
        self.name, self.stream, self.known = name, stream, known


@contextmanager
def error_context(place: Location) -> Iterator[None]:
    """Give `place` to any error that does not know its file yet."""
    try:
        yield
    except FlowletsError as error:
        error.place = place.around(error.place)
        raise


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Find the name that `word` is likely a misspelling of."""
    from difflib import get_close_matches

    by_lower = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower()[:200], by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, known: Iterable[str], most: int = 12) -> str | None:
    """Return the fix for a misspelt name: the nearest one, else those that exist."""
    names = list({name.lower(): name for name in known}.values())
    if near := nearest(word, names):
        return f"did you mean {near!r}?"
    if not names:
        return None
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return f"use one of: {', '.join(names[:most])}{rest}"

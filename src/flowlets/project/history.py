"""Keeps a pipeline's past: the texts recorded in the store, and the file's git commits."""

from __future__ import annotations

import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from flowlets.disk import explaining, write_files
from flowlets.model.errors import FlowletsError, Location

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_FIELDS = "%h%x00%aI%x00%an%x00%s"


class Revision(NamedTuple):
    version: int | None
    commit: str | None
    saved_at: datetime
    author: str
    message: str


class History:
    def __init__(self, store: Path, name: str) -> None:
        self.folder = store / "history" / name.lower()

    def numbers(self) -> list[int]:
        entries = os.listdir(self.folder) if self.folder.is_dir() else []
        return sorted(int(entry[1:-5]) for entry in entries if re.fullmatch(r"v[0-9]+\.json", entry))

    def revision(self, number: int) -> Revision:
        record = self._read(number)
        return Revision(number, None, datetime.fromisoformat(record["saved_at"]), record["author"], record["message"])

    def text(self, number: int) -> str:
        return self._read(number)["text"]

    def is_newest(self, text: str) -> bool:
        numbers = self.numbers()
        return bool(numbers) and self.text(numbers[-1]) == text

    def record(self, text: str, author: str, message: str) -> None:
        """Records `text` as the newest version. Hold the project's lock."""
        write_files(self.next_record(text, author, message))

    def next_record(self, text: str, author: str, message: str) -> dict[Path, str]:
        """Returns the file that would record `text`; none if it is the newest already."""
        if self.is_newest(text):
            return {}
        record = {"saved_at": now().isoformat(), "author": author, "message": message, "text": text}
        return {self.folder / f"v{max(self.numbers(), default=0) + 1}.json": json.dumps(record, indent=1)}

    def record_found(self, text: str, author: str) -> None:
        """Records a text that no command wrote."""
        self.record(text, author, "edited by hand" if self.numbers() else "as first found")

    def _read(self, number: int) -> dict[str, str]:
        path = self.folder / f"v{number}.json"
        try:
            with explaining("read", path):
                record = json.loads(path.read_bytes())
            return {key: record[key] for key in ("saved_at", "author", "message", "text")}
        except (ValueError, KeyError, TypeError):
            raise FlowletsError("this history file is damaged", "delete the file", Location(str(path))) from None


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def author(root: Path) -> str:
    import getpass

    named = os.environ.get("FLOWLETS_AUTHOR") or (git(root, "config", "user.name") or "").strip()
    try:
        return named or getpass.getuser()
    except (KeyError, OSError):  # a user with no name, as in a container
        return f"user {os.getuid()}"


def commits(root: Path, file: str) -> list[Revision]:
    lines = (git(root, "log", "--no-show-signature", f"--format={_FIELDS}", "--", file) or "").split("\n")
    fields = [line.split("\0") for line in lines if line]
    return [
        Revision(None, commit, datetime.fromisoformat(time), name, subject) for commit, time, name, subject in fields
    ]


def committed_text(root: Path, file: str, commit: str) -> str | None:
    text = (
        git(root, "show", "--end-of-options", f"{commit}:./{file}") if re.fullmatch(r"\w[\w./~^-]*", commit) else None
    )
    if text is None and (refusal := git_refusal(root)):
        raise refusal
    return text and text.removeprefix("\ufeff")


def git_refusal(root: Path) -> FlowletsError | None:
    """Finds why git will not open the repository that is there, as when another user owns it."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return None
    done = run_git(root, "rev-parse", "--git-dir")
    if done and done.returncode == 0:
        return None
    reason, *advice = (done.stderr.decode(errors="replace") if done else "git is not installed").split("\n")
    cause = f"git's history cannot be read: {reason.removeprefix('fatal: ')}"
    return FlowletsError(cause, " ".join(" ".join(advice).split()) or None)


def git(root: Path, *arguments: str) -> str | None:
    """Runs git, and returns its output. None where there is no git, no repository or no answer."""
    done = run_git(root, *arguments)
    return done.stdout.decode(errors="replace") if done and done.returncode == 0 else None


def run_git(root: Path, *arguments: str, input: bytes = b"") -> CompletedProcess[bytes] | None:
    import subprocess

    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, input=input, check=False)
    except OSError:
        return None

"""Digests of definitions. They are stored in users' files, so what goes into them never changes."""

from __future__ import annotations

import hashlib
import json

from flowlets.model.values import as_text, scalar


def digest(data: object) -> str:
    """Hash a value. The order of a table's keys does not count; where it means something, pass a list of pairs."""
    text = json.dumps(data, sort_keys=True, default=lambda value: {"=": as_text(scalar(value))})
    return hashlib.sha256(text.encode()).hexdigest()[:16]

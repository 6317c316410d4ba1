"""Names files in SQL."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from flowlets.model.errors import FlowletsError
from flowlets.model.names import quote_text

GLOB = re.compile(r"[*?\[]")


def path_list(paths: Iterable[Path]) -> str:
    """Write paths as a SQL list, in which DuckDB finds no glob."""
    texts = [GLOB.sub(r"[\g<0>]", str(path)) for path in paths]
    for text in texts:
        if re.search("[\ud800-\udfff]", text):
            raise FlowletsError(f"the path {text!a} is not UTF-8", "rename it, or use a UTF-8 locale")
    return f"[{', '.join(map(quote_text, texts))}]"


def read_parquet(paths: Sequence[Path], int96_as: str | None = None) -> str:
    option = f", int96_as={quote_text(int96_as)}" if int96_as else ""
    return f"read_parquet({path_list(paths)}, hive_partitioning=false{option})"

"""Changes a file that people also edit, keeping their comments, their order and their spelling."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from flowlets.model.errors import FlowletsError, Location
from flowlets.model.lines import Path, headers_in, offsets_in
from flowlets.project import documents


def rearranged(
    texts: Sequence[str],
    old: Sequence[Any],
    new: Sequence[Any],
    edit: Callable[[str, Any, Any], str],
    write: Callable[[Any], str],
) -> list[str]:
    """Returns the text of each new item: that of the old item that it comes from, wherever that stood."""
    return [
        write(item)
        if origin is None
        else texts[origin]
        if same(old[origin], item)
        else edit(texts[origin], old[origin], item)
        for item, origin in zip(new, _origins(old, new), strict=True)
    ]


def _origins(old: Sequence[Any], new: Sequence[Any]) -> list[int | None]:
    def alike(key: str) -> Callable[[Any, Any], bool]:
        return lambda a, b: isinstance(a, dict) and isinstance(b, dict) and key in a and a[key] == b.get(key)

    def renamed(a: Any, b: Any) -> bool:
        return isinstance(a, dict) and isinstance(b, dict) and "name" in a and len(old) == len(new)

    origins: list[int | None] = [None] * len(new)
    free = list(range(len(old)))
    for matches in (same, alike("name"), alike("op"), renamed):
        for position, item in enumerate(new):
            if origins[position] is None:
                origins[position] = found = next((index for index in free if matches(old[index], item)), None)
                free = [index for index in free if index != found]
    return origins


def same(old: Any, new: Any) -> bool:
    return bool(old == new) and repr(old) == repr(new)  # 1 is not true, nor 1.0; and the order of keys may matter


Table = dict[str, Any]
Names = tuple[str, ...]  # as in the header [[steps.ops]]


def edited(text: str, old: Table, new: Table) -> str:
    """Returns `text`, which means `old`, changed as little as makes it mean `new`.

    Both may leave out what is at its default: a key that neither has stays as it is written.
    """
    if not text.strip():
        return documents.document(new)
    plain = text.replace("\r\n", "\n")
    result = _edited_table(plain if plain.endswith("\n") else plain + "\n", (), old, new)
    result = result if plain.startswith("\n") else result.lstrip("\n")
    documents.parse_toml(Location(text=result))  # tomlkit accepts more than tomllib does
    return result.replace("\n", "\r\n") if "\r\n" in text else result


def _edited_table(text: str, names: Names, old: Table, new: Table) -> str:
    """Edits the table at `names`. Its [[sections]] move as text, as tomlkit would leave their comments behind."""
    blocks: dict[str, str] = {}
    for key in {**old, **new}:
        inner = (*names, key)
        text, sections = _cut_sections(text, inner)
        if not sections and inner == ("steps",) and inner not in offsets_in(text):
            text += _marker(inner)
        if _marker(inner) in text and (new.get(key) or key not in new):
            edit, write = partial(_edited_section, inner), partial(_new_section, inner)
            blocks[_marker(inner)] = "".join(rearranged(sections, old.get(key, []), new.get(key, []), edit, write))
            old, new = {**old, key: []}, {**new, key: []}
        elif sections:  # an empty list has no sections, so it is written as a key
            text, old = text.replace(_marker(inner), ""), {name: old[name] for name in old if name != key}
    text = _with_keys_edited(text, names, old, new)
    for marker, block in blocks.items():
        text = re.sub(r"(?<=\n)\n*" + re.escape(marker), marker, text).replace(marker, block)
    return text


def _cut_sections(text: str, names: Names) -> tuple[str, list[str]]:
    """Returns `text` with a marker in place of its [[names]] sections, and each of those with the comments above it."""
    headers = headers_in(text)
    # Comments at the very top are about the file, and stay there.
    cuts = [_comments_start(text, offset) or text.rfind("\n", 0, offset) + 1 for offset in headers]
    rest = text[: cuts[0]] if cuts else text
    sections: dict[int, str] = {}
    for path, (start, end) in zip(headers.values(), pairwise([*cuts, len(text)]), strict=True):
        if (index := _index_at(path, names)) is None:
            rest += text[start:end]
        else:
            rest += "" if sections else _marker(names)
            sections[index] = sections.get(index, "") + text[start:end]
    return rest, list(sections.values())


def _index_at(path: Path, names: Names) -> int | None:
    """Finds which item of the list at `names` holds `path`."""
    for depth, key in enumerate(path):
        if isinstance(key, int) and tuple(name for name in path[:depth] if isinstance(name, str)) == names:
            return key
    return None


def _marker(names: Names) -> str:
    return f"[[{'.'.join(names)}]]\nflowlets-sections = true\n"


def _new_section(names: Names, table: Table) -> str:
    return "\n" + documents.section(".".join(names), table)


def _edited_section(names: Names, text: str, old: Table, new: Table) -> str:
    return _edited_table(text, names, old, new)


def _comments_start(text: str, offset: int) -> int:
    """Finds the start of the line at `offset`, of the comments right above it, and of the blank lines above those."""
    lines = text[: text.rfind("\n", 0, offset) + 1].splitlines(keepends=True)
    while lines and lines[-1].lstrip().startswith("#") and not lines[-1].rstrip().endswith(("'''", '"""')):
        lines.pop()
    while lines and not lines[-1].strip():
        lines.pop()
    return sum(map(len, lines))


def _with_keys_edited(text: str, names: Names, old: Table, new: Table) -> str:
    if same(old, new):
        return text
    try:
        document = tomlkit.parse(text)
        table: Any = document
        for name in names:
            table = table[name][0] if isinstance(table[name], AoT) else table[name]
        _update(table, old, new)
    except tomlkit.exceptions.TOMLKitError as error:
        raise FlowletsError(
            f"cannot change the file and keep its layout: {error}", "make this change in an editor"
        ) from None
    return document.as_string()


def _update(table: Any, old: Table, new: Table) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if key in old and same(old[key], value):
            continue
        written = table.get(key) if key in old else None
        if (
            isinstance(written, Array)
            and isinstance(value, list)
            and (lines := _edited_lines(written, old[key], value))
        ):
            table[key] = tomlkit.value(lines)
        elif isinstance(written, dict) and isinstance(value, dict) and _can_update(written, old[key], value):
            _update(written, old[key], value)
        else:
            table[key] = tomlkit.value(
                documents.inline(value) if isinstance(table, InlineTable) else documents.laid_out(value)
            )


def _can_update(written: Any, old: Table, new: Table) -> bool:
    """Tells whether tomlkit can update the table in place.

    New keys go last, and tomlkit spaces them badly in an inline table.
    """
    if isinstance(written, InlineTable) and "#" not in written.as_string():
        return list(old) == list(new)
    return [key for key in old if key in new] == list(new)[: len(old.keys() & new.keys())] or "op" in new


def _edited_lines(written: Array, old: list[Any], new: list[Any]) -> str | None:
    """Edits a list with an item on each line, line by line. None for any other layout."""
    text = f"v = {written.as_string()}"
    offsets = offsets_in(text)
    starts = [offsets["v", index] for index in range(len(old))] + [len(text) - 1]
    if not old or any(text[text.rfind("\n", 0, start) + 1 : start].strip() for start in starts):
        return None
    cuts = [*(_comments_start(text, start) for start in starts[:-1]), text.rfind("\n") + 1]
    items = [text[start:end] for start, end in pairwise(cuts)]
    indent = text[text.rfind("\n", 0, starts[0]) + 1 : starts[0]]

    def edit(lines: str, before: Any, after: Any) -> str:
        array: Any = tomlkit.value(f"[\n{lines}]")
        if isinstance(after, dict) and _can_update(array[0], before, after):
            _update(array[0], before, after)
        else:
            array[0] = tomlkit.value(documents.inline(after))
        return str(array.as_string())[2:-1]

    lines = rearranged(items, old, new, edit, lambda item: f"{indent}{documents.inline(item)},\n")
    body = "".join([*map(_with_comma, lines[:-1]), *lines[-1:]])
    return text[len("v = ") : cuts[0]] + body + text[cuts[-1] :]


def _with_comma(lines: str) -> str:
    """Ends an item with a comma. The last item of a list may have had none."""
    item: Any = tomlkit.value(f"[\n{lines}]")
    end = lines.index(value := item[0].as_string()) + len(value)
    return lines if lines[end:].lstrip().startswith(",") else f"{lines[:end]},{lines[end:]}"

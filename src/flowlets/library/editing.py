"""Changes a file that people also edit, keeping their comments, their order and their spelling."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

from flowlets.library import documents
from flowlets.model.errors import FlowletsError, Place
from flowlets.model.lines import offsets_in

Table = dict[str, Any]


def edited(text: str, old: Table, new: Table) -> str:
    """`text`, which means `old`, changed as little as makes it mean `new`.

    Both may leave out what is at its default: a key that neither has stays as it is written.
    """
    if not text.strip():
        return documents.document(new)
    plain = text.replace("\r\n", "\n")
    head, sections = _split_steps(plain if plain.endswith("\n") else plain + "\n")
    if sections or not re.search(r"^\s*steps\s*=", head, re.MULTILINE):
        head = _edited_table(head, (), {**old, "steps": []}, {**new, "steps": []})
        sections = _rearranged(sections, old.get("steps", []), new.get("steps", []), _edited_step, _new_step)
    else:
        head = _edited_table(head, (), old, new)
    result = head + "".join(sections)
    result = result if plain.startswith("\n") else result.lstrip("\n")
    _parsed(result)  # tomlkit accepts more than tomllib does
    return result.replace("\n", "\r\n") if "\r\n" in text else result


def _parsed(text: str) -> Table:
    return documents.parse_toml(Place(text=text))


def _split_steps(text: str) -> tuple[str, list[str]]:
    """The text of each [[steps]] with the comments above it, and all the rest. tomlkit would leave those behind."""
    headers = {
        _comments_start(text, offset): keys
        for keys, offset in offsets_in(text).items()
        if text[offset] == "[" and (len(keys) == 1 or (len(keys) == 2 and isinstance(keys[1], int)))
        if not text[text.rfind("\n", 0, offset) + 1 : offset].strip()
        and re.match(rf"\[+\s*\"?{re.escape(str(keys[0]))}\b", text[offset:])
    }
    starts = sorted(headers)
    # Comments at the very top are about the file, and stay there.
    cuts = [start or text.rfind("\n", 0, offsets_in(text)[headers[start]]) + 1 for start in starts]
    head, sections = text[: cuts[0]] if cuts else text, []
    for start, cut, end in zip(starts, cuts, [*cuts[1:], len(text)], strict=False):
        if headers[start][0] == "steps":
            sections.append(text[cut:end])
        else:
            head += text[cut:end]
    return head, sections


def _comments_start(text: str, offset: int) -> int:
    """The start of the line at `offset`, of the comments right above it, and of the blank lines above those."""
    lines = text[: text.rfind("\n", 0, offset) + 1].splitlines(keepends=True)
    while lines and lines[-1].lstrip().startswith("#") and not lines[-1].rstrip().endswith(("'''", '"""')):
        lines.pop()
    while lines and not lines[-1].strip():
        lines.pop()
    return sum(map(len, lines))


def _new_step(step: Table) -> str:
    return "\n" + documents.section("steps", step)


def _edited_step(text: str, old: Table, new: Table) -> str:
    return _edited_table(text, ("steps", 0), old, new)


def _rearranged(
    texts: Sequence[str],
    old: Sequence[Any],
    new: Sequence[Any],
    edit: Callable[[str, Any, Any], str],
    write: Callable[[Any], str],
) -> list[str]:
    """The text of each new item: that of the old item that it comes from, wherever that stood."""
    return [
        write(item)
        if origin is None
        else texts[origin]
        if _same(old[origin], item)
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
    for matches in (_same, alike("name"), alike("op"), renamed):
        for position, item in enumerate(new):
            if origins[position] is None:
                origins[position] = found = next((index for index in free if matches(old[index], item)), None)
                free = [index for index in free if index != found]
    return origins


def _same(old: Any, new: Any) -> bool:
    return bool(old == new) and repr(old) == repr(new)  # 1 is not true, nor 1.0; and the order of keys may matter


def _edited_table(text: str, keys: tuple[str | int, ...], old: Table, new: Table) -> str:
    if _same(old, new):
        return text
    try:
        document = table = tomlkit.parse(text)
        for key in keys:
            table = table[key]  # type: ignore[assignment,index]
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
        if key in old and _same(old[key], value):
            continue
        written = table.get(key) if key in old else None
        if isinstance(written, AoT) and value:
            _update_sections(written, old[key], value)
        elif (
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
    """New keys go last, and tomlkit spaces them badly in an inline table."""
    if isinstance(written, InlineTable) and "#" not in written.as_string():
        return list(old) == list(new)
    return [key for key in old if key in new] == list(new)[: len(old.keys() & new.keys())] or "op" in new


def _update_sections(written: AoT, old: list[Table], new: list[Table]) -> None:
    tables = list(written)
    written.clear()
    for item, origin in zip(new, _origins(old, new), strict=True):
        table = tomlkit.table() if origin is None else tables[origin]
        _update(table, {} if origin is None else old[origin], item)
        written.append(table)


def _edited_lines(written: Array, old: list[Any], new: list[Any]) -> str | None:
    """A list with an item on each line, changed line by line. None for any other layout."""
    text = f"v = {written.as_string()}"
    offsets = offsets_in(text)
    starts = [offsets["v", index] for index in range(len(old))] + [len(text) - 1]
    if not old or any(text[text.rfind("\n", 0, start) + 1 : start].strip() for start in starts):
        return None
    cuts = [*(_comments_start(text, start) for start in starts[:-1]), text.rfind("\n") + 1]
    items = [text[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]
    indent = text[text.rfind("\n", 0, starts[0]) + 1 : starts[0]]

    def edit(lines: str, before: Any, after: Any) -> str:
        array: Any = tomlkit.value(f"[\n{lines}]")
        if isinstance(after, dict) and _can_update(array[0], before, after):
            _update(array[0], before, after)
        else:
            array[0] = tomlkit.value(documents.inline(after))
        return str(array.as_string())[2:-1]

    lines = _rearranged(items, old, new, edit, lambda item: f"{indent}{documents.inline(item)},\n")
    return text[len("v = ") : cuts[0]] + "".join(map(_with_comma, lines)) + text[cuts[-1] :]


def _with_comma(lines: str) -> str:
    """The last item of a list may have had none."""
    item: Any = tomlkit.value(f"[\n{lines}]")
    end = lines.index(value := item[0].as_string()) + len(value)
    return lines if lines[end:].lstrip().startswith(",") else f"{lines[:end]},{lines[end:]}"

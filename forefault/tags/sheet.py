"""Read a tag list, as kept in a spreadsheet: one row a tag."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from forefault.errors import ForefaultError, SettingsError
from forefault.spreadsheets import read_sheets
from forefault.values.numbers import parse_number

Entry = dict[str, Any]
"""What one row or rule says, under the keys of a tag rule."""

_TITLE_ROWS = 30
# For each key, its headings in order of preference, without case, spaces or punctuation.
_HEADINGS = {
    "tag": ("tag", "tagname", "tags", "tagpath", "tagid", "item", "itemid"),
    "asset": ("asset", "assetname", "assetid", "machine", "equipment"),
    "sensor": ("sensor", "sensorname", "signal", "rename"),
    "unit": ("unit", "units", "engunits", "engineeringunits", "uom"),
    "scale": ("scale", "scalefactor", "scaling", "factor", "multiplier", "gain"),
    "offset": ("offset",),
    "words": ("words", "states"),
    "ignore": ("ignore", "ignored", "skip"),
    "within": ("within",),
    "hex": ("hex",),
}
_YES = {"yes", "y", "true", "1", "x", "ignore", "ja", "wahr", "oui", "vrai", "✓"}
_NO = {"no", "n", "false", "0", "nein", "falsch", "non", "faux"}
_EMPTY = {"", "-", "–", "—", "n/a", "null"}
_FAILED_FORMULA = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_BETWEEN_WORDS = re.compile(r"[;|\n]|,(?!\d+\s*(?:[;|,]|$))")  # The comma of 0,5 parts nothing.


def read_tag_list(path: Path) -> dict[str, list[Entry]]:
    """Each tag's rows, the narrowest first."""
    try:
        sheets = read_sheets(path)
    except (ForefaultError, OSError) as error:
        raise SettingsError(f"tags.file: {error}") from None
    listed: dict[str, dict[Any, Entry]] = {}
    for name, rows in sheets.items():
        for where, entry in _entries(rows, f"{path}, sheet {name}" if name else str(path)):
            tag = entry.pop("tag")
            scope = (entry.get("within"), entry.get("asset", entry.get("within")))
            if listed.setdefault(tag, {}).setdefault(scope, entry) != entry:
                raise SettingsError(f"{where}: the tag {tag!r} is listed twice, with different entries. Keep one.")
    if not listed:
        raise SettingsError(
            f"{path}: found no tags. Put a heading `tag` over them, and beside it any of {', '.join([*_HEADINGS][1:])}."
        )
    return {tag: _scoped(entries) for tag, entries in listed.items()}


def _scoped(entries: dict[Any, Entry]) -> list[Entry]:
    """Where a tag is listed for several assets, each row holds within its own. `TagMap` sees to other senders."""
    rows = list(entries.values())
    if sum("within" not in row for row in rows) > 1:
        rows = [
            {**row, "within": row["asset"]} if type(row.get("asset")) is str and "within" not in row else row
            for row in rows
        ]
    return sorted(rows, key=lambda row: "within" not in row)


def _columns(row: list[str]) -> dict[str, int]:
    plain = [re.sub(r"\(.*|[\W_]", "", cell).casefold() for cell in row]
    columns = {key: plain.index(name) for key, names in _HEADINGS.items() for name in reversed(names) if name in plain}
    return columns if "tag" in columns else {}


def _entries(rows: list[list[str]], source: str) -> Iterator[tuple[str, Entry]]:
    headings = enumerate(map(_columns, rows[:_TITLE_ROWS]))
    top, columns = max(headings, key=lambda found: len(found[1]), default=(0, {}))
    if not columns:
        return
    width = max(at for at, heading in enumerate(rows[top], 1) if heading)
    numbers = [row[columns[key]] for key in ("scale", "offset") if key in columns for row in rows[top + 1 :]]
    decimal_commas = any("," in number for number in numbers)
    for number, row in enumerate(rows[top + 1 :], top + 2):
        where = f"{source}, row {number}"
        cells = {key: row[at] for key, at in columns.items() if row[at].casefold() not in _EMPTY}
        if "tag" not in cells or row == rows[top] or row[0].startswith("# "):
            continue
        if any(row[width:]):
            raise SettingsError(f"{where}: more cells than headings. Add a heading, or quote a cell with a separator.")
        entry = {}
        for key, text in cells.items():
            try:
                entry[key] = _read(key, text, decimal_commas)
            except ValueError as error:
                raise SettingsError(f"{where}: {key} {text[:80]!r} {error}.") from None
        yield where, entry


def _read(key: str, text: str, decimal_commas: bool) -> Any:
    if _FAILED_FORMULA.fullmatch(text):
        raise ValueError("is a formula that failed. Mend it, or leave the cell empty")
    if key in ("scale", "offset"):
        if decimal_commas and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise ValueError("could be thousands or decimals. Write it without the dot, or with a fourth decimal")
        if (number := _number(text)) == 0 and key == "scale":
            raise ValueError("would make every reading the same. Leave the cell empty")
        return number
    if key == "words":
        return _words(text)
    if key in ("ignore", "hex"):
        if text.casefold() not in _YES | _NO:
            raise ValueError("is neither yes nor no")
        return text.casefold() in _YES
    if "\n" in text:
        raise ValueError("runs over several lines. Look for a quote that is not closed")
    text = re.sub("^'(?=[-=+@])", "", text.replace("\N{NO-BREAK SPACE}", " "))  # What keeps =P1 from being a formula.
    return _assets(text) if key == "asset" else text


def _assets(text: str) -> str | tuple[str, ...]:
    """One asset's name, or patterns for the assets that share a tag: `P1; P2`, `P1, P2` or `pump-*`."""
    members = [member.strip() for member in re.split(";" if ";" in text else ",", text) if member.strip()]
    if ";" not in text and not all(re.fullmatch(r"\S*[\d*]\S*", member) for member in members):
        members = [text]  # As in `Pump 1, north`.
    return tuple(member.replace("[", "[[]") for member in members) if len(members) > 1 or "*" in text else text


def _number(text: str) -> float:
    above, slash, below = text.partition("/")
    try:
        top, bottom = parse_number(above.strip()), parse_number(below.strip()) if slash else 1.0
    except ValueError:
        raise ValueError("could be thousands or decimals. Write it without the comma, or with a dot") from None
    if top is None or not bottom or not math.isfinite(top / bottom):
        raise ValueError("is not a number. Write it as 0.1, 0,1 or 1/10")
    return top / bottom


def _words(text: str) -> dict[str, float]:
    pairs = [re.split("[=:]", pair, maxsplit=1) for pair in _BETWEEN_WORDS.split(text) if pair.strip()]
    try:
        return {word.strip(): _number(number) for word, number in pairs}
    except ValueError:
        raise ValueError("is not a list of words with numbers. Write it as RUN=1; STOP=0") from None

"""Turn the tag names of a gateway or a historian into assets and sensors."""

from __future__ import annotations

import glob
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from forefault.errors import ForefaultError, SettingsError
from forefault.patterns import TagPattern, fill
from forefault.spreadsheets import read_sheets
from forefault.times import HOUR
from forefault.values.keys import SWITCH_WORDS, is_bookkeeping, words
from forefault.values.numbers import parse_number

if TYPE_CHECKING:
    from forefault.settings import Settings

# A sensor that several assets share, such as the ambient temperature, goes with each member's own readings.
#
# Each line of a member takes the shared sensor's latest reading. So sharing makes no line of its own: it cannot keep a
# dead member alive, move its clock, or make its readings late. And its own pace, in an export or live, does not matter.

OLDEST = 2 * HOUR
"""A shared reading that is older than this says nothing about a line. Weather services report hourly, and late."""
_SITE_WIDE = re.compile(
    r"(.* )?(amb|ambient|outdoor|outside|weather|meteo|oat|atmospheric|barometric|header|line ?speed|aussen\w*|außen\w*"
    r"|umgebung\w*|room temp\w*)( .*)?"
)


def looks_shared(name: str) -> bool:
    """Whether a name is that of the weather, a header or a line, and not of one machine."""
    return _SITE_WIDE.fullmatch(words(name).rstrip("0123456789")) is not None


# Read a tag list, as kept in a spreadsheet: one row a tag.

TagRow = dict[str, Any]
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


def read_tag_list(path: Path) -> dict[str, list[TagRow]]:
    """Each tag's rows, the narrowest first."""
    try:
        sheets = read_sheets(path)
    except (ForefaultError, OSError) as error:
        raise SettingsError(f"tags.file: {error}") from None
    listed: dict[str, dict[Any, TagRow]] = {}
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


def _scoped(entries: dict[Any, TagRow]) -> list[TagRow]:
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


def _entries(rows: list[list[str]], source: str) -> Iterator[tuple[str, TagRow]]:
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


# Apply the tag list and the tag rules to one name.

_KEYS = ("asset", "sensor", "unit", "scale", "offset", "words", "ignore", "hex")


@dataclass(frozen=True, slots=True)
class Tag:
    """Where one tag's values go. A reading is `value * scale + offset`, after a word has become its number."""

    asset: str | None
    sensor: str
    unit: str | None
    scale: float
    offset: float
    words: Mapping[str, float]  # The keys are case-folded.
    mapped: bool  # A rule or a row of the tag list spoke of it.
    hex: bool | None = None
    is_bookkeeping: bool = False  # By its name, and the settings do not ask for it.
    shares: tuple[Tag, ...] = ()  # Where else it goes. The asset of each is a pattern for its members.
    # member: its sender is one of them. given: it is not. presumed: likewise, unless the tag turns out to be private.
    # private: it is listed for several assets, and one of those sends it itself.
    sharing: Literal["member", "given", "presumed", "private"] | None = None

    @property
    def is_away(self) -> bool:
        """Whether the tag goes only to other assets. Its sender then does not become an asset."""
        return self.sharing in ("given", "presumed")

    def word(self, text: str) -> float | None:
        """The number that a word stands for, before scaling."""
        return self.words.get(text.strip().casefold())

    def on(self, asset: str | None) -> Tag:
        """The same tag as an ordinary sensor of one asset."""
        return replace(self, asset=asset, shares=(), sharing=None)


class TagMap:
    """The tag list, then every rule that matches, in order. Where two say the same kind of thing, the first wins."""

    def __init__(self, settings: Settings) -> None:
        tags = settings.tags
        self.listed = read_tag_list(settings.path(tags.file)) if tags.file else {}
        self._rules = [(TagPattern(rule.match), rule) for rule in tags.rules]
        self._words = SWITCH_WORDS | _folded(tags.words)
        self._keep_others = tags.others == "keep"
        rows = [row for own in self.listed.values() for row in own]
        self.words = {
            word
            for one in (tags.words, *(rule.words for rule in tags.rules), *(row.get("words", {}) for row in rows))
            for word in _folded(one)
        }
        """All that stand for a number somewhere."""
        given = [rule.members or None for rule in tags.rules] + [row.get("asset") for row in rows]
        self.assets = frozenset(name for row in rows for name in _members(row.get("asset", ()), escape=False))
        """Those that the tag list names."""
        owners = [(rule.match, rule.within) for rule in tags.rules if rule.asset]
        self.may_share = (
            len(set(owners)) < len(owners)
            or any(map(_is_group, given))
            or any(len(own) > 1 for own in self.listed.values())
        )

    def resolve(self, tag: str, asset: str | None = None) -> Tag | None:
        """Map a tag, given the asset that its topic or file names. None means that it is ignored."""
        rows = self.listed.get(tag.strip())
        if rows is None and tag.isdecimal():  # A program that took the column for numbers saves 40001.0.
            rows = self.listed.get(f"{tag}.0")
        rows = [{"ignore": False} | row for row in rows or ()]
        rules = list(self._from_rules(tag, asset))
        entries = [row for row in rows if row.get("within", asset) == asset] + rules
        placing = [entry for entry in entries if "asset" in entry]
        # Rows or rules that differ only in their asset would hide one another, so each stands for a member.
        peers = [one for one in placing if all(one.get(key) == placing[0].get(key) for key in ("match", "within"))]
        if len({one["asset"] for one in peers}) > 1 or (peers and _is_group(peers[0]["asset"])):
            return self._shared(tag, asset, peers, rules)
        own = self._tag(tag, asset, entries)
        # A row for each of several assets: is it a sensor that each has, or one that they share?
        each = [row for row in rows if "asset" in row and row.get("within") == row["asset"]]
        if len(each) < 2 or any(one not in each and one not in rules for one in placing):
            return own
        if looks_shared(tag) or looks_shared(each[0].get("sensor", "")):
            return self._shared(tag, asset, each, rules)
        if any(row["asset"] == asset for row in each):
            return own and replace(own, sharing="private")
        if any(_family(row["asset"]) == _family(asset or "") for row in each):
            return own
        shared = self._shared(tag, asset, each, rules)
        return (
            replace(own, words=shared.words, shares=shared.shares, sharing="presumed")
            if own and shared
            else shared or own
        )

    def _shared(self, tag: str, sender: str | None, peers: list[TagRow], rules: list[TagRow]) -> Tag | None:
        shares = tuple(
            share.on(member)
            for peer in peers
            if (share := self._tag(tag, sender, [peer, *rules]))
            for member in _members(peer["asset"])
        )
        if at_home := next((share for share in shares if fnmatchcase(sender or "", share.asset or "")), None):
            return replace(at_home, asset=sender, shares=shares, sharing="member")
        return replace(shares[0], asset=sender, shares=shares, sharing="given") if shares else None

    def _tag(self, tag: str, asset: str | None, entries: list[TagRow]) -> Tag | None:
        said: dict[str, Any] = {}
        words = self._words
        for entry in reversed(entries):
            said |= entry
            words = words | _folded(entry["words"]) if entry.get("words") else words
        if said.get("ignore") or not (entries or self._keep_others):
            return None
        sensor, scale, offset = said.get("sensor", tag), said.get("scale", 1.0), said.get("offset", 0.0)
        is_asked_for = "ignore" in said or any(entry.get("match") == tag for entry in entries) or sensor not in tag
        unwanted = not is_asked_for and (is_bookkeeping(sensor) or ("._" in tag and is_bookkeeping(tag)))
        owner, unit = said.get("asset", asset), said.get("unit")
        return Tag(owner, sensor, unit, scale, offset, words, bool(entries), said.get("hex"), unwanted)

    def _from_rules(self, tag: str, asset: str | None) -> Iterator[TagRow]:
        for pattern, rule in self._rules:
            found = pattern.match(tag)
            if found is None or (rule.within and not fnmatchcase(asset or "", rule.within)):
                continue
            entry = {key: value for key in (*_KEYS, "match", "within") if (value := getattr(rule, key)) is not None}
            names = {"tag": tag, "asset": asset or ""} | found
            if "sensor" in entry or "sensor" in found:
                entry["sensor"] = fill(entry.get("sensor", "{sensor}"), names)
            if members := rule.members:
                literal = {key: glob.escape(text) for key, text in names.items()}
                entry["asset"] = tuple(fill(member.replace("[", "[[]"), literal) for member in members)
            elif "asset" in entry or "asset" in found:
                entry["asset"] = fill(entry.get("asset", "{asset}"), names)
            yield entry


def _is_group(asset: Any) -> bool:
    return isinstance(asset, tuple)


def _members(asset: str | tuple[str, ...], *, escape: bool = True) -> tuple[str, ...]:
    """Patterns for `fnmatch`."""
    return asset if isinstance(asset, tuple) else (glob.escape(asset) if escape else asset,)


def _family(asset: str) -> str:
    """An asset's name without its numbers, so that pump-1 and pump-3 count as one kind."""
    return re.sub(r"\d+", "0", asset)


def _folded(words: Mapping[str, float]) -> dict[str, float]:
    return {word.strip().casefold(): number for word, number in words.items()}

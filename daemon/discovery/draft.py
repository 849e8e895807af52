"""Draft a configuration for what was heard. Each guess is tried on the names heard, and dropped if it loses one."""

from __future__ import annotations

import copy
import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml
from msgspec.structs import replace

from daemon.decoding.routes import Naming, Route, Router
from daemon.decoding.sparkplug import address_of
from daemon.discovery.listening import Carried, StreamTally, some
from daemon.discovery.matching import ExportedTag, LiveSensor, Match, as_tag_list, propose
from forefault.errors import SettingsError
from forefault.settings import Settings
from forefault.settings.inputs import DEFAULT_SOURCES, SourceSettings, TagSettings
from forefault.settings.validation import Tree, convert
from forefault.tags import Tag, TagMap, looks_shared
from forefault.text import printable
from forefault.values.fields import Reason, Refused
from forefault.values.gateways import asset_in, by_plain_key, is_part
from forefault.values.keys import is_bookkeeping

Place = tuple[str, str]
_NAMES_ARE_NOT_PATHS = ("bare", "json", "telegraf", "influx", "thingsboard", "sparkplug", "sparkplug-json")
_MOST_SPELLED_OUT, _MOST_MEMBERS = 200, 60
_WEATHER_STATION = re.compile(r"(?i)(weather|meteo|wetter|ambient|outdoors?|outside)[-_ ]?(station|mast)?[-_ ]?\d*")
_ADVICE = {
    Reason.NO_ZONE: "Times without a zone come on {}. Add timezone, such as Europe/Berlin, to that source.",
    Reason.UNKNOWN_QUALITY: "Unclear quality codes come on {}. Add quality: opc-ua, opc-da or flag to that source.",
    Reason.NAME_CLASH: "Names clashed on {}. Listen again, to see whether these settings have cured this: {}.",
    Reason.DOUBTFUL_NUMBER: "On {}, {}.",
}


class Draft(NamedTuple):
    settings: str
    tag_list: str | None


def draft(
    tally: StreamTally, patterns: Sequence[str], exported: Sequence[ExportedTag] = (), tag_list: Path | None = None
) -> Draft:
    """The present settings, with sources and tag rules for the topics that gave readings.

    Exported tags that these do not give a live sensor's name get a list, which is to be saved as `tag_list`.
    """
    settings = tally.settings
    fruitful = {
        topic
        for topic, one in tally.topics.items()
        if one.sensors or {Reason.UNKNOWN_QUALITY, Reason.DOUBTFUL_NUMBER} & one.counts.keys()
    }
    heard = [one for one in tally.carried if one.topic in fruitful or one.format == "sparkplug"]
    heard = [one for one in heard if not is_bookkeeping(one.name)]
    tree = _portable(settings)
    kept = tree.get("sources", [{"topic": source.topic} for source in DEFAULT_SOURCES])
    sources = [{"topic": pattern} for pattern in patterns] + kept
    routes = _routes(heard, sources, settings)
    sources += _new_sources([one for one in heard if one.topic not in routes], settings)
    if "sources" not in tree:
        used = {route.source.settings.topic for route in routes.values()}
        sources = [source for source in sources if source not in kept or source["topic"] in used] or kept
    tree["sources"] = sources
    if not (settings.tags.file or settings.tags.rules) and (rules := _new_rules(heard, sources, settings)):
        tree.setdefault("tags", {})["rules"] = rules
    if sharing := _sharing_rules(_tags(heard, sources, tree.get("tags", {}), settings), tally):
        tree.setdefault("tags", {})["rules"] = sharing + tree.get("tags", {}).get("rules", [])
    tags = _tags(heard, sources, tree.get("tags", {}), settings)
    remarks = list(_remarks(tally, tags, sharing, has_export=bool(exported)))
    listing = None
    if matches := _matches(exported, tags, tree, tally):
        listing = as_tag_list(matches, (naming.tag for naming, _ in tags.values()))
        unsure = sum(bool(match.doubt) for match in matches)
        remarks.append(
            f"{tag_list} matches {len(matches):,} exported tags to live ones. Review it: {unsure:,} marked unsure."
        )
        if settings.tags.file:
            remarks.append(f"Copy its rows into {settings.tags.file}, which is the list in use.")
        else:
            tree.setdefault("tags", {})["file"] = tag_list and tag_list.name
    elif exported:
        remarks.append("They give every exported tag the name of a live sensor.")
    comments = "".join(f"# {printable(line)}\n" for line in remarks)
    return Draft(comments + yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, width=120), listing)


def _portable(settings: Settings) -> Tree:
    """The settings as written, with paths that hold wherever the draft is saved."""
    tree: Tree = copy.deepcopy(settings.origin.tree)
    if "state_dir" in tree:
        tree["state_dir"] = str(settings.state_path.absolute())
    for section in (tree.get("mqtt") or {}, tree.get("tags") or {}):
        for key, value in section.items():
            if key.endswith("file") and value:
                section[key] = str(settings.path(value).absolute())
    return tree | {"mqtt": (tree.get("mqtt") or {}) | {"host": settings.mqtt.host, "port": settings.mqtt.port}}


def _routes(heard: Sequence[Carried], sources: list[Tree], settings: Settings) -> dict[str, Route]:
    router = Router(replace(settings, sources=convert(sources, tuple[SourceSettings, ...])))
    routes = {}
    for topic in {one.topic for one in heard}:
        with suppress(Refused):
            if route := router.route(topic):
                routes[topic] = route
    return routes


def _tags(
    heard: Sequence[Carried], sources: list[Tree], tags: Tree, settings: Settings
) -> dict[Carried, tuple[Naming, Tag]]:
    """What these settings make of each name. One that they lose is left out."""
    try:
        routes = _routes(heard, sources, settings)
        mapping = TagMap(replace(settings, tags=convert(tags, TagSettings)))
    except SettingsError:
        return {}
    found = {}
    for one in heard:
        with suppress(Refused, KeyError):
            naming = routes[one.topic].name(one.name, one.labels, one.format)
            if tag := mapping.resolve(naming.tag, naming.asset):
                found[one] = (naming, tag)
    return found


def _places(heard: Sequence[Carried], sources: list[Tree], tags: Tree, settings: Settings) -> dict[Carried, Place]:
    return {one: (tag.asset or "", tag.sensor) for one, (_, tag) in _tags(heard, sources, tags, settings).items()}


def _distinct(heard: Sequence[Carried], sources: list[Tree], tags: Tree, settings: Settings) -> int:
    places = _places(heard, sources, tags, settings)
    return len(set(places.values())) if len(places) == len(heard) else -1


def _new_sources(heard: Sequence[Carried], settings: Settings) -> list[Tree]:
    groups: dict[tuple[object, ...], list[Carried]] = defaultdict(list)
    for one in heard:
        groups[group_of(one)].append(one)
    sources: list[Tree] = []
    for group in groups.values():
        best = max(guess_source(group), plain_source(group), key=lambda one: _distinct(group, [one], {}, settings))
        if best not in sources:
            sources.append(best)
    # The first source that matches reads a topic, so the narrow ones go first.
    sources.sort(key=lambda source: sum(map(source["topic"].count, "{+#")))
    plain = [dict(pairs) for pairs in dict.fromkeys(tuple(plain_source(group).items()) for group in groups.values())]
    return max(sources, plain, key=lambda choice: _distinct(heard, choice, {}, settings))


def _new_rules(heard: Sequence[Carried], sources: list[Tree], settings: Settings) -> list[Tree]:
    places = _places(heard, sources, {}, settings)
    by_asset: dict[str, list[Carried]] = defaultdict(list)
    for one, (asset, _) in places.items():
        if one.format not in _NAMES_ARE_NOT_PATHS:
            by_asset[asset].append(one)
    rules: list[Tree] = []
    taken = set(places.values())
    for asset, group in by_asset.items():
        before = {places[one] for one in group}
        guessed = guess_rules([sensor for _, sensor in before], asset)
        after = set(_places(group, sources, {"rules": guessed}, settings).values())
        if len(after) == len(before) and taken.isdisjoint(after - before):
            rules += guessed
            taken |= after
    return _for_exports_too(rules, heard, sources, settings)


def _for_exports_too(
    rules: list[Tree], heard: Sequence[Carried], sources: list[Tree], settings: Settings
) -> list[Tree]:
    """A rule that holds `within` one topic would miss the same tags in a historian's export.

    One that begins with fixed text can hold everywhere. `{asset}_{sensor}` would split `bearing_temp` too, so each of
    its machines is spelled out.
    """
    before, after = _places(heard, sources, {}, settings), _places(heard, sources, {"rules": rules}, settings)
    wider = [rule if rule["match"].startswith("{") else _without(rule, "within") for rule in rules]
    mapping = TagMap(replace(settings, tags=convert({"rules": wider}, TagSettings)))
    machines = {
        (tag.removesuffix(after[one][1]), after[one][0])
        for one, (_, tag) in before.items()
        if one in after and tag != after[one][1] and (found := mapping.resolve(tag)) and not found.mapped
    }
    if len(machines) <= _MOST_SPELLED_OUT:
        wider += [{"match": f"{start}{{sensor}}", "asset": asset} for start, asset in sorted(machines)]
    return wider if _places(heard, sources, {"rules": wider}, settings) == after else rules


def _without(rule: Tree, key: str) -> Tree:
    return {name: value for name, value in rule.items() if name != key}


def _sharing_rules(tags: dict[Carried, tuple[Naming, Tag]], tally: StreamTally) -> list[Tree]:
    """Rules that give all machines the weather, a header's pressure or a line's speed, where one asset has it."""
    found = {
        (tag.asset or "", tag.sensor): (naming, tag)
        for one, (naming, tag) in tags.items()
        if tally.carried[one] is not None
    }
    site_wide = [
        place for place in found if looks_shared(place[1]) or _WEATHER_STATION.fullmatch(place[0].rpartition("/")[2])
    ]
    machines = sorted({asset for asset, _ in found.keys() - site_wide})
    uses, senders = Counter(sensor for _, sensor in found), Counter(naming.tag for naming, _ in found.values())
    rules = []
    for asset, sensor in site_wide:
        naming, tag = found[asset, sensor]
        is_rare = uses[sensor] == 1 or asset not in machines
        if (
            tag.shares
            or not is_rare
            or machines in ([], [asset])
            or set("{}*") & set(f"{naming.tag}{sensor}{machines}")
        ):
            continue
        is_clear = looks_shared(sensor) and uses[sensor] == 1
        rule: Tree = {"match": naming.tag} | (
            {} if looks_shared(naming.tag) and senders[naming.tag] == 1 else {"within": glob.escape(naming.asset)}
        )
        members = machines if len(machines) <= _MOST_MEMBERS else "*"
        rules.append(
            rule
            | {"asset": copy.copy(members), "sensor": sensor if is_clear else f"{asset.rpartition('/')[2]}_{sensor}"}
        )
    return rules


def _matches(
    exported: Sequence[ExportedTag], tags: dict[Carried, tuple[Naming, Tag]], tree: Tree, tally: StreamTally
) -> list[Match]:
    if not exported:
        return []
    mapping = TagMap(replace(tally.settings, tags=convert(tree.get("tags", {}), TagSettings)))

    def place(tag: Tag) -> object:
        return tuple((one.asset, one.sensor) for one in tag.shares or [tag])

    live = {place(tag): LiveSensor(tag, tally.carried[one]) for one, (_, tag) in tags.items()}
    # What a rule shares is in its place, though a gateway may also copy it to each asset.
    given = {one: place(tag) for one in exported if (tag := mapping.resolve(one.name, one.owner)) and not tag.shares}
    found = set(given.values())
    return propose(
        [one for one, own in given.items() if own not in live], [one for own, one in live.items() if own not in found]
    )


def _remarks(
    tally: StreamTally, tags: dict[Carried, tuple[Naming, Tag]], sharing: list[Tree], *, has_export: bool
) -> Iterator[str]:
    yield "Drafted by forefault listen. Each asset should be one machine: it gets a model and alerts of its own."
    assets = sorted({tag.asset or "" for _, tag in tags.values() if not tag.is_away})
    yield f"These settings give the assets {some(assets, 20)}."
    if sharing:
        names = some((rule["sensor"] for rule in sharing), 10)
        yield f"They share {names} among the machines. In those rules, keep only the machines that it acts on."
    if not has_export:
        yield "Exports for forefault train must give the same names. To have them matched, draft again with --export."
    for reason, advice in _ADVICE.items():
        if topics := [topic for topic, one in tally.topics.items() if reason in one.counts]:
            yield advice.format(some(topics), tally.topics[topics[0]].details[reason])


# Guess, from what a group of similar topics carries, which part of a topic, label or tag is the machine.

_LIKE_A_MACHINE = re.compile(r"(?![vV]\d+$).*\d")  # p101 and pump-7, but not v1.
_KIND_OF_MESSAGE = re.compile(r"_.*|sensors?|data|telemetry|state|values?|json|metrics|raw|default|up", re.IGNORECASE)
_CODE_AND_NAME = re.compile(r"[A-Za-z]{1,8}-?\d+_.+")  # P114_Flow
_NOT_LITERAL = frozenset("{}*+#")


def group_of(carried: Carried) -> tuple[object, ...]:
    """Topics in one group can share one source."""
    if address := address_of(carried.topic):
        return (address.root, address.group)
    levels = carried.topic.split("/")
    return (next(filter(None, levels), ""), len(levels), carried.format, bool(carried.name))


def plain_source(group: Sequence[Carried]) -> Tree:
    """A source that guesses nothing: each topic is an asset, unless its messages name one."""
    if address := address_of(group[0].topic):
        return {"topic": f"{address.root}/{_literal({address.group})}/#"}
    return {"topic": "/".join(map(_literal, _levels(group)))}


def guess_source(group: Sequence[Carried]) -> Tree:
    """Where the parts of a machine have sensors of one name, the part joins the name."""
    parts: dict[tuple[object, ...], set[object]] = defaultdict(set)
    whole = []
    for one in group:
        labels = tuple(pair for pair in one.labels if not is_part(pair[0], one.format) or one.name == "value")
        whole.append(one._replace(labels=labels))
        for key, value in set(one.labels) - set(labels):
            parts[key, whole[-1]].add(value)
    part = next((place[0] for place, values in parts.items() if len(values) > 1), None)
    return _of_machines(whole) | ({"sensor": f"{{{part}?}}.{{sensor}}"} if part and part != "NodeId" else {})


def _of_machines(group: Sequence[Carried]) -> Tree:
    source = plain_source(group)
    if address_of(group[0].topic):
        devices = {(address.node, address.device) for one in group if (address := address_of(one.topic))}
        named = [device for _, device in devices if device]
        if len(set(named)) < len(named):
            source["asset"] = "{node}-{asset}"
        return source
    labels: dict[str, set[object]] = defaultdict(set)
    for one in group:
        for key, value in one.labels:
            labels[key].add(value)
    if asset_in(by_plain_key(dict.fromkeys(labels, "any"))):
        return source
    # Machines have names in common. A label whose values have none, such as a node's id, tells sensors apart.
    names = {key: len({(one.name, dict(one.labels).get(key)) for one in group}) for key in labels}
    least = len({one.name for one in group})
    of_sensors = ("name", "sensor", "tag", "topic") if any(one.name == "value" for one in group) else ("sensor", "tag")
    if varying := [key for key in labels if names[key] > least and key not in of_sensors]:
        return source | {"asset": f"{{{max(varying, key=lambda key: (names[key], key != 'name', -len(labels[key])))}}}"}
    return _from_topic(group) or source


def guess_rules(names: Sequence[str], within: str) -> list[Tree]:
    """Rules for tags such as Utilities.P106.Flow, in which the part before the last is the machine."""
    scope = {"within": glob.escape(within)}
    if all(map(_CODE_AND_NAME.fullmatch, names)):
        return [{"match": "{asset}_{sensor}"} | scope]
    mark = max("./:", key=lambda mark: sum(mark in name for name in names))
    paths = [name.split(mark) for name in names if mark in name and not name.rpartition(mark)[2].isdecimal()]
    if 2 * len(paths) < len(names):
        return []
    rules = []
    for depth in sorted(set(map(len, paths)), reverse=True):
        owners = {tuple(path[:-1]) for path in paths if len(path) == depth}
        *above, machines = map(set, zip(*owners, strict=True))
        parts = [_literal(values, f"{{part{number}}}") for number, values in enumerate(above, 1)]
        rule = {"match": mark.join([*parts, "{asset}", "{sensor}"])} | scope
        rules.append(rule | _qualified(parts, len(machines) < len(owners)))
    return rules


def _from_topic(group: Sequence[Carried]) -> Tree | None:
    levels = _levels(group)
    last = len(levels) - 1
    start = next((number for number, values in enumerate(levels) if values != {""}), 0) + 1
    places = [
        number
        for number in range(start, last + 1 if group[0].name else last)
        if "" not in levels[number] and not all(map(_KIND_OF_MESSAGE.fullmatch, levels[number]))
    ]
    if not places:
        return None
    at = max(places, key=lambda n: (all(map(_LIKE_A_MACHINE.match, levels[n])), len(levels[n]) > 1, n))
    above = [_literal(values, f"{{level{number}}}") for number, values in enumerate(levels[:at], 1)]
    below = list(map(_literal, levels[at + 1 :]))
    if "+" in below or not group[0].name:
        fixed = below.index("+") if "+" in below else len(below) - 1
        below[fixed:] = ["{sensor}" if fixed == len(below) - 1 else "{sensor#}"]
    owners = {tuple(one.topic.split("/")[: at + 1]) for one in group}
    return {"topic": "/".join([*above, "{asset}", *below])} | _qualified(above, len(levels[at]) < len(owners))


def _qualified(above: list[str], needed: bool) -> Tree:
    """Where two places each have a machine of one name, the place joins the name."""
    return {"asset": "-".join([part for part in above if part.startswith("{")] + ["{asset}"])} if needed else {}


def _levels(group: Sequence[Carried]) -> list[set[str]]:
    return list(map(set, zip(*(topic.split("/") for topic in {one.topic for one in group}), strict=True)))


def _literal(values: set[str], otherwise: str = "+") -> str:
    value = min(values)
    return value if len(values) == 1 and value.isprintable() and _NOT_LITERAL.isdisjoint(value) else otherwise

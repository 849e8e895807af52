"""Turn what an operator typed into a label, and show labels."""

from __future__ import annotations

import msgspec

from forefault.display import local_time, named, table
from forefault.errors import ForefaultError, SettingsError
from forefault.history import AlertPeriod, History, Outcome
from forefault.labels import FAULTS, Kind, Label, Labels, operator
from forefault.settings import AssetSettings, Settings
from forefault.times import DAY, HOUR, format_duration, format_time, now
from lstm_model.versions import ModelStore

_MOST_WINDOWS_AHEAD = 48


def draft(
    settings: Settings,
    asset: str,
    kind: Kind,
    alert: str | None,
    start: int | None,
    end: int | None,
    note: str,
    by: str | None = None,
) -> Label:
    history = History(settings.state_path)
    if asset not in (known := _known(settings)):
        named([asset], known)
        raise SettingsError("Label one asset at a time, by its name.")
    newest = history.newest(asset)
    # A replay or a gateway with a wrong clock has a present of its own.
    present = now() if newest is None or 0 <= now() - newest < HOUR else newest + 1
    if kind == "overhaul":
        if alert or end is not None:
            raise SettingsError("An overhaul is one moment. Give --at, the time when the machine was back in order.")
        start = end = present if start is None else start
    elif start is None:
        if end is not None:
            raise SettingsError("--until needs --from.")
        chosen = _alert(history.alerts(asset), asset, alert)
        alert, start, end = chosen.id, chosen.start, chosen.end
    elif alert:
        raise SettingsError("Give --alert or --from, not both.")
    elif end is not None and end <= start:
        raise SettingsError("--until must be later than --from.")
    if start > max(now(), present) + DAY:
        raise SettingsError(f"{format_time(start)} is in the future. Label what has happened.")
    own = settings.for_asset(asset)
    if kind == "normal" and end is not None and end > max(now(), present) + _MOST_WINDOWS_AHEAD * own.window:
        raise SettingsError("--until is in the future, where a real fault would be learned as normal. Leave it out.")
    end = max(present, start + own.step) if end is None else end  # Never open, since a real fault may follow.
    return Label(kind=kind, start=start, end=end, alert=alert, note=note, by=by or operator(), created=now())


def take_effect(settings: Settings, asset: str) -> Outcome | None:
    """Bring the current model up to date with the asset's normal labels. None if it already is."""
    from lstm_model.refresh.trainer import Trainer

    return Trainer(settings).apply_labels(asset)


def _known(settings: Settings) -> set[str]:
    state = settings.state_path
    return {*History(state).assets(), *ModelStore(state).assets(), *Labels(state).assets()}


def _alert(alerts: list[AlertPeriod], asset: str, wanted: str | None) -> AlertPeriod:
    if wanted is None:
        about_the_machine = [alert for alert in alerts if alert.kind != "sensor"]
        if not about_the_machine:
            raise ForefaultError(f"{asset} has had no alert to mark. Give a period, with --from and --until.")
        return max(about_the_machine, key=lambda alert: (alert.end is None, alert.start))
    matching = [alert for alert in alerts if alert.id.startswith(wanted.lower())]
    if len(matching) != 1:
        raise ForefaultError(
            f"{len(matching)} alerts of {asset} have an id that starts with {wanted}. See forefault alerts."
        )
    return matching[0]


def consequence(kind: Kind, settings: AssetSettings) -> str:
    """What a label of this kind does, for whoever is about to give it."""
    if kind == "overhaul":
        learning = format_duration(settings.refresh.learning_period)
        return (
            f"A new baseline follows after {learning}, with nothing from before. Until then the old model keeps watch."
        )
    if kind == "normal":
        return "Its alert ends, and its sensors may go as far again without one, with any wear that is in them now."
    found = ", and a new model must still find it" if kind in FAULTS else ""
    return f"Refreshes will not learn from it{found}. An alert stands until the readings are as expected again."


def describe(label: Label, settings: Settings) -> str:
    start = local_time(label.start, settings.timezone)
    if label.kind == "overhaul":
        return f"label {label.number}, an overhaul at {start}"
    alert = f" (alert {label.alert})" if label.alert else ""
    return f"label {label.number}, {label.kind} from {start} until {_end(label, settings)}{alert}"


def _end(label: Label, settings: Settings) -> str:
    return "-" if label.kind == "overhaul" else local_time(label.end, settings.timezone)


def listed(settings: Settings, pattern: str | None, *, as_json: bool) -> str | bytes:
    labels = Labels(settings.state_path)
    assets = sorted(named([pattern], _known(settings))) if pattern else labels.assets()
    found = [(asset, label) for asset in assets for label in labels.of(asset)]
    if as_json:
        return msgspec.json.encode([{"asset": asset} | _fields(label) for asset, label in found])
    if not found:
        return "No labels."
    lines = (
        (
            asset,
            str(one.number),
            one.kind,
            local_time(one.start, settings.timezone),
            _end(one, settings),
            one.by,
            one.note,
        )
        for asset, one in found
    )
    return table(("asset", "number", "kind", "from", "until", "by", "note"), lines)


def _fields(label: Label) -> dict[str, object]:
    times = {name: getattr(label, name) for name in ("start", "end", "created")}
    return msgspec.structs.asdict(label) | {name: format_time(time) for name, time in times.items() if time is not None}

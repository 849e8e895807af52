"""Everything that a monitor remembers, and its stored form.

Format 2 is one byte, then MessagePack in which every record is a map by field name. So classes may be renamed, fields
reordered or removed, and new ones added with a default. Renaming a field needs a new format.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import numpy as np

from forefault.errors import ForefaultError
from forefault.pipeline.alerts.book import BookState
from forefault.pipeline.alerts.causes import AnomalyState
from forefault.pipeline.alerts.limits import LimitState
from forefault.pipeline.alerts.sensors import SensorState
from forefault.pipeline.alerts.silence import SilenceState
from forefault.pipeline.detector import Decisions
from forefault.pipeline.grid import NEVER
from forefault.pipeline.messages import Counts
from forefault.pipeline.scoring import ScorerState
from forefault.pipeline.watermark import WatermarkState

FORMAT = 2


class MonitorState(msgspec.Struct):
    counts: Counts = msgspec.field(default_factory=Counts)
    watermark: WatermarkState = msgspec.field(default_factory=WatermarkState)
    book: BookState = msgspec.field(default_factory=BookState)
    anomaly: AnomalyState = msgspec.field(default_factory=AnomalyState)
    sensors: SensorState = msgspec.field(default_factory=SensorState)
    silence: SilenceState = msgspec.field(default_factory=SilenceState)
    limits: LimitState | None = None
    scorer: ScorerState | None = None
    latest: Decisions | None = None  # The last step's decision, if it had one.
    last_step: Literal["none", "scored", "unscored", "stopped"] = "none"
    awaited: tuple[str, ...] = ()  # Sensors without a value at the last step.
    backlog: tuple[int, int] | None = None  # Alerts wait until this event time or, at the latest, this wall time.
    model_error: str | None = None


def _pack(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.dtype.str, array.shape, array.tobytes()


def _unpack(_: type, packed: Any) -> np.ndarray:
    kind, shape, data = packed
    return np.frombuffer(data, kind).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack)
_DECODER = msgspec.msgpack.Decoder(MonitorState, dec_hook=_unpack)


def dump(state: MonitorState) -> bytes:
    return bytes([FORMAT]) + _ENCODER.encode(state)


def load(snapshot: bytes, asset: str) -> MonitorState:
    if snapshot and snapshot[0] > FORMAT:
        raise ForefaultError(
            f"{asset}: the saved state has format {snapshot[0]}, and this Forefault reads {FORMAT}. Upgrade Forefault."
        )
    try:
        if snapshot[:1] == b"\1":
            return _DECODER.decode(_ENCODER.encode(_from_format_1(msgspec.msgpack.decode(snapshot[1:]))))
        return _DECODER.decode(memoryview(snapshot)[1:])
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise ForefaultError(f"{asset}: the saved state is damaged ({error}).") from None


def _from_format_1(stored: Any) -> dict[str, Any]:
    """Format 1 kept most records as lists. These are the names of their fields, in order."""

    def named(fields: Any, names: str) -> Any:
        return fields and dict(zip(names.split(), fields, strict=True))

    def latches(by_name: dict[str, Any]) -> dict[str, Any]:
        return {name: named(fields, latch) for name, fields in by_name.items()}

    latch = "severity since high severe calm doubt time cleared returns"
    state = named(
        stored,
        "counts clock intake book anomaly sensors limits scorer latest last_step awaited quiet_since longest_gap "
        "backlog model_error",
    )
    clock = named(state["clock"], "arrived skew excused refused behind doubted heard overdue")
    state["watermark"] = clock | named(state["intake"], "newest sealed waiting") | {"refused": None, "behind": None}
    state["book"] = book = named(state["book"], "entries shelves outgoing rewinds")
    book["entries"] = {slot: named(entry, "latest raised worded published") for slot, entry in book["entries"].items()}
    state["anomaly"] = _as_a_cause(named(state["anomaly"][0], latch), state["anomaly"][1] or "")
    state["latest"] = state["latest"] and _with_sensor_scores(state["latest"])
    state["sensors"] = {"latches": latches(state["sensors"][0]), "floods": state["sensors"][1]}
    if limits := named(state["limits"], "sensors times values latches suspected announced"):
        state["limits"] = limits | {"latches": latches(limits["latches"])}
    if scorer := named(state["scorer"], "version sensors period grid rows memory"):
        grid = named(scorer["grid"], "names last seen level rested row heard began running stopped")
        state["scorer"] = scorer | {"grid": grid}
    silent = state["quiet_since"] is not None
    current = {"start": state["quiet_since"], "length": 0} if silent else None
    state["silence"] = {"current": current, "raised": silent, "first": NEVER, "longest": state["longest_gap"]}
    return state


def _as_a_cause(latch: dict[str, Any], blamed: str) -> dict[str, Any]:
    """Format 1 had one anomaly alert an asset, with an empty subject. What else is off, or slowly follows, joins it."""
    if latch["severity"] is None:
        return {}
    cause = {"since": latch["since"], "severity": latch["severity"], "members": [blamed], "opened": 0, "joined": 0}
    track = {"cause": "", "since": latch["since"], "gradual": True, "first": np.inf}
    return {"time": latch["time"], "causes": {"": cause}, "tracks": {blamed: track}}


def _with_sensor_scores(latest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one score, and each sensor's share of it."""
    score, share = (_unpack(np.ndarray, latest[name]) for name in ("score", "share"))
    scores, nowhere = score[:, None] * np.sqrt(share / (share.max() or 1)), np.zeros(share.shape, bool)
    unknown = dict.fromkeys(("tolerance", "deviation"), np.full(share.shape, np.nan))
    blame = {"scores": scores, "blamed": _unpack(np.ndarray, latest["alarm"])[:, None] & (share == share.max())}
    return latest | unknown | dict.fromkeys(("gradual", "erratic", "unfamiliar"), nowhere) | blame

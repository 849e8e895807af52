"""Residuals and surprises become evidence: each is summed up over a few spans, which have a limit each.

Spans are counted in decisions and not timed, so a stop or a gap forgets nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.lib.stride_tricks import as_strided

from forefault.pipeline.detector import Layout
from forefault.readings import Flags, Floats, Times
from lstm_model.detector.inputs import clipped, filled, mean_present


class Channel(NamedTuple):
    name: str
    windows: float  # Its span.
    floor: float  # Its least limit, as a multiple of the least for its kind. Brief excursions are common.
    brief: bool  # Its limit also clears the peaks of training.


LEVELS = (  # Medians of the residual, for each view.
    Channel("step", 1 / 3, 4.2, True),
    Channel("offset", 1, 3.2, True),
    Channel("creep", 4, 1.0, False),
    Channel("wear", 16, 1.0, False),
)
SURPRISES = (  # For each sensor.
    Channel("move", 1 / 3, 0.2, True),  # The mean surprise: a step or a ramp that nothing foretold.
    Channel("burst", 1 / 3, 1.0, True),  # How far its root mean square is above the usual: knocking, hunting.
    Channel("noise", 4, 0.5, False),  # The same for its mean size: a smaller change that goes on.
)
STEP, OFFSET, CREEP, WEAR = range(len(LEVELS))
MOVE, BURST, NOISE = range(len(SURPRISES))

_CREEP_WINDOWS, _WEAR_WINDOWS = int(LEVELS[CREEP].windows), int(LEVELS[WEAR].windows)
_VIOLENT = 2.0  # σ. A larger surprise counts by its logarithm.
_NOISE_FADING = 5.0


@dataclass(frozen=True, slots=True)
class Limits:
    level: Floats  # [levels, views]: what a healthy machine does not reach; infinite where training was too short
    level_sigma: Floats  # [levels, views]: the plain σ, by which sensors are blamed
    surprise: Floats  # [surprises, sensors]
    usual: Floats  # [surprises, sensors]: `summarised` for a healthy machine
    drift: Floats  # [views]: how far the expected value may follow a slow change,
    growth: Floats  # [views]: and by what share of that it may go further with each decision


class DetectorState(TypedDict):
    """All in scaled units. These names are stored."""

    count: Floats  # [1]: decisions so far
    recent: Floats  # [a window less one, views]: weighted residuals
    windows: Floats  # [wear's span, views]: the median of each whole window
    slow: Floats  # [2, views]: the creep and wear channels
    surprises: Floats  # [noise's span, surprises, sensors]
    drift: Floats  # [views]
    offsets: Floats  # [sensors]: standing deviations, which are taken out of the inputs
    doubt: Floats  # [views]: how far a change of those may put an expected value out, while it is in the lookback,
    doubt_until: Floats  # [1]: which is up to this count


class Evidence(NamedTuple):
    level: Floats  # [decisions, levels, views]
    surprise: Floats  # [decisions, surprises, sensors]
    histories: tuple[Floats, Floats, Floats]  # For `Channels.keep`.


def softened(size: Floats) -> Floats:
    """For the noise channel, so that one violent row does not fill it."""
    return _VIOLENT * np.arcsinh(size / _VIOLENT)


def summarised(surprises: Floats, weight: Floats) -> Floats:
    """Each step's rows, [decisions, rows, sensors], to their means for the three channels."""
    size = np.abs(surprises)
    parts = np.stack([surprises, size**2 * weight[:, None], softened(size)], axis=2)
    return mean_present(parts, axis=1) * weight[:, None]


class Channels:
    def __init__(self, layout: Layout) -> None:
        self.window = max(round(layout.window / max(layout.step, layout.period)), 1)  # Decisions.
        self.period = _WEAR_WINDOWS * self.window  # From one move of the drift to the next.
        self.level_spans = [max(round(channel.windows * self.window), 1) for channel in LEVELS]
        self._step_rows = layout.step_rows
        fewest = 2 if layout.step_rows == 1 else 1
        self.surprise_spans = np.array([max(round(channel.windows * self.window), fewest) for channel in SURPRISES])

    def start(self, views: int, sensors: int) -> DetectorState:
        """Before the first decision, everything was as usual."""
        return DetectorState(
            count=np.zeros(1),
            recent=np.zeros((self.window - 1, views)),
            windows=np.zeros((_WEAR_WINDOWS, views)),
            slow=np.zeros((2, views)),
            surprises=np.zeros((self.surprise_spans.max(), len(SURPRISES), sensors)),
            drift=np.zeros(views),
            offsets=np.zeros(sensors),
            doubt=np.zeros(views),
            doubt_until=np.zeros(1),
        )

    def window_ends(self, state: DetectorState) -> slice:
        """Which of the coming decisions end a whole window."""
        return slice(self.window - 1 - int(state["count"][0]) % self.window, None, self.window)

    def left_in_period(self, state: DetectorState) -> int:
        return self.period - int(state["count"][0]) % self.period

    def evidence(self, residuals: Floats, summaries: Floats, usual: Floats, state: DetectorState) -> Evidence:
        """The channels after each of these decisions. Nothing is remembered until `keep`."""
        count, ends = len(residuals), self.window_ends(state)
        level, recent = np.empty((count, len(LEVELS), residuals.shape[1])), np.concatenate([state["recent"], residuals])
        for channel in (STEP, OFFSET):
            level[:, channel] = _medians(recent, self.level_spans[channel], count)
        windows, closed = state["windows"], level[ends, OFFSET]
        if len(closed):
            windows = np.concatenate([windows, closed])
            slow = np.stack([_medians(windows, span, len(closed)) for span in (_CREEP_WINDOWS, _WEAR_WINDOWS)], axis=1)
            latest = (np.arange(count) + self.window - ends.start) // self.window
            level[:, CREEP:] = np.concatenate([state["slow"][None], slow])[latest]
        else:
            level[:, CREEP:] = state["slow"]

        surprises = np.concatenate([state["surprises"], filled(summaries - usual)])
        sums, lasts = surprises.cumsum(axis=0), np.arange(len(surprises) - count, len(surprises))[:, None]
        each, spans = np.arange(len(SURPRISES)), self.surprise_spans
        surprise = (sums[lasts, each] - sums[lasts - spans, each]) / spans[:, None]
        surprise[:, BURST] = np.sqrt(np.maximum(surprise[:, BURST] + usual[BURST], 0)) - np.sqrt(usual[BURST])
        np.maximum(surprise[:, BURST:], 0, out=surprise[:, BURST:])  # Less noise than usual is no fault.
        return Evidence(level, surprise, (recent, windows, surprises))

    def largest_steps(self, evidence: Evidence, lines: Times, span: int) -> Floats:
        """[lines, sensors]: the largest step, in σ, that can lie in the `span` decisions up to each of these."""
        squares = evidence.histories[2][:, BURST]
        lately = (lines + len(squares) - len(evidence.level))[:, None] - np.arange(span)
        return np.sqrt(np.maximum(squares[lately].max(axis=1), 0) * self._step_rows)

    def keep(self, evidence: Evidence, count: int, state: DetectorState) -> None:
        """Remember the first `count` decisions."""
        recent, windows, surprises = evidence.histories
        closed = len(range(count)[self.window_ends(state)])
        state["recent"] = recent[count : count + len(state["recent"])].copy()
        state["surprises"] = surprises[count : count + len(state["surprises"])].copy()
        if closed:
            state["windows"] = windows[closed : closed + _WEAR_WINDOWS].copy()
            state["slow"] = evidence.level[count - 1, CREEP:].copy()
        state["count"] = state["count"] + count


def follow_drift(state: DetectorState, bounds: tuple[Floats, Floats], free: Flags | bool, windows: float) -> None:
    """At the end of a period, move the expected values of the `free` views towards what they read."""
    moved = state["drift"] + state["slow"][-1] * free * min(_WEAR_WINDOWS / windows, 1)
    state["drift"] = clipped(moved, *bounds)


def faded_levels(size: Floats, fading: float) -> Floats:
    """[decisions, levels, views]: a long span stops counting once the shorter ones show that it is over."""
    faded = size.copy()
    faded[:, OFFSET] = np.minimum(size[:, OFFSET], fading * size[:, STEP])
    faded[:, CREEP:] = np.minimum(size[:, CREEP:], fading * size[:, OFFSET, None])
    return faded


def faded_surprises(shares: Floats, size: Floats, limit: Floats) -> Floats:
    shares[:, NOISE] = np.minimum(shares[:, NOISE], _NOISE_FADING * size[:, BURST] / limit[NOISE])
    return shares


def _medians(history: Floats, span: int, count: int) -> Floats:
    """Of the `span` lines up to each of the last `count`."""
    first = len(history) - count - span + 1
    if span <= 2:
        return (history[first : first + count] + history[-count:]) / 2
    history = np.ascontiguousarray(history[first:])
    shape, (line, column) = (count, history.shape[1], span), history.strides
    ranked = np.sort(as_strided(history, shape, (line, column, line)), axis=2)
    return (ranked[:, :, (span - 1) // 2] + ranked[:, :, span // 2]) / 2

"""Say which sensor a deviation belongs to.

A fault in one sensor also shows in every sensor that is expected from it. So the one whose offset best explains all
the residuals is taken as the source, and the others answer only for what is left. A source that lasts becomes a
standing offset, which is taken out of the inputs, so that the next fault has the field to itself.
"""

from __future__ import annotations

import numpy as np

from forefault.readings import Flags, Floats
from lstm_model.detector.channels import CREEP, OFFSET, STEP, Limits
from lstm_model.detector.expectation import Expectation
from lstm_model.detector.inputs import clipped

SUSPECT = 0.6
"""Of the limit. Below it, nothing is worth tracing to its source."""

# How much better another sensor must explain the residuals than a standing offset that has moved does, and how much
# better a deviation that raises no alert must explain them than one that does.
_INCUMBENT, _HARMLESS = 2.0, 1.5
_CLEARLY = 4.0
_NEARLY = 0.7  # How well a sensor that jumped must explain them, beside the best.
_OWN_WEIGHT = 0.25  # A fault never lowers its own weight, so a low one speaks against a source.
_ROUGH = 1.3  # A spill is worked out on a straight line, and may be this many times larger.
_MOVED = 0.25  # Of the limit. A standing offset is corrected when it is this far out.


class Blame:
    def __init__(self, limits: Limits, expectation: Expectation, watched: Flags, harm: Floats) -> None:
        """`harm` is 1 for a sensor whose high readings matter, -1 for low ones, and otherwise 0."""
        sensors, signature, sensor = len(watched), expectation.trust.signature, expectation.views.sensor
        self.transient = expectation.linear.transient()
        self._watched, self._harm, self._signature = watched, harm, signature[:, :sensors]
        self._spill = signature * (sensor != np.arange(sensors)[:, None])
        self._limit, self._weight = limits.level[:, :sensors], 1 / limits.level_sigma[:, :sensors]
        self._least = self._limit.min(axis=0)

    def spilled(
        self, level: Floats, shares: Floats, offsets: Floats, possible: Flags, weight: Floats, steps: Floats
    ) -> Floats | None:
        """[decisions, levels, views]: what the likeliest source adds to the other sensors. None if all is quiet.

        `shares` are those of `level` in its limit. The `possible` sources are [decisions, sensors]. `weight`,
        [decisions, views], is by how much each residual has just been shrunk, and 0 where it is missing. `steps`
        has the size of the most surprising recent step, at its sensor.
        """
        sensors, standing = len(offsets), offsets != 0
        fresh, shares = level[:, :, :sensors], shares[:, :, :sensors] * self._watched
        if standing.any():  # The slow channels still remember the time before the offset.
            fresh = np.where(standing, fresh[:, [STEP, OFFSET, OFFSET, OFFSET]] - offsets, fresh)
            shares = np.where(standing, np.abs(fresh) / self._limit, shares)
            shares[:, CREEP:, standing] = 0
        strongest = shares.max(axis=2)
        lines = (strongest.max(axis=1) > SUSPECT).nonzero()[0]
        if not len(lines):
            return None
        fresh, channel, each = fresh[lines], strongest[lines].argmax(axis=1), np.arange(len(lines))
        # A brief channel shows an offset through the weights of the moment. In a slow one they have evened out.
        shrunk = np.stack([weight[lines]] * CREEP + [weight[lines] > 0] * (level.shape[1] - CREEP), axis=1)
        seen, precision = shrunk[each, channel, :sensors], self._weight[channel] ** 2
        fit = (fresh[each, channel] * seen * precision) @ self._signature.T
        offset = fit / ((seen**2 * precision) @ self._signature.T**2 + 1e-12)
        harmless = ~self._watched | (self._harm * offset < 0)
        explained = fit * offset * possible[lines]
        liking = np.where(standing, _INCUMBENT, np.where(harmless, 1 / _HARMLESS, 1))
        likely = explained * weight[lines, :sensors] ** _OWN_WEIGHT
        source = (likely * liking).argmax(axis=1)
        # No preference counts against a sensor that leaves far less unexplained.
        left, best = (fresh[each, channel] ** 2 * precision).sum(axis=1)[:, None] - explained, likely.argmax(axis=1)
        source = np.where(_CLEARLY * (left[each, best] + sensors) < left[each, source], best, source)
        # Sensors that move together are hard to tell apart by their levels. One that was seen to jump is the source.
        jumped = steps[lines].argmax(axis=1)
        fits = steps[lines, jumped] > np.maximum(np.abs(offset[each, jumped]) / 2, self._least[jumped])
        fits &= ~standing[jumped] & (explained[each, jumped] > _NEARLY * explained[each, source])
        source = np.where(fits, jumped, source)
        own, fitted = fresh[each, :, source] / np.maximum(shrunk[each, :, source], 1e-3), offset[each, source]
        own[each, channel] = np.where(np.abs(fitted) > np.abs(own[each, channel]), fitted, own[each, channel])
        spilled = np.zeros(level.shape)
        spilled[lines] = own[:, :, None] * self._spill[source][:, None] * shrunk
        # While the source's offset is new, its past tells the others something else than its present.
        slack = np.abs(own[:, :CREEP, None]) * self.transient[source][:, None] * shrunk[:, :CREEP]
        spilled[lines, :CREEP] += clipped(level[lines, :CREEP] - spilled[lines, :CREEP], -slack, slack)
        return spilled

    def next_offsets(self, level: Floats, shares: Floats, offsets: Floats, release: float) -> tuple[int, Floats] | None:
        """The first of these window ends at which the standing offsets change, and what they become.

        One changes at a time: two sensors that are expected from each other would otherwise both take the blame.
        """
        sensors = len(offsets)
        window, creep, standing = level[:, OFFSET, :sensors], level[:, CREEP, :sensors], offsets != 0
        # The steadier, unless it is out of date.
        latest = np.where(np.abs(window - creep) < self._least, creep, window)
        mended = window * offsets < _MOVED * offsets**2
        over = standing & (mended | (np.maximum(np.abs(window), np.abs(latest)) < release * self._least))
        moved = np.abs(latest - offsets) / self._least
        new = self._watched & (shares[:, OFFSET:, :sensors].max(axis=1) >= 1)
        wanted = np.where(standing, moved > _MOVED, new) & ~over
        lines = (wanted | over).any(axis=1).nonzero()[0]
        if not len(lines):
            return None
        line = int(lines[0])
        offsets = np.where(over[line], 0, offsets)
        if wanted[line].any():
            sensor = (moved[line] * wanted[line]).argmax()
            offsets[sensor] = latest[line, sensor] or window[line, sensor]
        return line, offsets


def own_part(level: Floats, spilled: Floats, standing: Floats) -> Floats:
    """What is left of a level without the spill. That excuses a sensor down to what is `standing`, and accuses none."""
    return clipped(level - _ROUGH * spilled, np.minimum(level, standing), np.maximum(level, standing))


def own_surprises(size: Floats, steps: Floats, spill: Floats, echo: Floats) -> Floats:
    """[decisions, surprises, sensors], less what the most surprising sensor, now or lately, can have caused."""
    now = size.max(axis=2, keepdims=True) * spill[size.argmax(axis=2)]
    lately = steps.max(axis=1, keepdims=True) * echo[steps.argmax(axis=1)]
    return np.maximum(size - np.maximum(now, lately[:, None]), 0)

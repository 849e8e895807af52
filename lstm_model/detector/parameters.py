"""The method's parameters. A model keeps those that it was trained with, so an experiment is one argument.

Sizes are in standard deviations of the sensor itself in training, unless they say otherwise.
"""

from __future__ import annotations

import msgspec


class Parameters(msgspec.Struct, frozen=True, kw_only=True):
    # The expected value.
    members: int = 3
    """Networks. Each leaves out its own share of the time, so every residual in training is out of sample."""
    lookback: int = 4
    """Windows that the expected value looks back over: enough for a bearing's heat to follow its load."""
    jitter: float = 1.0
    """Inputs are offset by this many σ of their residual in training, or the networks learn each week's quirks."""
    episode: float = 6.0
    """A stretch of training this many σ off the rest is a fault that nobody reported, and is left out."""

    # How far a residual is believed.
    sigma_weight: float = 1.15
    """A residual shrinks by the networks' σ, over their usual σ, to this power."""
    least_weight: float = 0.1
    """It shrinks no further than this, so that an extreme reading alerts in the most uncertain state."""
    extrapolation: float = 0.4
    """An expected value outside its training range may be wrong by this share of the excess."""
    new_context: float = 0.1
    """So may every expected value, by this share of the excess of a context sensor."""

    # Limits, which score 3σ.
    multiple: float = 5.7
    """Times the σ of a level channel. Residuals are neither Gaussian nor independent: plain 3σ is passed daily."""
    surprise_multiple: float = 4.0
    """The same for the surprise channels, whose values are close to independent."""
    margin: float = 1.7
    """Times a brief channel's usual peak. A heavy tail sets the limit here, and a few dirty stretches do not."""
    few_samples: float = 5.0
    """A limit doubles if training held only this many independent values of its channel."""
    few_windows: float = 32.0
    """So do the least deviations below if training held only this many windows: they show little of a curve."""
    second_view: float = 1.5
    """Heat and vibration judged without each other get limits this much wider. They share what no sensor measures."""
    smallest: float = 0.12
    """The least lasting deviation that counts. No relation between sensors holds more closely for months."""
    smallest_condition: float = 0.47
    """The same for heat and vibration, which dirt, grease and wind move as well, and which wear moves a long way."""
    smallest_surprise: float = 3.3
    """The least noise that counts, in σ of the residual. A smooth signal is forecast so well that a kink is many σ."""
    accuracy: float = 0.005
    """The least deviation that counts, as a share of the reading. Few field instruments repeat better."""

    # Drift.
    drift_windows: float = 80.0
    """The time in which the expected value follows a slow change."""
    drift_bound: float = 3.2
    """It follows up to this many times the wander of the residual in training. Beyond that, wear shows in full."""
    drift_growth: float = 24.0
    """How fast that bound widens for a sensor that the season moved in training. Never in a harmful direction."""

    # Blame.
    fading: float = 0.85
    """A span counts for at most this many times a shorter one, so that what has passed stops counting."""
    release: float = 0.6
    """A standing offset stays out of the other sensors' expected values until it is under this share of its limit."""

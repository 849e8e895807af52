"""What the demo looks like in a terminal."""

from __future__ import annotations

import re

import msgspec
import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.highlighter import JSONHighlighter
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from daemon.demo.audience import Audience, Heard
from daemon.demo.story import Story
from forefault.display import COLOURS
from forefault.pipeline.messages import Status
from forefault.simulation import UNITS
from forefault.times import as_datetime, format_duration

_BARS = "▁▂▃▄▅▆▇█"
_TRACE = 28  # Characters.
_NEW_LINE = re.compile(r' (?="(?:kind|time|score|summary|sensors|forecast|by)":|{"name":)|(?<=\[)(?={)')
_SHOWN = ("bearing_temp", "vibration")


def clock(moment: int) -> str:
    return f"{as_datetime(moment):%H:%M}"


def board(story: Story, audience: Audience) -> RenderableType:
    moment = max(story.start, *map(audience.reached, story.live))
    return Group(pumps(story, audience), Text(f"  Plant time {clock(moment)} UTC", "dim"))


def pumps(story: Story, audience: Audience) -> Table:
    """Each pump as its retained state has it, beside two of the readings that it was sent."""
    numbers = (Column(title, justify="right", min_width=9) for title in ("bearing", "vibration"))
    table = Table(
        "asset",
        Column("state", min_width=10),
        *numbers,
        Column("score", justify="right", min_width=5),
        Column(f"score over {format_duration(story.failure - story.start)}", min_width=_TRACE),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    for asset, readings in story.live.items():
        if state := audience.states.get(asset):
            latest = readings.select(_SHOWN).values[np.searchsorted(readings.times, audience.reached(asset))]
            table.add_row(
                asset,
                Text(state.state, COLOURS.get(state.state, "")),
                *(f"{value:.1f} {UNITS[sensor]}" for sensor, value in zip(_SHOWN, latest, strict=True)),
                "" if state.score is None else f"{state.score:.1f}σ",
                _trace(story, audience.scores[asset], state),
            )
    return table


def _trace(story: Story, scores: dict[int, float], state: Status) -> Text:
    """The highest score in each slice of the story. The threshold is at half height."""
    peaks: dict[int, float] = {}
    for moment, score in scores.items():
        place = (moment - story.start) * _TRACE // (story.failure - story.start)
        peaks[place] = max(score, peaks.get(place, score))
    trace, peak = Text(), None
    for place in range(max(peaks, default=-1) + 1):
        if (peak := peaks.get(place, peak)) is None:  # A retained state stands until the next.
            trace.append(" ")
            continue
        height = int(np.clip(peak / state.threshold * len(_BARS) / 2, 0, len(_BARS) - 1))
        trace.append(_BARS[height], "red" if peak > state.threshold else "green")
    return trace


def headline(heard: Heard) -> RenderableType:
    alert = heard.alert
    colour = "green" if alert.event == "cleared" else COLOURS[alert.severity]
    return event(
        alert.moment, Text.assemble((f"{alert.event.capitalize()}, {alert.severity}. ", colour), alert.summary)
    )


def event(moment: int, text: Text | str) -> RenderableType:
    line = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    line.add_column(style="bold", no_wrap=True)
    line.add_row(clock(moment), text)
    return line


def message(heard: Heard) -> RenderableType:
    """The whole payload, with only line breaks and colour added."""
    payload = JSONHighlighter()(_NEW_LINE.sub("\n", msgspec.json.format(heard.payload.decode(), indent=0)))
    title = f"{heard.topic}, as a subscriber gets it"
    return Panel(payload, title=title, title_align="left", border_style=COLOURS[heard.alert.severity])

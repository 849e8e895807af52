"""Whether the daemon is alive, and whether it is watching the plant."""

from __future__ import annotations

from collections import Counter

import msgspec

from daemon.observe.view import Problem, View
from forefault.times import SECOND, format_duration

STUCK_AFTER = 30 * SECOND
# The daemon reads, scores and publishes in spite of these. Any other problem makes it blind or mute.
BEARABLE = {
    *(Problem.HISTORY_FAILING, Problem.SESSION_LOST, Problem.SETTINGS_REFUSED),
    *(Problem.READINGS_LOST, Problem.JUNK_TOPICS, Problem.DAMAGED, Problem.NOTIFY_FAILING),
}


class Health(msgspec.Struct, frozen=True):
    alive: bool  # The main loop turns. If not, a restart may help.
    ready: bool  # Readings come in and alerts can go out. If not, the cause is usually outside the daemon.
    summary: str
    problems: dict[str, str]
    assets: dict[str, int]  # By state.


def standstill(view: View, now: int) -> int:
    """How long ago the main loop last turned."""
    return max(now - max(view.last_progress, view.started), 0)


def health_of(view: View, now: int) -> Health:
    problems = {str(problem): text for problem, text in view.problems.items()}
    alive = standstill(view, now) < STUCK_AFTER
    if not alive:
        problems = {"stuck": f"No progress for {format_duration(standstill(view, now))}."} | problems
    states = dict(Counter(str(asset.state) for asset in view.assets.values()).most_common())
    ready = view.ready and problems.keys() <= BEARABLE
    if problems:
        lead = " ".join(problems.values())
    elif not view.ready:
        lead = "Starting."
    else:
        lead = f"Catching up for {format_duration(view.lag)}." if view.lag >= SECOND else ""
    parts = [lead, "Shadow mode." if view.shadow else "", _census(states)]
    return Health(alive, ready, " ".join(filter(None, parts)), problems, states)


def _census(states: dict[str, int]) -> str:
    counts = ", ".join(f"{count} {state.replace('_', ' ')}" for state, count in states.items())
    return f"Assets: {counts or 'none yet'}."

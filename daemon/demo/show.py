"""The demo from start to end: simulate, train, stream through the real daemon, and report."""

from __future__ import annotations

import shlex
import subprocess
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from daemon.demo import screen
from daemon.demo.audience import Audience, listening
from daemon.demo.broker import HOST, EmbeddedBroker
from daemon.demo.plant import FAILING, PUMPS
from daemon.demo.stage import Stage
from daemon.demo.story import EVENTS, Story
from daemon.replay import messages_of, publishing
from forefault.display import counted, rough
from forefault.errors import ForefaultError
from forefault.pipeline.messages import Alert
from forefault.settings import Settings, load_settings
from forefault.times import HOUR, SECOND, format_duration, now

_FRAME = 0.08  # seconds
_PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Verdict:
    warning: Alert | None  # The first about the failing bearing.
    false_alerts: int

    @classmethod
    def of(cls, story: Story, alerts: Sequence[Alert]) -> Verdict:
        raised = [alert for alert in alerts if alert.event == "raised"]
        true = [alert for alert in raised if alert.asset == FAILING and alert.moment >= story.onset]
        return cls(true[0] if true else None, len(raised) - len(true))


class Show:
    def __init__(self, folder: Path, overrides: Sequence[str], seconds: float) -> None:
        self._story = Story.ending_at(now() // HOUR * HOUR)
        self._stage = Stage(folder, overrides)
        self._speed = (self._story.failure - self._story.start) / SECOND / seconds
        self._console = Console(highlight=False, markup=False)

    def run(self, step: int) -> Verdict:
        sensors = self._story.live[FAILING].sensors
        with self._stage.cleared(PUMPS, sensors):
            self._heading(1, f"Simulate a healthy week of {len(PUMPS)} pumps")
            self._story.write(self._stage.folder)
            self._print(f"A row a minute of {', '.join(sensors)}.")
            self._heading(2, "Learn what normal looks like", "train normal")
            with self._console.status("Training"):
                trained = self._stage.run("train", "normal")
            self._print("\n".join(line for line in trained.splitlines() if line.startswith(PUMPS)))
            self._heading(3, f"Watch them live, at {self._speed:,.0f} times real time", "run")
            verdict = Verdict.of(self._story, self._watch(step))
            backtest = f"backtest {FAILING}.csv --events {EVENTS} --out ."
            self._heading(4, "Draw the report", backtest)
            with self._console.status("Drawing"):
                self._stage.run(*backtest.split())
        self._conclude(verdict)
        return verdict

    def _watch(self, step: int) -> list[Alert]:
        with EmbeddedBroker() as port:
            access = (f"mqtt.host={HOST}", f"mqtt.port={port}", "mqtt.protocol=3.1.1")
            link = load_settings(None, access)
            with listening(link) as audience, self._stage.serving("run", access) as daemon:
                self._print(f"The real daemon, with a built-in broker on {HOST}:{port}.\n")
                with Live(console=self._console, auto_refresh=False, transient=True) as live:
                    _Stream(self._story, audience, daemon, live, self._stage.log).play(link, self._speed, step)
        return audience.alerts

    def _conclude(self, verdict: Verdict) -> None:
        self._print(f"{(self._stage.folder / f'{FAILING}.html').resolve().as_uri()}\n")
        if verdict.warning:
            ahead = format_duration(self._story.failure - verdict.warning.moment)
            self._console.print(f"Forefault warned {ahead} before the failure.", style="bold green")
        else:
            self._console.print("Forefault gave no warning before the failure.", style="bold red")
        healthy = rough(
            (self._story.failure - self._story.start) * len(PUMPS) - self._story.failure + self._story.onset
        )
        self._console.print(
            f"It raised {counted(verdict.false_alerts, 'false alert')} in {healthy} of healthy running."
        )
        self._console.print("\nTry next:")
        config = shlex.quote(str(self._stage.config))
        self._print(f"forefault demo --console\nforefault alerts --config {config}\nforefault train YOUR-EXPORT.csv")

    def _heading(self, number: int, title: str, command: str = "") -> None:
        typed = f"   $ forefault {command}" if command else ""
        self._console.print(Text.assemble("\n" * (number > 1), (f"{number}. {title}", "bold"), (typed, "cyan")))

    def _print(self, text: str) -> None:
        self._console.print(textwrap.indent(text, "  "), soft_wrap=True)


class _Stream:
    """Sends the plant's readings, and shows what the subscriber hears meanwhile."""

    def __init__(self, story: Story, audience: Audience, daemon: subprocess.Popen[str], live: Live, log: Path) -> None:
        self._story, self._audience, self._daemon, self._live, self._log = story, audience, daemon, live, log
        self._onset_told = False

    def play(self, link: Settings, speed: float, step: int) -> None:
        story, audience, console = self._story, self._audience, self._live.console
        self._until("start", lambda: audience.online)
        console.print(screen.event(story.start, "All pumps are healthy. Their load rises and falls."))
        with publishing(link) as publisher:
            next_frame = 0.0
            for _ in publisher.paced(messages_of(story.live), speed):
                if time.monotonic() > next_frame:
                    self._frame()
                    next_frame = time.monotonic() + _FRAME
        self._until("catch up", lambda: min(map(audience.reached, story.live)) >= story.failure - step)
        last_board = screen.pumps(story, audience)
        self._daemon.terminate()
        self._until("stop", lambda: not audience.online)  # It says so after its last alert.
        console.print(screen.event(story.failure, Text(f"The bearing seizes, and {FAILING} trips.", "bold red")))
        console.print(last_board)

    def _until(self, what: str, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not holds():
            if self._daemon.poll() or time.monotonic() > deadline:
                last_words = "\n".join(self._log.read_text().splitlines()[-5:])
                raise ForefaultError(f"The daemon did not {what}. {self._log} ends:\n{last_words}")
            time.sleep(_FRAME)
            self._frame()

    def _frame(self) -> None:
        console, first = self._live.console, not self._audience.alerts
        news = list(self._audience.news())
        for heard in news:
            self._tell_onset(heard.alert.moment)
            console.print(screen.headline(heard))
            if first and heard is news[0]:
                console.print(screen.message(heard))
        self._tell_onset(self._audience.reached(FAILING))
        self._live.update(screen.board(self._story, self._audience), refresh=True)

    def _tell_onset(self, moment: int) -> None:
        if moment >= self._story.onset and not self._onset_told:
            self._onset_told = True
            news = f"A bearing of {FAILING} begins to spall. Nobody tells Forefault."
            self._live.console.print(screen.event(self._story.onset, news))

"""What a job is given to measure with."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FOREFAULT = (sys.executable, "-m", "forefault")
BASELINE = (sys.executable, str(Path(__file__).with_name("baseline.py")))
_METER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py")))


class CommandFailed(Exception):
    """A command under measurement ended with a failure."""


@dataclass(frozen=True)
class Cost:
    cpu: float  # Seconds, user and system, with every process that it waited for.
    wall: float  # Seconds.
    memory: float  # MiB, the peak of its largest process.
    output: str


@dataclass(frozen=True)
class Bench:
    work: Path  # An empty folder, removed after the job.
    scale: float = 1

    @property
    def state(self) -> Path:
        return self.work / "state"

    def sized(self, usual: int) -> int:
        """The size of a job at this scale."""
        return max(round(usual * self.scale), 1)

    def run(self, line: Sequence[object]) -> Cost:
        """Run a command in the work folder, to its end."""
        bill = self.work / ".cost"
        done = subprocess.run([*_METER, str(bill), *map(str, line)], cwd=self.work, capture_output=True, text=True)
        if done.returncode:
            raise CommandFailed(f"{' '.join(map(str, line))} ended with {done.returncode}:\n{done.stderr[-2000:]}")
        cpu, wall, memory = map(float, bill.read_text().split())
        return Cost(cpu, wall, memory, done.stdout)

    def forefault(self, *arguments: object) -> Cost:
        """Run a verb on the state folder `self.state`."""
        return self.run([*FOREFAULT, *arguments, "--state-dir", self.state])

    def baseline(self, *arguments: object) -> Cost:
        """Run a verb of the baseline."""
        return self.run([*BASELINE, *arguments])

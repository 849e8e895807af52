"""Run trials until the space, the number of trials or the time is used up."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from forefault.errors import ForefaultError, NotEnoughData
from forefault.jobs import Workers, spread
from lstm_model.training.fit import may_use_gpu
from lstm_model.workbench.tuning.journal import Journal
from lstm_model.workbench.tuning.space import Choice, Space, describe
from lstm_model.workbench.tuning.trial import Trial, TuningData, combined, run_trial

_PRESENT: Choice = {}


@dataclass(frozen=True)
class Plan:
    space: Space
    adaptive: bool
    trials: int  # Besides that of the present settings. Those of an earlier run count.
    budget: int


class Search:
    def __init__(self, cases: Sequence[TuningData], plan: Plan, journal: Journal, tell: Callable[[str], None]) -> None:
        self.cases, self.plan = list(cases), plan
        self.errors: list[str] = []
        self._journal, self._tell = journal, tell
        self._deadline = time.monotonic() + plan.budget / 1000
        self._taken = {describe(trial.choice) for trial in self.trials}

    @property
    def present(self) -> Trial | None:
        """The trial of the settings as they stand, which is the one to beat."""
        return next((trial for trial in self._journal.trials if not trial.choice), None)

    @property
    def trials(self) -> list[Trial]:
        """This space's trials so far. A grid takes no pruned one for an answer."""
        inside = (trial for trial in self._journal.trials if trial.choice in self.plan.space)
        return [trial for trial in inside if self.plan.adaptive or trial.state != "pruned"]

    @property
    def complete(self) -> list[Trial]:
        """With that of the present settings, best first."""
        trials = [self.present, *self.trials] if self.present else self.trials
        return sorted((trial for trial in trials if trial.error), key=lambda trial: trial.error or math.inf)

    @property
    def left(self) -> int:
        return max(min(self.plan.trials, self.plan.space.size) - len(self.trials), 0)

    def run(self, workers: Workers) -> None:
        if not workers.scheduler and any(may_use_gpu(case.settings.training) for case in self.cases):
            workers = Workers(jobs=1)  # Trials would queue for the GPU anyway, and CUDA does not survive a fork.
        if self.trials:
            self._tell(f"Going on from {len(self.trials)} earlier trials. Add --restart to discard them.")
        self._try_present(workers)
        for name, trial in spread(run_trial, self._jobs(self.left), workers, label="Tuning", total=self.left):
            if isinstance(trial, ForefaultError):
                self._fail(name, trial)
            elif trial.state != "out-of-time":
                self._journal.add(trial)
                self._tell(f"Trial {len(self.trials)}: {self._outcome(trial)}")

    def _try_present(self, workers: Workers) -> None:
        """Asset by asset, to find those that cannot be used. It has no deadline, so that there is always a result."""
        if self.present and len(self.cases) == 1:
            return
        jobs = {case.asset: ([case], _PRESENT, math.inf, ()) for case in self.cases}
        results = dict(spread(run_trial, jobs, workers, label="Trying the present settings"))
        for asset, result in results.items():
            if isinstance(result, ForefaultError):
                self._fail(asset, result)
        self.cases = [case for case in self.cases if isinstance(results[case.asset], Trial)]
        if not self.cases:
            raise NotEnoughData("No asset is left to tune on. Trials train on the first four fifths of each.")
        trial = combined([result for case in self.cases if isinstance(result := results[case.asset], Trial)])
        self._journal.add(trial)
        self._tell(f"To beat: {self._outcome(trial)}")

    def _jobs(self, count: int) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Drawn as workers come free, so that each choice knows all results before it."""
        for _ in range(count):
            seconds = self._deadline - time.monotonic()
            if seconds <= 0 or (choice := self._choose()) is None:
                return
            self._taken.add(describe(choice))
            rivals = [trial.curve for trial in self.complete if trial.curve] if self.plan.adaptive else []
            yield describe(choice), (self.cases, choice, seconds, rivals)

    def _choose(self) -> Choice | None:
        def is_new(choice: Choice) -> bool:
            return describe(choice) not in self._taken

        if self.plan.adaptive:
            from lstm_model.workbench.tuning.adaptive import suggest

            space, settings = self.plan.space, self.cases[0].settings
            seed = (settings.training.seed + len(self._taken)) % 2**32
            opening = next(filter(is_new, space.openings(settings)), None)
            if choice := opening or suggest(space, self.trials, is_new, seed):
                return choice
        return next(filter(is_new, self.plan.space), None)

    def _outcome(self, trial: Trial) -> str:
        if trial.error is None:
            return f"{trial.state} after {len(trial.curve)} epochs, {describe(trial.choice)}"
        return f"error {trial.error:.4f} (best {self.complete[0].error:.4f}), {describe(trial.choice)}"

    def _fail(self, name: str, error: ForefaultError) -> None:
        self.errors.append(str(error) if str(error).startswith(f"{name}:") else f"{name}: {error}")
        self._tell(self.errors[-1])

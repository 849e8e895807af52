"""A search's winner, as settings to paste into a configuration file."""

from __future__ import annotations

import msgspec
import yaml

from forefault.display import counted
from forefault.errors import ForefaultError
from forefault.settings.validation import Tree
from lstm_model.workbench.tuning.search import Search
from lstm_model.workbench.tuning.space import as_tree
from lstm_model.workbench.tuning.trial import Trial

_NOISE = 0.01  # Another seed alone often moves the error by this share.


class TuningResult(msgspec.Struct, frozen=True):
    """What `tune --json` prints."""

    assets: list[str]
    settings: Tree
    error: float  # On later data, as a share of how much the sensors vary.
    present_error: float | None
    trials: list[Trial]
    trials_left: int

    @property
    def verdict(self) -> list[str]:
        tried = counted(len(self.trials), "trial")
        lines = [f"After {tried}, the lowest error on later data is {self.error:.3f} of how much the sensors vary."]
        if self.present_error is None:
            return lines
        gain = 1 - self.error / self.present_error
        if gain <= 0:
            return [*lines, "No trial beat the present settings, so here they are."]
        lines.append(f"That is {gain:.1%} less than with the present settings ({self.present_error:.3f}).")
        if gain < _NOISE:
            return [*lines, "So small a gain may be chance. The present settings are as good."]
        return [*lines, "A better forecast need not detect better: backtest before you rely on it."]

    def as_yaml(self) -> str:
        return "".join(f"# {line}\n" for line in self.verdict) + yaml.safe_dump(self.settings).rstrip()


def result_of(search: Search) -> TuningResult:
    if not search.complete:
        raise ForefaultError("No trial was completed, so there is no winner.")
    best, present = search.complete[0], search.present
    return TuningResult(
        assets=[case.asset for case in search.cases],
        settings=as_tree(best.choice or search.plan.space.present(search.cases[0].settings)),
        error=best.error or 0.0,
        present_error=present.error if present else None,
        trials=search.trials,
        trials_left=search.left,
    )

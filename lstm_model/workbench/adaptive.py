"""Optuna's choice of the settings to try next."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from lstm_model.workbench.trials import Choice, Space, Trial, Value

_RANDOM_TRIALS = 6
_MOST_REPEATS = 20

optuna.logging.set_verbosity(optuna.logging.ERROR)


def suggest(space: Space, trials: Sequence[Trial], is_new: Callable[[Choice], bool], seed: int) -> Choice | None:
    """Ask the TPE sampler, given the trials so far. The study is rebuilt each time, so the journal is all the state."""
    ordered = {key: _in_order(values) for key, values in space.values.items()}
    distributions = {key: _positions(values) for key, values in ordered.items()}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed))
    for trial in trials:
        positions = {key: ordered[key].index(value) for key, value in trial.choice.items()}
        state = TrialState.PRUNED if trial.error is None else TrialState.COMPLETE
        curve = dict(enumerate(trial.curve))
        study.add_trial(
            create_trial(
                state=state, value=trial.error, params=positions, distributions=distributions, intermediate_values=curve
            )
        )
    for _ in range(_MOST_REPEATS):
        choice = {key: ordered[key][position] for key, position in study.ask(distributions).params.items()}
        if is_new(choice):
            return choice
    return None


def _numeric(values: Sequence[Value]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _in_order(values: Sequence[Value]) -> list[Value]:
    return sorted(values, key=lambda value: float(value or 0)) if _numeric(values) else list(values)


def _positions(values: Sequence[Value]) -> BaseDistribution:
    """Numbers are searched by rank, so that the sampler knows which are neighbours."""
    return IntDistribution(0, len(values) - 1) if _numeric(values) else CategoricalDistribution(range(len(values)))

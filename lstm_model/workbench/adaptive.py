"""Optuna's part in the search: which choice to try next, and when to give one up."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from lstm_model.workbench.trials import Choice, Curve, Space, Trial, Value

_RANDOM_TRIALS = 6
_FEWEST_RIVALS = 3
_SAFE_EPOCHS = 3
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


class Pruning:
    """Optuna's median rule, on a study of its own, since a worker cannot reach the caller's."""

    def __init__(self, rivals: Sequence[Curve]) -> None:
        study = optuna.create_study(pruner=optuna.pruners.MedianPruner(_FEWEST_RIVALS, _SAFE_EPOCHS))
        study.add_trials(create_trial(value=min(curve), intermediate_values=dict(enumerate(curve))) for curve in rivals)
        self._trial = study.ask()
        self._epochs = 0

    def trails(self, held_out_loss: float) -> bool:
        self._trial.report(held_out_loss, self._epochs)
        self._epochs += 1
        return self._trial.should_prune()

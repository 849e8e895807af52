"""The settings that a search tries."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from forefault.errors import SettingsError
from forefault.settings import AssetSettings
from forefault.settings.validation import Tree, convert

Value = str | int | float | bool | None
Choice = dict[str, Value]
"""One value for each of some dotted keys."""

# Cheapest first, so that a grid that runs out of time has covered the most.
USUAL: dict[str, tuple[Value, ...]] = {
    "model.layers": (1, 2, 3),
    "model.width": (24, 48, 96),
    "model.dropout": (0.0, 0.1, 0.3),
    "training.learning_rate": (0.001, 0.003, 0.01, 0.03),
    "model.architecture": ("lstm", "gru", "bilstm", "lstm-attention", "transformer"),
}
MOST_COMBINATIONS = 100_000
_CHANGE_THE_TASK = ("model.horizon", "model.period")


@dataclass(frozen=True)
class Space:
    values: dict[str, tuple[Value, ...]]

    @classmethod
    def parse(cls, written: Sequence[str]) -> Space:
        """From `KEY=A,B,C` entries. With none, the usual space."""
        values: dict[str, tuple[Value, ...]] = {}
        for entry in written:
            key, _, texts = (part.strip() for part in entry.partition("="))
            if key in _CHANGE_THE_TASK:
                raise SettingsError(f"--try {key}: this changes what is forecast, so trials could not be compared.")
            if not texts.strip("[], ") or key.count(".") != 1 or not key.startswith(("model.", "training.")):
                raise SettingsError(f"--try {entry}: expected a model or training key, as in --try model.width=32,64.")
            typed = [_typed(key, text.strip()) for text in texts.strip("[]").split(",") if text.strip()]
            values[key] = tuple(dict.fromkeys([*values.get(key, ()), *typed]))
        space = cls(values or USUAL)
        if space.size > MOST_COMBINATIONS:
            raise SettingsError(f"--try: {space.size:,} combinations, and the limit is {MOST_COMBINATIONS:,}.")
        return space

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values.values()))

    def __iter__(self) -> Iterator[Choice]:
        return (dict(zip(self.values, values, strict=True)) for values in itertools.product(*self.values.values()))

    def __contains__(self, choice: Choice) -> bool:
        return choice.keys() == self.values.keys() and all(choice[key] in self.values[key] for key in choice)

    def openings(self, settings: AssetSettings) -> list[Choice]:
        """Each architecture with the other settings as they stand, where the space has that.

        They are cheap and tell the most, while one random draw may use up the whole budget.
        """
        present, key = self.present(settings), "model.architecture"
        choices = (present | {key: value} for value in self.values.get(key, ()))
        return [choice for choice in choices if choice in self and choice != present]

    def present(self, settings: AssetSettings) -> Choice:
        return {key: attrgetter(key)(settings) for key in self.values}


def as_tree(choice: Choice) -> Tree:
    """Shaped like the configuration file."""
    tree: dict[str, Any] = {}
    for key, value in sorted(choice.items()):
        section, name = key.split(".")
        tree.setdefault(section, {})[name] = value
    return tree


def applied(choice: Choice, settings: AssetSettings) -> AssetSettings:
    sections = {name: replace(getattr(settings, name), **values) for name, values in as_tree(choice).items()}
    return replace(settings, **sections)


def describe(choice: Choice) -> str:
    return " ".join(f"{key.split('.')[1]}={value}" for key, value in sorted(choice.items())) or "present settings"


def _typed(key: str, text: str) -> Value:
    return attrgetter(key)(convert(as_tree({key: text}), AssetSettings))

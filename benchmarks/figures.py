"""A measured figure and its target."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Figure:
    """Less is better, unless it is a `rate`."""

    name: str  # The same at every scale, so that the scales can be compared.
    value: float
    unit: str
    _: KW_ONLY
    baseline: float | None = None
    rate: bool = False
    limit: float | None = None  # The most it may be, or the least if it is a rate.
    factor: float | None = None  # How many times better than the baseline it must be.

    @property
    def advantage(self) -> float | None:
        """How many times better than the baseline it is."""
        if not self.baseline or not self.value:
            return None
        return self.value / self.baseline if self.rate else self.baseline / self.value

    @property
    def target(self) -> str:
        parts = [] if self.limit is None else [f"{'≥' if self.rate else '≤'} {number(self.limit)}"]
        return ", ".join(parts + ([f"{self.factor:.2g}× better"] if self.factor else []))

    @property
    def met(self) -> bool | None:
        """None if it has no target."""
        checks = []
        if self.limit is not None:
            checks.append(self.value >= self.limit if self.rate else self.value <= self.limit)
        if self.factor and self.advantage:
            checks.append(self.advantage >= self.factor)
        return all(checks) if checks else None


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

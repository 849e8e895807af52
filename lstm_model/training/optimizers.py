"""Adam and RMSprop, through torch's functional forms.

Its optimizer classes import the graph compiler on first use, which costs more than most trainings here.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from forefault.settings.assets import TrainingSettings

_EPSILON = 1e-8


class Optimizer:
    """Weight decay is decoupled from the gradient, as in AdamW, for both methods."""

    def __init__(self, parameters: Sequence[Tensor], settings: TrainingSettings) -> None:
        self.learning_rate = settings.learning_rate
        self._decay = settings.weight_decay
        self._update = self._adam if settings.optimizer == "adam" else self._rmsprop
        self._parameters = list(parameters)
        self._means = [torch.zeros_like(parameter) for parameter in parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in parameters]

    @torch.no_grad()
    def step(self, gradients: list[Tensor]) -> None:
        for parameter in self._parameters:
            parameter.mul_(max(1 - self.learning_rate * self._decay, 0))
        self._update(gradients)

    def _adam(self, gradients: list[Tensor]) -> None:
        adam(
            self._parameters,
            gradients,
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=0,
            eps=_EPSILON,
            maximize=False,
        )

    def _rmsprop(self, gradients: list[Tensor]) -> None:
        rmsprop(
            self._parameters,
            gradients,
            self._squares,
            [],
            [],
            self._steps,
            foreach=False,
            lr=min(self.learning_rate, torch.finfo().max),
            alpha=0.9,
            eps=_EPSILON,
            weight_decay=0,
            momentum=0,
            centered=False,
        )

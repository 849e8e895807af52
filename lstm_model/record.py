"""What happened in training. It is stored with each model version, so it imports no training code."""

from __future__ import annotations

from collections.abc import Callable

import msgspec

from forefault.errors import ForefaultError

TRAINING_SET = "training-set.safetensors"
"""The file of a version that holds the rows it learned. Only the trainer reads it."""


class Epoch(msgspec.Struct, frozen=True):
    number: int  # From 1.
    loss: float
    held_out_loss: float
    learning_rate: float
    gradient_norm: float  # The mean over the epoch's steps, before clipping.
    largest_gradient_norm: float
    encoder_gradient_norm: float  # The mean for the layers under the head, which a vanishing gradient starves.


class TrainingRecord(msgspec.Struct, frozen=True):
    epochs: tuple[Epoch, ...] = ()
    untrained_loss: float = 0.0  # The held-out loss of a network that adds nothing.
    best_epoch: int = 0  # Whose weights were kept. 0: the first epoch diverged.
    device: str = "cpu"

    @property
    def best_loss(self) -> float:
        return self.epochs[self.best_epoch - 1].held_out_loss if self.best_epoch else self.untrained_loss


Progress = Callable[[Epoch], None]
"""Called after each epoch. An exception from it ends the training."""


class TrainingDiverged(ForefaultError):
    """The loss ran away, so there is no model. `record` holds the curves up to that point."""

    def __init__(self, message: str, record: TrainingRecord | None = None) -> None:
        super().__init__(message)
        self.record = record or TrainingRecord()

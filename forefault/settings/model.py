"""Settings for the network and its training."""

from typing import Annotated, Literal

from msgspec import Meta

from forefault.settings.section import Count, Positive, SettingsSection
from forefault.times import Duration

Architecture = Literal["lstm", "gru", "bilstm", "lstm-attention", "transformer", "linear"]


class ModelSettings(SettingsSection, frozen=True):
    architecture: Architecture = "lstm"
    layers: Annotated[int, Meta(ge=1, le=8)] = 1
    width: Annotated[int, Meta(ge=1, le=1024)] = 24
    spans: Annotated[int, Meta(ge=2, le=256)] = 4
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    horizon: Annotated[int, Meta(ge=1, le=1000)] | None = None
    period: Duration | None = None
    scaling: Literal["standard", "robust", "min-max"] = "standard"

    def __post_init__(self) -> None:
        if self.period is not None and self.period <= 0:
            raise ValueError("period must be above zero")


class TrainingSettings(SettingsSection, frozen=True):
    epochs: Count = 30
    epoch_examples: Count = 3584
    patience: Count = 12
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    batch_size: Count = 256
    optimizer: Literal["adam", "rmsprop"] = "adam"
    learning_rate: Positive = 0.01
    weight_decay: Annotated[float, Meta(ge=0)] = 0.05
    plateau_patience: Count = 6
    plateau_factor: Annotated[float, Meta(gt=0, le=1)] = 0.5
    gradient_clip: Positive | None = 1.0
    initialisation: Literal["orthogonal", "xavier"] = "orthogonal"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    accumulation: Count = 1
    truncation: Count | None = None
    checkpointing: bool = False
    mixed_precision: bool = False

"""What all architectures share: each is an encoder that sums up a sequence."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True, slots=True)
class Backprop:
    """How much of a forward pass to keep for the backward pass. Neither choice changes the output."""

    truncation: int | None = None  # Gradients flow back through this many spans only.
    checkpointing: bool = False  # Activations are computed again instead of stored.


WHOLE = Backprop()


class Encoder(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = features

    def encode(self, past: Tensor, backprop: Backprop) -> Tensor:
        """[n, spans, inputs] -> [n, features]"""
        raise NotImplementedError

    def attention(self, past: Tensor) -> Tensor | None:
        """The weight that it gives each span, [n, layers, spans], if it attends at all."""
        return None

    @torch.no_grad()
    def initialise(self, generator: torch.Generator, *, orthogonal: bool = True) -> None:
        """Draw the weights to train from. Building leaves this out, since loading would overwrite them."""
        for name, parameter in self.named_parameters():
            if "bias" in name:
                parameter.zero_()
            elif parameter.dim() == 1:  # A layer norm's gain.
                parameter.fill_(1)
            elif "weight_hh" in name and orthogonal:
                for gate in parameter.split(parameter.shape[1]):
                    nn.init.orthogonal_(gate, generator=generator)
            else:
                nn.init.xavier_uniform_(parameter, generator=generator)
        for module in self.modules():
            if isinstance(module, nn.RNNBase):
                _open_forget_gates(module)


def _open_forget_gates(stack: nn.RNNBase) -> None:
    # torch's second block is an LSTM's forget gate and a GRU's update gate: at 1, each keeps the old state.
    for layer in range(stack.num_layers):
        getattr(stack, f"bias_ih_l{layer}")[stack.hidden_size : 2 * stack.hidden_size] = 1

"""A recurrent network's gates. torch does not expose them, so they are computed again from the weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lstm_model.networks import Encoder

Signals = dict[str, Tensor]
"""One layer at one row: each gate, `cell` and `hidden`, all [windows, units]."""
Samples = NDArray[np.float32]

GATES = ("forget", "input", "output", "reset")
SATURATION = 0.1  # A gate this close to 0 or 1 is saturated,
SATURATED_TIME = 0.9  # and a unit is when its gate is for this share of the time.
_ROWS_SAMPLED = 16


@dataclass(frozen=True)
class LayerTrace:
    name: str
    signals: dict[str, Samples]  # Each gate and `cell`, [windows, sampled rows, units], ending with the last row read.

    @property
    def gates(self) -> list[str]:
        return [gate for gate in GATES if gate in self.signals]

    def saturated_units(self, gate: str) -> NDArray[np.bool_]:
        return (np.abs(self.signals[gate] - 0.5) > 0.5 - SATURATION).mean((0, 1)) >= SATURATED_TIME

    def half_lives(self) -> Samples:
        """For each unit, the spans after which its forget gate has let half of a memory go."""
        return math.log(0.5) / np.log(np.clip(self.signals["forget"], 1e-6, 1 - 1e-6)).mean((0, 1))


def trace_layers(network: Encoder, past: Tensor) -> list[LayerTrace]:
    """Each recurrent layer's gates over the windows `past`. A transformer has none."""
    rows = past.shape[1]
    sampled = set(range(rows - 1, -1, -math.ceil(rows / _ROWS_SAMPLED)))
    traces = []
    for attribute, stack in network.named_children():
        if not isinstance(stack, nn.RNNBase):
            continue
        reverse = attribute == "reverse_stack"
        steps = replay(stack, past.flip(1) if reverse else past)
        kept = [layers for row, layers in enumerate(steps) if row in sampled]
        for layer, history in enumerate(zip(*kept, strict=True), start=1):
            names = [name for name in history[0] if name != "hidden"]
            signals = {name: torch.stack([step[name] for step in history], dim=1).numpy() for name in names}
            traces.append(LayerTrace(f"Layer {layer}{', reversed' if reverse else ''}", signals))
    return traces


def replay(stack: nn.RNNBase, past: Tensor) -> Iterator[list[Signals]]:
    """Run `stack` over [windows, rows, inputs], and yield every layer's signals after each row."""
    advance = _advance_lstm if isinstance(stack, nn.LSTM) else _advance_gru
    empty = torch.zeros(len(past), stack.hidden_size)
    layers = [{"cell": empty, "hidden": empty} for _ in range(stack.num_layers)]
    weights = [[weight.detach() for weight in layer] for layer in stack.all_weights]
    for below in past.unbind(1):
        for layer, (input_weight, hidden_weight, input_bias, hidden_bias) in enumerate(weights):
            from_input = torch.addmm(input_bias, below, input_weight.T)
            from_hidden = torch.addmm(hidden_bias, layers[layer]["hidden"], hidden_weight.T)
            layers[layer] = advance(from_input, from_hidden, layers[layer]["cell"])
            below = layers[layer]["hidden"]
        yield list(layers)


def _advance_lstm(from_input: Tensor, from_hidden: Tensor, cell: Tensor) -> Signals:
    admit, keep, candidate, show = (from_input + from_hidden).chunk(4, dim=1)
    admit, keep, show = admit.sigmoid(), keep.sigmoid(), show.sigmoid()
    cell = keep * cell + admit * candidate.tanh()
    return {"forget": keep, "input": admit, "output": show, "cell": cell, "hidden": show * cell.tanh()}


def _advance_gru(from_input: Tensor, from_hidden: Tensor, state: Tensor) -> Signals:
    """A GRU's update gate does the work of both `forget` and `input`, and its one state is shown whole."""
    reset, keep, _ = (from_input + from_hidden).sigmoid().chunk(3, dim=1)
    candidate = torch.tanh(from_input.chunk(3, dim=1)[2] + reset * from_hidden.chunk(3, dim=1)[2])
    state = keep * state + (1 - keep) * candidate
    return {"forget": keep, "input": 1 - keep, "reset": reset, "cell": state, "hidden": state}


def influence_by_age(network: Callable[[Tensor], Tensor], past: Tensor) -> Samples | None:
    """Each span's share of the output's sensitivity to the input, newest first. None if it ignores its input."""
    past = past.clone().requires_grad_()
    with torch.enable_grad():
        output = network(past)
        # Random signs keep the sensitivities of different outputs from cancelling in a set way.
        signs = torch.randint(2, output.shape, generator=torch.Generator().manual_seed(0)) * 2 - 1
        (gradient,) = torch.autograd.grad((output * signs).sum(), past)
    influence = gradient.abs().mean((0, 2)).flip(0).numpy()
    return influence / influence.sum() if influence.sum() > 0 else None

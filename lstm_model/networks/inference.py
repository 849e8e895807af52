"""A trained ensemble as a function of arrays, for scoring.

A live decision is a few hundred numbers, and torch spends far longer on setting up each step than on the step. So
the default networks, one-layer LSTMs, run in numpy with all members side by side. A test holds the two equal.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from lstm_model.networks.encoders import Lstm
from lstm_model.networks.ensemble import WIDEST_LOG_SIGMA, Ensemble

Singles = NDArray[np.float32]
Inference = Callable[[Singles, Singles, Singles], Singles]
"""`Ensemble.forward`, with the weights that it had when this was made."""

_SEQUENCES_A_PASS = 256  # More would not fit the processor's cache.
_GATES = [0, 1, 3, 2]  # From torch's order to: input, forget, output, and the one that has no sigmoid.
_HALVED = np.array([0.5, 0.5, 0.5, 1], np.float32)[:, None, None, None]  # sigmoid(x) = (1 + tanh(x / 2)) / 2


def inference_of(networks: Ensemble) -> Inference:
    member = next(networks.members())
    return _Lstms(networks) if type(member) is Lstm and member.stack.num_layers == 1 else partial(_by_torch, networks)


@torch.inference_mode()
def _by_torch(networks: Ensemble, *inputs: Singles) -> Singles:
    return networks(*map(torch.from_numpy, inputs)).numpy()


class _Lstms:
    def __init__(self, networks: Ensemble) -> None:
        self._own = own = {name: tensor.numpy() for name, tensor in networks.state_dict().items()}

        def by_gate(name: str) -> Singles:
            """[gates, members, width, columns]"""
            weights = np.stack([own.pop(f"encoders.{member}.stack.{name}_l0") for member in range(members)])
            return weights.reshape(members, 4, width, -1).swapaxes(0, 1)[_GATES] * _HALVED

        members, width = len(networks.encoders), next(networks.members()).features
        self._shown, self._naming = (part.numpy().transpose(2, 0, 1) for part in (networks.shown, networks.naming))
        self._mask, self._masks = networks.mask.numpy(), len(networks.shown)
        self._from_input, self._from_state = by_gate("weight_ih"), by_gate("weight_hh")
        # Exactly one of the inputs that name a mask is 1, so they can carry the bias.
        self._from_input[..., -self._masks :] += by_gate("bias_ih") + by_gate("bias_hh")

    def __call__(self, past: Singles, clues: Singles, guess: Singles) -> Singles:
        size = _SEQUENCES_A_PASS // self._masks + 1
        parts = (slice(first, first + size) for first in range(0, len(past), size))
        return np.concatenate([self._forward(past[part], clues[part], guess[part]) for part in parts], axis=1)

    def _forward(self, past: Singles, clues: Singles, guess: Singles) -> Singles:
        own, (count, spans, _) = self._own, past.shape
        joined = np.concatenate([past, clues, np.zeros((count, spans, self._masks), np.float32)], axis=2)
        inputs = np.multiply(joined.transpose(1, 2, 0)[:, :, None], self._shown, order="C")
        inputs += self._naming
        inputs = inputs.reshape(spans, len(self._shown), -1)  # The last axis is masks × decisions.
        state = self._last_state(inputs)
        width = state.shape[1]
        hidden = state.swapaxes(1, 2) @ own["head_weight"][:, :width]
        hidden += inputs[-1].T @ own["head_weight"][:, width:] + own["head_bias"]
        hidden = hidden.reshape(len(hidden), self._masks, count, -1)[
            :, self._mask
        ]  # [members, views, decisions, width]
        hidden += guess.T[:, :, None] * own["head_guess"][:, None]
        hidden *= 0.5
        hidden += hidden * np.tanh(hidden)  # SiLU
        outputs = (hidden @ own["head_output"]).swapaxes(1, 2) + own["head_offset"][:, None]
        outputs[..., 1] = np.minimum(np.maximum(outputs[..., 1], -WIDEST_LOG_SIGMA), WIDEST_LOG_SIGMA)
        return outputs

    def _last_state(self, inputs: Singles) -> Singles:
        """[spans, inputs, n] -> [members, width, n]"""
        shape = *self._from_input.shape[:3], -1
        state = cell = np.zeros((), np.float32)
        for span in inputs:
            gates = (self._from_input.reshape(-1, len(span)) @ span).reshape(shape)
            if state.ndim:
                gates += self._from_state @ state
            sigmoids = np.tanh(gates, out=gates)[:3]
            sigmoids += 1
            sigmoids *= 0.5
            cell = gates[1] * cell + gates[0] * gates[3]
            state = gates[2] * np.tanh(cell)
        return state

"""Recurrent networks. Each sequence starts from an empty state, so the output depends on that sequence alone."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from forefault.settings.assets import ModelSettings
from lstm_model.networks.base import WHOLE, Backprop, Encoder

Stack = nn.LSTM | nn.GRU


class Lstm(Encoder):
    cell: ClassVar[type[Stack]] = nn.LSTM

    def __init__(self, settings: ModelSettings, inputs: int) -> None:
        super().__init__(settings.width)
        self.stack = _stack(self.cell, settings, inputs)

    def encode(self, past: Tensor, backprop: Backprop) -> Tensor:
        return _unroll(self.stack, past, backprop)[:, -1]


class Gru(Lstm):
    cell = nn.GRU


class BidirectionalLstm(Encoder):
    """One stack reads the window from its oldest row, and one from its newest. Neither sees past the window."""

    def __init__(self, settings: ModelSettings, inputs: int) -> None:
        super().__init__(2 * settings.width)
        self.stack = _stack(nn.LSTM, settings, inputs)
        self.reverse_stack = _stack(nn.LSTM, settings, inputs)

    def encode(self, past: Tensor, backprop: Backprop) -> Tensor:
        onward = _unroll(self.stack, past, backprop)[:, -1]
        reverse = _unroll(self.reverse_stack, past.flip(1), backprop)[:, -1]
        return torch.cat([onward, reverse], dim=1)


class AttentionLstm(Encoder):
    """The newest state asks which earlier states matter, and the head sees their weighted mean beside it."""

    def __init__(self, settings: ModelSettings, inputs: int) -> None:
        super().__init__(2 * settings.width)
        self.stack = _stack(nn.LSTM, settings, inputs)
        self.query = nn.Linear(settings.width, settings.width)

    def encode(self, past: Tensor, backprop: Backprop) -> Tensor:
        states = _unroll(self.stack, past, backprop, every_row=True)
        return torch.cat([states[:, -1], (self._weights(states) @ states)[:, 0]], dim=1)

    def attention(self, past: Tensor) -> Tensor:
        return self._weights(_unroll(self.stack, past, WHOLE, every_row=True))

    def _weights(self, states: Tensor) -> Tensor:
        """[n, rows, width] -> [n, 1, rows]"""
        return torch.softmax(self.query(states[:, -1:]) @ states.mT / math.sqrt(states.shape[2]), dim=2)


def _stack(cell: type[Stack], settings: ModelSettings, inputs: int) -> Stack:
    between_layers = settings.dropout if settings.layers > 1 else 0.0
    return cell(inputs, settings.width, settings.layers, batch_first=True, dropout=between_layers)


def _unroll(stack: Stack, past: Tensor, backprop: Backprop, *, every_row: bool = False) -> Tensor:
    """The top layer's states, [n, rows, width]. Without `every_row`, only the newest is sure to be there."""
    if backprop == WHOLE:
        return stack(past)[0]
    rows = past.shape[1]
    untracked = max(rows - (backprop.truncation or rows), 0)
    # Stretches of √rows balance the states that are kept against the activations of one stretch.
    stretch = math.isqrt(rows)
    kept: list[Tensor] = []
    state: Any = None

    def advance(part: Tensor, state: Any) -> tuple[Tensor, Any]:
        states, state = stack(part, state)
        return (states if every_row else states[:, -1:].clone()), state

    with torch.no_grad():
        for part in past[:, :untracked].split(stretch, dim=1) if untracked else ():
            states, state = advance(part, state)
            kept.append(states)
    for part in past[:, untracked:].split(stretch if backprop.checkpointing else rows, dim=1):
        if backprop.checkpointing:
            states, state = checkpoint(advance, part, state, use_reentrant=False)
        else:
            states, state = advance(part, state)
        kept.append(states)
    return torch.cat(kept, dim=1)

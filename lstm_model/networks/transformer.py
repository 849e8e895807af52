"""A transformer for long windows. It attends over patches of rows, so its cost hardly grows with the window."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from forefault.settings.assets import ModelSettings
from lstm_model.networks.base import Backprop, Encoder

MOST_PATCHES = 64
_MOST_HEADS = 4


class Transformer(Encoder):
    def __init__(self, settings: ModelSettings, inputs: int) -> None:
        width = settings.width
        super().__init__(width)
        self.embedding = nn.Linear(3 * inputs, width)
        # Only the newest patch reaches the head, so the last block need not update the others.
        last = settings.layers - 1
        self.blocks = nn.ModuleList(_Block(settings, newest_only=layer == last) for layer in range(settings.layers))
        self.norm = nn.LayerNorm(width)

    def encode(self, past: Tensor, backprop: Backprop) -> Tensor:
        tokens = self._tokens(past)
        for block in self.blocks:
            tokens, _ = checkpoint(block, tokens, use_reentrant=False) if backprop.checkpointing else block(tokens)
        return self.norm(tokens[:, -1])

    def attention(self, past: Tensor) -> Tensor:
        tokens, layers = self._tokens(past), []
        for block in self.blocks:
            tokens, weights = block(tokens, need_weights=True)
            layers.append(weights[:, -1:])
        # A patch's weight is shared evenly by its rows.
        rows = past.shape[1]
        patch_of_row = (torch.arange(rows) + -rows % _patch_rows(rows)) // _patch_rows(rows)
        return (torch.cat(layers, dim=1) / torch.bincount(patch_of_row))[:, :, patch_of_row]

    def _tokens(self, past: Tensor) -> Tensor:
        """Each patch as its mean, its range and its newest row, with its age added: [n, patches, width]."""
        size = _patch_rows(past.shape[1])
        padding = past[:, :1].expand(-1, -past.shape[1] % size, -1)
        patches = torch.cat([padding, past], dim=1).unflatten(1, (-1, size))
        summary = torch.cat([patches.mean(2), patches.amax(2) - patches.amin(2), patches[:, :, -1]], dim=2)
        return self.embedding(summary) + _ages(patches.shape[1], self.embedding.out_features).to(past.device)


class _Block(nn.Module):
    """Attention and then a small feed-forward network, each after a layer norm and added to its input."""

    def __init__(self, settings: ModelSettings, *, newest_only: bool) -> None:
        super().__init__()
        width = settings.width
        self.updated = slice(-1 if newest_only else 0, None)
        self.norm = nn.LayerNorm(width)
        self.attend = nn.MultiheadAttention(width, math.gcd(width, _MOST_HEADS), batch_first=True)
        self.dropout = nn.Dropout(settings.dropout)
        self.digest = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, need_weights: bool = False) -> tuple[Tensor, Tensor | None]:
        normed = self.norm(tokens)
        gathered, weights = self.attend(normed[:, self.updated], normed, normed, need_weights=need_weights)
        tokens = tokens[:, self.updated] + self.dropout(gathered)
        return tokens + self.digest(tokens), weights


def _patch_rows(rows: int) -> int:
    return -(-rows // MOST_PATCHES)


def _ages(patches: int, width: int) -> Tensor:
    """Sines and cosines of each patch's distance from the newest, [patches, width]."""
    units = torch.arange(width)
    angles = torch.arange(patches - 1, -1, -1)[:, None] / MOST_PATCHES ** (2 * (units // 2) / width)
    return torch.sin(angles + units % 2 * math.pi / 2)

"""The learned part: extra storage at each cell end, as weights on that end's signals.

`Corrector` owns the weights and gives their gradient, for all steps of a rollout in one pass.
`correct` is the same function compiled, for use inside the rollout, where torch's cost per
call would exceed the whole solve. A test holds the two equal.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gaszoo.engine.jit import inner
from gaszoo.models.surrogate.mesh import Mesh
from gaszoo.models.surrogate.signals import (
    HISTORY_FEATURES,
    RESPONSE_FEATURES,
    SIGNALS,
    STORAGE_SIGNALS,
    View,
)

_FLOW_GAIN = 0.25
# Keeps each product in the first-level cache, and below the size at which BLAS starts threads.
_TILE = 128


class Layer(NamedTuple):
    weight: np.ndarray  # [inputs, outputs]
    bias: np.ndarray  # repeated for a tile of rows


class Layers(NamedTuple):
    history: Layer
    command: Layer
    gate: Layer
    message: Layer
    mix: Layer
    decode: Layer


class Corrector(nn.Module):
    """History and commands are encoded apart and fused by the paper's residual gate (Eq. 13).

    Commands reach a pipe in two ways: from the equipment at its ends, and through the physics'
    first response to them, which has already crossed the whole network. Each end sees the
    world from its own side, so a pipe's direction in the file is immaterial.
    """

    def __init__(self, command_width: int, width: int) -> None:
        super().__init__()
        self.history = nn.Linear(HISTORY_FEATURES, width)
        self.command = nn.Linear(RESPONSE_FEATURES + command_width, width)
        self.gate = nn.Linear(2 * width, width)
        self.message = nn.Linear(width, width // 4 * 2)
        self.mix = nn.Linear(width + width // 4 * 2, width)
        self.decode = nn.Linear(width, SIGNALS)
        nn.init.zeros_(self.decode.weight)
        nn.init.zeros_(self.decode.bias)

    def forward(self, mesh: Mesh, signals: Tensor, history: Tensor, response: Tensor) -> Tensor:
        """Extra storage [B, T, E] in kg/s, given a `View` as tensors [B, T, E, n]."""
        inertia, driven = self.contributions(history, response)
        fused = inertia + driven
        station = torch.from_numpy(mesh.end_station).to(fused.device)
        far = torch.arange(len(station), device=fused.device) ^ 1
        across, along = self.message(fused).chunk(2, dim=-1)
        pooled = across.new_zeros(*across.shape[:2], mesh.stations, across.shape[-1])
        pooled.index_add_(2, station, across * torch.from_numpy(mesh.end_share).to(across)[:, None])
        heard = pooled.index_select(2, station), along.index_select(2, far)
        terms = self.decode(self.mix(torch.cat([fused, *heard], dim=-1)).relu()) * signals
        stored, moved = (part.sum(-1) for part in terms.split(STORAGE_SIGNALS, dim=-1))
        return stored + _FLOW_GAIN * (moved - moved.index_select(2, far))

    def contributions(self, history: Tensor, response: Tensor) -> tuple[Tensor, Tensor]:
        """The two terms of Eq. 13. The sigmoid is an algebraic one, which vectorises."""
        inertia, command = self.history(history).relu(), self.command(response).relu()
        opening = self.gate(torch.cat([inertia, command], dim=-1))
        return inertia, (0.5 + 0.5 * nn.functional.softsign(opening)) * command

    def layers(self) -> Layers:
        def layer(linear: nn.Module) -> Layer:
            weight, bias = (p.detach().float().cpu().numpy() for p in linear.parameters())
            return Layer(np.ascontiguousarray(weight.T), np.tile(bias, _TILE))

        return Layers(*(layer(getattr(self, name)) for name in Layers._fields))


@inner
def _dense(layer: Layer, x: np.ndarray, floor: float, out: np.ndarray) -> np.ndarray:
    """The first rows of `out` become max(layer(x), floor)."""
    flat, lowest = np.dot(x, layer.weight, out[: len(x)]).ravel(), np.float32(floor)
    for i in range(len(flat)):
        flat[i] = max(flat[i] + layer.bias[i], lowest)
    return out[: len(x)]


@inner
def correct(mesh: Mesh, layers: Layers, view: View, extra: np.ndarray) -> None:
    """Fill `extra` [E] for one step of one case."""
    ends, (width, sent) = len(extra), layers.message.weight.shape
    half = sent // 2
    inertia, command = np.empty((_TILE, width), np.float32), np.empty((_TILE, width), np.float32)
    both, hidden = np.empty((_TILE, 2 * width), np.float32), np.empty((_TILE, width), np.float32)
    fused, messages = np.empty((ends, width), np.float32), np.empty((ends, sent), np.float32)
    for first in range(0, ends, _TILE):
        tile = slice(first, first + _TILE)
        past = _dense(layers.history, view.history[tile], 0.0, inertia)
        new = _dense(layers.command, view.response[tile], 0.0, command).ravel()
        _paste(both, 0, past)
        _paste(both, width, command[: len(past)])
        opening = _dense(layers.gate, both[: len(past)], -np.inf, hidden).ravel()
        kept, total, one, a_half = past.ravel(), fused[tile].ravel(), np.float32(1), np.float32(0.5)
        for i in range(len(total)):
            total[i] = kept[i] + (a_half + a_half * opening[i] / (one + abs(opening[i]))) * new[i]
        _dense(layers.message, fused[tile], -np.inf, messages[tile])

    pooled = np.zeros((mesh.stations, half), np.float32)
    for e in range(ends):
        station = np.uint64(mesh.end_station[e])
        for n in range(half):
            pooled[station, n] += mesh.end_share[e] * messages[e, n]
    heard, weights = (
        np.empty((_TILE, width + sent), np.float32),
        np.empty((_TILE, SIGNALS), np.float32),
    )
    extra[:] = 0.0
    for first in range(0, ends, _TILE):
        count = min(_TILE, ends - first)
        _paste(heard, 0, fused[first : first + count])
        for i in range(count):
            row, own, far = (
                heard[i, width:],
                pooled[mesh.end_station[first + i]],
                messages[(first + i) ^ 1, half:],
            )
            for n in range(half):
                row[n], row[np.uint64(half + n)] = own[n], far[n]
        _dense(layers.decode, _dense(layers.mix, heard[:count], 0.0, hidden), -np.inf, weights)
        for i in range(count):
            end, stored, moved = np.uint64(first + i), np.float32(0), np.float32(0)
            for n in range(STORAGE_SIGNALS):
                stored += weights[i, n] * view.signals[end, n]
            for n in range(STORAGE_SIGNALS, SIGNALS):
                moved += weights[i, n] * view.signals[end, n]
            # What a flow signal adds at one end, it takes from the other.
            extra[end] += stored + _FLOW_GAIN * moved
            extra[end ^ np.uint64(1)] -= _FLOW_GAIN * moved


@inner
def _paste(target: np.ndarray, column: int, source: np.ndarray) -> None:
    for i in range(len(source)):
        for n in range(source.shape[1]):
            target[i, np.uint64(column + n)] = source[i, n]

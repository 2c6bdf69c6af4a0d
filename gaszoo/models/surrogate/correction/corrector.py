"""The corrector: from each cell end's features to weights on its signals, and so to extra storage.

`Corrector` owns the weights. They are applied by compiled code, since torch's cost per call would
exceed that of the whole solve.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from gaszoo.engine.state import set_all
from gaszoo.jit import formula, inner, spliced, streaming
from gaszoo.models.surrogate.correction.dense import (
    Layer,
    add_layer_gradient,
    dense,
    new_rows,
    pull_back_rectifier,
)
from gaszoo.models.surrogate.correction.features import HISTORY_FEATURES, RESPONSE_FEATURES, View
from gaszoo.models.surrogate.correction.signals import SIGNALS, STORAGE_SIGNALS
from gaszoo.models.surrogate.correction.stations import Stations

_FLOW_GAIN = 0.25


class Corrector(nn.Module):
    """History and commands are encoded apart and fused by the paper's residual gate (Eq. 13).

    Commands reach a pipe in two ways: from the equipment at its ends, and through the physics'
    first response to them, which has already crossed the whole network. Each end then sends a
    message to its station and one to its cell's other end. It sees the network from its own
    side, so a pipe's direction in the file is immaterial.
    """

    def __init__(self, command_width: int, width: int) -> None:
        super().__init__()
        message_width = width // 4 * 2
        self.history = nn.Linear(HISTORY_FEATURES, width)
        self.command = nn.Linear(RESPONSE_FEATURES + command_width, width)
        self.gate = nn.Linear(2 * width, width)
        self.message = nn.Linear(width, message_width)
        self.mix = nn.Linear(width + message_width, width)
        self.decode = nn.Linear(width, SIGNALS)
        nn.init.zeros_(self.decode.weight)
        nn.init.zeros_(self.decode.bias)

    def weights(self, varied: Mapping[str, Tensor]) -> list[Tensor]:
        """Each layer's weight and bias in the order of `Layers`, or what `varied` has for it."""
        return [varied.get(name, part) for name, part in self.named_parameters("corrector")]


class Layers(NamedTuple):
    """In the order of `Corrector`."""

    history: Layer
    command: Layer
    gate: Layer
    message: Layer
    mix: Layer
    decode: Layer


def layers_of(parts: Sequence[np.ndarray]) -> Layers:
    """From each layer's weight and bias in turn."""
    return Layers(*map(Layer, parts[::2], parts[1::2]))


class Activations(NamedTuple):
    """Room for one pass, or for its gradients. All but `pooled` are [n, padded ends]."""

    seen: View
    encoded: np.ndarray  # history, then commands
    opening: np.ndarray
    joined: np.ndarray  # the fused features, then the messages received
    messages: np.ndarray  # to the station, then to the far end
    pooled: np.ndarray  # [n, stations]
    mixed: np.ndarray
    gains: np.ndarray
    terms: np.ndarray  # what the storage signals give, and what the flow signals do


def new_activations(layers: Layers, stations: Stations) -> Activations:
    dtype = layers.decode.bias.dtype

    def room(rows: int) -> np.ndarray:
        return new_rows(rows, len(stations.of_end), dtype)

    view = View(
        signals=room(SIGNALS),
        sizes=room(2),
        mobility=room(1)[0],
        history=room(HISTORY_FEATURES),
        response=room(layers.command.weight.shape[1]),
    )
    return Activations(
        seen=view,
        encoded=room(layers.gate.weight.shape[1]),
        opening=room(len(layers.gate.bias)),
        joined=room(layers.mix.weight.shape[1]),
        messages=room(len(layers.message.bias)),
        pooled=np.zeros((len(layers.message.bias) // 2, stations.total), dtype),
        mixed=room(len(layers.mix.bias)),
        gains=room(SIGNALS),
        terms=room(2),
    )


@inner
def correct(
    layers: Layers, stations: Stations, codes: np.ndarray, room: Activations, extra: np.ndarray
) -> None:
    """Fill `extra` [ends] in kg/s, given the view in `room` and the `codes` [n, stations]."""
    width = len(room.opening)
    _to_ends(stations, codes, room.seen.response[RESPONSE_FEATURES:])
    dense(layers.history, room.seen.history, room.encoded[:width], True)
    dense(layers.command, room.seen.response, room.encoded[width:], True)
    dense(layers.gate, room.encoded, room.opening, False)
    _fuse(room.encoded, room.opening, room.joined)
    dense(layers.message, room.joined[:width], room.messages, False)

    half = len(room.pooled)
    _to_stations(stations, room.messages, True, room.pooled)
    _to_ends(stations, room.pooled, room.joined[width:])
    _to_far_ends(len(extra) // 2, room.messages[half:], room.joined[width + half :])
    dense(layers.mix, room.joined, room.mixed, True)
    dense(layers.decode, room.mixed, room.gains, False)
    _weigh_signals(room.gains, room.seen.signals, room.terms, extra)


@streaming
def _to_ends(stations: Stations, at_stations: np.ndarray, at_ends: np.ndarray) -> None:
    for row in range(len(at_stations)):
        for end in range(len(stations.of_end)):
            at_ends[row, end] = at_stations[row, stations.of_end[end]]


@streaming
def _to_stations(
    stations: Stations, at_ends: np.ndarray, is_mean: bool, at_stations: np.ndarray
) -> None:
    """The sum over each station's ends, or their mean by volume."""
    for row in range(len(at_stations)):
        set_all(at_stations[row], 0.0)
        for end in range(len(stations.of_end)):
            weight = stations.end_share[end] if is_mean else np.float32(1)
            at_stations[row, stations.of_end[end]] += weight * at_ends[row, end]


@streaming
def _to_far_ends(cells: int, sent: np.ndarray, received: np.ndarray) -> None:
    for row in range(len(sent)):
        for cell in range(cells):
            far = np.uint64(cells + cell)
            received[row, np.uint64(cell)] = sent[row, far]
            received[row, far] = sent[row, np.uint64(cell)]


@formula
def _gate(opening: float) -> float:
    """An algebraic sigmoid, which needs no exponential."""
    half = np.float32(0.5)
    return half + half * opening / (np.float32(1) + abs(opening))  # type: ignore[return-value]


@streaming
def _fuse(encoded: np.ndarray, opening: np.ndarray, fused: np.ndarray) -> None:
    width = len(opening)
    for row in range(width):
        for end in range(opening.shape[1]):
            fused[row, end] = (
                encoded[row, end] + _gate(opening[row, end]) * encoded[width + row, end]
            )


@streaming
def _weigh_signals(
    gains: np.ndarray, signals: np.ndarray, terms: np.ndarray, extra: np.ndarray
) -> None:
    stored = terms[0]
    moved = terms[1]
    set_all(stored, 0.0)
    set_all(moved, 0.0)
    for signal in range(SIGNALS):
        total = stored if signal < STORAGE_SIGNALS else moved
        for end in range(len(total)):
            total[end] += gains[signal, end] * signals[signal, end]
    cells = len(extra) // 2
    for cell in range(cells):
        far = np.uint64(cells + cell)
        # What the flow signals add at one end, they take from the other.
        shifted = _FLOW_GAIN * (moved[cell] - moved[far])
        extra[cell] = stored[cell] + shifted
        extra[far] = stored[far] - shifted


def transposed(layers: Layers) -> Layers:
    """The layers that take a gradient by outputs to that by inputs."""
    weights = (np.ascontiguousarray(layer.weight.T) for layer in layers)
    return Layers(*(Layer(weight, np.zeros(len(weight), weight.dtype)) for weight in weights))


@spliced
def pull_back_correction(
    backward: Layers,
    stations: Stations,
    room: Activations,
    by_extra: np.ndarray,
    by: Activations,
    by_codes: np.ndarray,
    by_layers: Layers,
) -> None:
    """Set `by.seen` and `by_codes`, and add to `by_layers`. `backward` is from `transposed`."""
    width = len(room.opening)
    half = len(room.pooled)
    _pull_back_weighing(room, by_extra, by.terms, by.gains, by.seen.signals)
    add_layer_gradient(room.mixed, by.gains, by_layers.decode)
    dense(backward.decode, by.gains, by.mixed, False)
    pull_back_rectifier(room.mixed, by.mixed)
    add_layer_gradient(room.joined, by.mixed, by_layers.mix)
    dense(backward.mix, by.mixed, by.joined, False)

    _to_far_ends(len(by_extra) // 2, by.joined[width + half :], by.messages[half:])
    _to_stations(stations, by.joined[width:], False, by.pooled)
    _to_ends(stations, by.pooled, by.messages)
    for row in range(half):
        for end in range(len(stations.of_end)):
            by.messages[row, end] *= stations.end_share[end]
    add_layer_gradient(room.joined[:width], by.messages, by_layers.message)
    by_fused = by.mixed
    dense(backward.message, by.messages, by_fused, False)

    _pull_back_opening(room, by.joined, by_fused, by.opening)
    add_layer_gradient(room.encoded, by.opening, by_layers.gate)
    dense(backward.gate, by.opening, by.encoded, False)
    _pull_back_fusing(room.opening, by_fused, by.encoded)
    pull_back_rectifier(room.encoded, by.encoded)
    add_layer_gradient(room.seen.history, by.encoded[:width], by_layers.history)
    add_layer_gradient(room.seen.response, by.encoded[width:], by_layers.command)
    dense(backward.history, by.encoded[:width], by.seen.history, False)
    dense(backward.command, by.encoded[width:], by.seen.response, False)
    _to_stations(stations, by.seen.response[RESPONSE_FEATURES:], False, by_codes)


@streaming
def _pull_back_weighing(
    room: Activations,
    by_extra: np.ndarray,
    by_terms: np.ndarray,
    by_gains: np.ndarray,
    by_signals: np.ndarray,
) -> None:
    cells = len(by_extra) // 2
    for cell in range(cells):
        far = np.uint64(cells + cell)
        by_shifted = _FLOW_GAIN * (by_extra[cell] - by_extra[far])
        by_terms[0, cell] = by_extra[cell]
        by_terms[0, far] = by_extra[far]
        by_terms[1, cell] = by_shifted
        by_terms[1, far] = -by_shifted
    for signal in range(SIGNALS):
        by_total = by_terms[0] if signal < STORAGE_SIGNALS else by_terms[1]
        for end in range(len(by_total)):
            by_gains[signal, end] = by_total[end] * room.seen.signals[signal, end]
            by_signals[signal, end] = by_total[end] * room.gains[signal, end]


@streaming
def _pull_back_opening(
    room: Activations, by_joined: np.ndarray, by_fused: np.ndarray, by_opening: np.ndarray
) -> None:
    """`by_fused` has the messages' part, and gains the part that goes straight to the mix."""
    width = len(by_opening)
    for row in range(width):
        for end in range(by_opening.shape[1]):
            by_fused[row, end] += by_joined[row, end]
            softened = np.float32(1) + abs(room.opening[row, end])
            by_gate = by_fused[row, end] * room.encoded[width + row, end]
            by_opening[row, end] = np.float32(0.5) * by_gate / (softened * softened)


@streaming
def _pull_back_fusing(opening: np.ndarray, by_fused: np.ndarray, by_encoded: np.ndarray) -> None:
    width = len(opening)
    for row in range(width):
        for end in range(opening.shape[1]):
            by_encoded[row, end] += by_fused[row, end]
            by_encoded[width + row, end] += _gate(opening[row, end]) * by_fused[row, end]

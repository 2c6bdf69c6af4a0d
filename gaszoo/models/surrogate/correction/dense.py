"""A linear layer over all cell ends at once, compiled. Arrays are [features, padded ends]."""

from typing import NamedTuple

import numpy as np

from gaszoo.jit import streaming

# One output of this many ends fits in the processor's registers.
TILE = 128
_LINE_BYTES = 64


class Layer(NamedTuple):
    weight: np.ndarray  # [outputs, inputs]
    bias: np.ndarray


def new_rows(rows: int, ends: int, dtype: np.dtype) -> np.ndarray:
    """Zeros [rows, padded ends], laid out for the processor's cache.

    Each row starts a cache line, and is one line longer than its tiles. Rows whose length is a
    power of two would compete for the same few lines, and run four times slower.
    """
    line = _LINE_BYTES // dtype.itemsize
    width = -(-ends // TILE) * TILE + line
    spacious = np.zeros(rows * width + line, dtype)
    first = -spacious.ctypes.data % _LINE_BYTES // dtype.itemsize
    return spacious[first : first + rows * width].reshape(rows, width)


@streaming
def dense(layer: Layer, inputs: np.ndarray, outputs: np.ndarray, is_rectified: bool) -> None:
    floor = np.float32(0 if is_rectified else -np.inf)
    for tile in range(inputs.shape[1] // TILE):
        first = np.uint64(tile * TILE)
        for output in range(len(layer.bias)):
            for end in range(TILE):
                outputs[output, first + np.uint64(end)] = layer.bias[output]
            for feature in range(len(inputs)):
                weight = layer.weight[output, feature]
                for end in range(TILE):
                    at = first + np.uint64(end)
                    outputs[output, at] += weight * inputs[feature, at]
            for end in range(TILE):
                at = first + np.uint64(end)
                outputs[output, at] = outputs[output, at] if outputs[output, at] > floor else floor


@streaming
def add_layer_gradient(inputs: np.ndarray, by_outputs: np.ndarray, by_layer: Layer) -> None:
    """A `by_layer` with no outputs asks for no gradient."""
    for output in range(len(by_layer.bias)):
        by_bias = np.float32(0)
        for end in range(inputs.shape[1]):
            by_bias += by_outputs[output, end]
        by_layer.bias[output] += by_bias
        for feature in range(len(inputs)):
            by_weight = np.float32(0)
            for end in range(inputs.shape[1]):
                by_weight += by_outputs[output, end] * inputs[feature, end]
            by_layer.weight[output, feature] += by_weight


@streaming
def pull_back_rectifier(outputs: np.ndarray, by_outputs: np.ndarray) -> None:
    zero = np.float32(0)
    for output in range(len(outputs)):
        for end in range(outputs.shape[1]):
            by_outputs[output, end] = (
                by_outputs[output, end] if outputs[output, end] > zero else zero
            )

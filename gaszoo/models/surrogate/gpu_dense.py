"""The corrector's linear layer, in the order of work that suits one thread of a GPU."""

import numpy as np

from gaszoo.engine.gpu import in_place_of
from gaszoo.models.surrogate.correction.dense import TILE, Layer, dense


@in_place_of(dense)
def dense_by_end(layer: Layer, inputs: np.ndarray, outputs: np.ndarray, is_rectified: bool) -> None:
    """Each sum stays in a register. The CPU's order would wait on memory for every term of it."""
    floor = np.float32(0 if is_rectified else -np.inf)
    for end in range(inputs.shape[1] // TILE * TILE):
        for output in range(len(layer.bias)):
            total = layer.bias[output]
            for feature in range(len(inputs)):
                total += layer.weight[output, feature] * inputs[feature, end]
            outputs[output, end] = total if total > floor else floor

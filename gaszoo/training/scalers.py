"""Scalers whose size and values come from training data, and are saved with the weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Fitted(nn.Module):
    """A module whose own buffers take the size of whatever is loaded into them."""

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, buffer in self.named_buffers(recurse=False):
            if prefix + name in state:
                setattr(self, name, buffer.new_empty(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *args)


class MinMax(Fitted):
    """Each column's range in training becomes -1 to 1, after a signed logarithm if `log`."""

    middle: Tensor
    half_range: Tensor

    def __init__(self, log: bool = False, least_range: float = 1e-3) -> None:
        super().__init__()
        self.log, self.least_range = log, least_range
        self.register_buffer("middle", torch.zeros(0))
        self.register_buffer("half_range", torch.zeros(0))

    def fit(self, rows: np.ndarray) -> None:
        extremes = torch.tensor(np.nan_to_num([np.fmin.reduce(rows), np.fmax.reduce(rows)]))
        low, high = self._compressed(extremes).to(self.middle)
        self.middle, self.half_range = (
            (high + low) / 2,
            (high - low).clamp(min=self.least_range) / 2,
        )

    def _compressed(self, values: Tensor) -> Tensor:
        return values.sign() * values.abs().log1p() if self.log else values

    def forward(self, values: Tensor | np.ndarray) -> Tensor:
        """Blank values become 0."""
        compressed = self._compressed(torch.as_tensor(values)).to(self.middle)
        return ((compressed - self.middle) / self.half_range).nan_to_num(0.0)

    def restore(self, scaled: Tensor) -> Tensor:
        values = scaled.to(self.middle) * self.half_range + self.middle
        return values.sign() * values.abs().expm1() if self.log else values

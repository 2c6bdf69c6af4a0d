"""The default loss of a surrogate.

Like the paper's, it has a value term and a trend term, and weighs later steps more. Unlike it, it
takes the logarithm of relative errors. The published loss is in `PaperNet`.
"""

import torch
from torch import Tensor


def rolling_loss(error: Tensor, trend_weight: float) -> Tensor:
    """Value and trend terms of an error [B, T, series] that is in units of its tolerance.

    The logarithm keeps the few large errors at a switch from drowning the many small ones that
    set the median.
    """
    steps = error.shape[1]
    weight = torch.linspace(0.75, 1.25, steps + 2, device=error.device)[1:-1]
    trend = error.diff(dim=1, prepend=torch.zeros_like(error[:, :1]))
    value_term, trend_term = (term.abs().log1p().mean(dim=(0, 2)) for term in (error, trend))
    return (weight * (value_term + trend_weight * trend_term)).mean()

"""The daily-load paper's online updating (section 2.4), as a callback for `gaszoo test`."""

from collections import deque
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from gaszoo.errors import InputError
from gaszoo.models.load.incremental_net import DaysBatch


class OnlineUpdate(Callback):
    """Watch the increment residual as days come in, and tune only the increment head.

    Batches come in order of time, and each is scored before it is learned from.

    Args:
        threshold: The residual (Eq. 12) to stay below, as a share of the increments' own size.
        patience: How many batches in a row must pass it.
        steps: Of each update.
        learning_rate: Adam's.
    """

    def __init__(
        self, threshold: float = 0.5, patience: int = 2, steps: int = 5, learning_rate: float = 3e-4
    ) -> None:
        self.threshold, self.patience, self.steps, self.learning_rate = (
            threshold,
            patience,
            steps,
            learning_rate,
        )
        self.recent: deque[DaysBatch] = deque(maxlen=4 * patience)
        self.residuals: list[float] = []
        self.updates = 0

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        *_: Any,
        **__: Any,
    ) -> None:
        net: Any = pl_module.net
        if not getattr(net, "has_increments", False):
            raise InputError("online updating needs load-40d-paper's increment head")
        with torch.inference_mode(False), torch.enable_grad():
            self.recent.append(
                DaysBatch._make(x.clone() if isinstance(x, Tensor) else x for x in batch)
            )
            error, true = net.increment_errors(self.recent[-1])
            self.residuals.append((error.abs().mean() / true.abs().mean()).item())
            if (
                len(self.residuals) >= self.patience
                and min(self.residuals[-self.patience :]) > self.threshold
            ):
                self._update(net)

    def _update(self, net: Any) -> None:
        head = list(net.increment_head.parameters())
        optimizer = torch.optim.Adam(head, self.learning_rate)
        for _ in range(self.steps):
            optimizer.zero_grad()
            errors = torch.cat([net.increment_errors(batch)[0] for batch in self.recent])
            (errors**2).mean().backward(inputs=head)
            optimizer.step()
        self.updates += 1

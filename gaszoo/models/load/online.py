"""The daily-load paper's online updating (section 2.4), as a callback for `gaszoo test`."""

from collections import deque
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from lightning_utilities import apply_to_collection
from torch import Tensor

from gaszoo.models.demand.net import DemandNet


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
        self.threshold = threshold
        self.patience = patience
        self.steps = steps
        self.learning_rate = learning_rate
        self.recent: deque[Any] = deque(maxlen=4 * patience)
        self.residuals: list[float] = []
        self.updates = 0

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._tuned = cast(DemandNet, pl_module.net).online_parameters()

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        *_: Any,
        **__: Any,
    ) -> None:
        net = cast(DemandNet, pl_module.net)
        with torch.inference_mode(False), torch.enable_grad():
            self.recent.append(apply_to_collection(batch, Tensor, Tensor.clone))
            error, true = net.increment_errors(self.recent[-1])
            self.residuals.append((error.abs().mean() / true.abs().mean()).item())
            latest = self.residuals[-self.patience :]
            if len(latest) == self.patience and min(latest) > self.threshold:
                self._update(net)

    def _update(self, net: DemandNet) -> None:
        optimizer = torch.optim.Adam(self._tuned, self.learning_rate)
        for _ in range(self.steps):
            optimizer.zero_grad()
            errors = torch.cat([net.increment_errors(batch)[0] for batch in self.recent])
            (errors**2).mean().backward(inputs=self._tuned)
            optimizer.step()
        self.updates += 1

"""The surrogate's LightningModule."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaszoo.models.surrogate.loss import rolling_loss
from gaszoo.models.surrogate.request import Request, batches
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import Window, scored_states
from gaszoo.network.network import Network, require_network
from gaszoo.results.forecast import Forecast
from gaszoo.training.metrics import relative_error
from gaszoo.training.module import Comparison, ZooModule

# Errors divide by at least 1 bar or 1 kg/s.
ERROR_FLOOR = 1.0


class Surrogate(ZooModule):
    """Forecasts every pressure and flow of a gas network from its history and future commands.

    Args:
        net: Maps a `Window` to states [B, T, S].
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
        pressure_tolerance: The relative error in pressure at which the loss starts to flatten.
        flow_tolerance: The same for flow.
        trend_weight: Weight of the trend term against the value term.
    """

    task = "surrogate"
    architectures: ClassVar[Mapping[str, type[nn.Module]]] = {"SolveNet": SolveNet}
    baseline_name = "last_value"

    def __init__(
        self,
        net: nn.Module,
        learning_rate: float = 6e-3,
        weight_decay: float = 0.01,
        pressure_tolerance: float = 2e-4,
        flow_tolerance: float = 4e-3,
        trend_weight: float = 0.25,
    ) -> None:
        super().__init__(net, learning_rate, weight_decay)
        self.tolerances = {"pressure": pressure_tolerance, "flow": flow_tolerance}
        self.trend_weight = trend_weight

    def settings(self) -> dict[str, Any]:
        tolerances = {f"{quantity}_tolerance": value for quantity, value in self.tolerances.items()}
        return super().settings() | tolerances | {"trend_weight": self.trend_weight}

    def forward(self, window: Window) -> Tensor:
        return self.net(window)

    def compare(self, batch: Window) -> tuple[Tensor, dict[str, Comparison]]:
        assert batch.truth is not None
        states, truth, held = self(batch), torch.from_numpy(batch.truth), batch.history[:, -1:]
        tables = states, truth, torch.from_numpy(held).expand_as(truth)
        loss, comparisons = torch.zeros((), device=self.device), {}
        for quantity, columns in scored_states(batch.network).items():
            prediction, target, baseline = (table[..., columns].to(self.device) for table in tables)
            comparisons[quantity] = Comparison(prediction.detach(), target, baseline, ERROR_FLOOR)
            error = relative_error(prediction, target, ERROR_FLOOR).float()
            loss = loss + rolling_loss(error / self.tolerances[quantity], self.trend_weight)
        return loss, comparisons

    def training_step(self, batch: Window) -> Tensor:
        loss, _ = self.compare(batch.shortened(self.rollout_depth) if self.rollout_depth else batch)
        self.log("train/loss", loss, prog_bar=True, batch_size=len(batch.history))
        return loss

    def predict_step(self, batch: Window) -> Tensor:
        return self(batch)

    def forecast(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        network: Network | None = None,
    ) -> Forecast:
        """Forecast every state at the times of `future`, under its commands.

        `history` needs four rows. A command that `future` lacks holds its last value, and
        without `future` all of them hold for 6 h.
        """
        return self.forecast_many(history, [future], network=network)[0]

    def forecast_many(
        self,
        history: pd.DataFrame,
        futures: Sequence[pd.DataFrame | None],
        *,
        network: Network | None = None,
    ) -> list[Forecast]:
        """Forecast several schedules from one history, in batches."""
        request = Request(require_network(network), history)
        plans = [request.plan(future) for future in futures]
        forecasts = {}
        with torch.inference_mode():
            for numbers, window in batches(request, plans):
                states: np.ndarray = self(window).cpu().numpy()
                for number, rows in zip(numbers, states, strict=True):
                    forecasts[number] = request.answer(plans[number], rows)
        return [forecasts[number] for number in range(len(plans))]

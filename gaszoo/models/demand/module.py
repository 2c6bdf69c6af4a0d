"""The demand models' LightningModule."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gaszoo.errors import InputError, located, source_of
from gaszoo.models.demand.columns import Names, Renames
from gaszoo.models.demand.evidence import Evidence, gather_evidence
from gaszoo.models.demand.mixer_net import EvidenceBatch, MixerNet
from gaszoo.models.demand.outcome import DemandForecast, dependence_from, independent
from gaszoo.models.demand.panel import HOURLY, Asked, Pace, Panel, Reading, read_panel
from gaszoo.models.demand.topology import nearest_users
from gaszoo.network.network import Network
from gaszoo.training.module import Comparison, ZooModule

_SERIES_AT_ONCE = 256
_RECENT_HOURS = 6 * 168


class Demand(ZooModule):
    """Forecasts every user's hourly demand, as a distribution.

    Args:
        net: A `MixerNet`, which serves any users, or the paper's network.
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
    """

    task = "demand"
    architectures: ClassVar[Mapping[str, str]] = {
        "MixerNet": "gaszoo.models.demand.mixer_net",
        "GraphNet": "gaszoo.models.demand.graph_net",
    }
    baseline_name = "seasonal_naive"
    pace: ClassVar[Pace] = HOURLY

    def __init__(
        self, net: nn.Module, learning_rate: float = 3e-3, weight_decay: float = 0.05
    ) -> None:
        super().__init__(net, learning_rate, weight_decay)

    @property
    def horizon(self) -> int:
        """The steps that it was trained to forecast."""
        return int(getattr(self.net, "horizon", self.pace.horizon))

    def compare(self, batch: Any) -> tuple[Tensor, dict[str, Comparison]]:
        net: Any = self.net
        if isinstance(batch, EvidenceBatch) != isinstance(net, MixerNet):
            raise InputError("these weights need another view of the data; use their own recipe")
        forecast, loss = net.forecast_and_loss(batch)
        # Series come in any unit, so each is scored as a share of its own mean.
        level = batch.level.view(len(batch.level), 1, -1).clamp(min=1e-9)
        tables = (
            table.view_as(forecast) / level
            for table in (forecast.detach(), batch.target, batch.naive)
        )
        return loss, {"demand": Comparison(*tables, 0.05)}  # type: ignore[call-arg]

    def forecast(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        country: str | None = None,
        timezone: str | None = None,
        network: Network | None = None,
        target: Names = None,
        columns: Renames = None,
        start_hour: float = 6,
    ) -> DemandForecast:
        """Demand at the times of `future`, whose columns are a weather forecast.

        `country` sets the holidays and `timezone` the local clock. `target` names the columns to
        forecast. `columns` lists the drivers to use, or maps your names to ours, as in
        `{"Temp": "temperature_c"}`. `start_hour` begins a gas day.
        """
        reading = Reading(country, timezone, target, columns, start_hour)
        panel, asked = read_panel(history, future, self.pace, reading)
        with located(source_of(history, "history")):
            return self.forecast_panel(panel, asked, network)

    def forecast_panel(
        self, panel: Panel, asked: Asked, network: Network | None = None
    ) -> DemandForecast:
        if not isinstance(self.net, MixerNet):
            net: Any = self.net
            quantiles = net.quantiles(panel)
            if asked.steps.max() >= len(quantiles):
                raise InputError(
                    f"this model forecasts at most {len(quantiles)} steps past its end"
                )
            return DemandForecast(
                quantiles, panel.names, asked, partial(independent, *quantiles.shape[:2])
            )
        if network is not None:
            panel = replace(panel, neighbours=nearest_users(network, panel.names))
        evidence, misses = gather_evidence(panel)
        doubt_share = evidence.doubt**2 / (evidence.doubt**2 + evidence.spread**2 + 1e-30)
        dependence = partial(dependence_from, misses, doubt_share, self.pace)
        quantiles, recent = self.quantiles(evidence, panel.names), _RECENT_HOURS
        if (
            self.pace is HOURLY
            and panel.seen > 2 * recent
            and not np.isnan(panel.demand[: panel.seen][-recent:]).all(axis=0).any()
        ):
            # An erratic user, such as one building, is described as well by its last weeks alone.
            erratic = evidence.spread[:, 0] / (evidence.base.mean(axis=1) + 1e-30)
            share = np.clip(2 * erratic - 0.1, 0, 0.45)[:, None]
            lately = gather_evidence(panel.at(panel.seen, len(quantiles), recent))[0]
            quantiles += share * (self.quantiles(lately, panel.names) - quantiles)
        return DemandForecast(quantiles, panel.names, asked, dependence)

    @torch.no_grad()
    def quantiles(self, evidence: Evidence, names: list[str]) -> np.ndarray:
        """[steps, series, LEVELS]"""
        was_training, parts, nothing = self.training, [], [torch.empty(0)] * 3
        self.eval()
        for first in range(0, len(names), _SERIES_AT_ONCE):
            some = slice(first, first + _SERIES_AT_ONCE)
            tensors = [
                torch.tensor(part[some], dtype=torch.float32, device=self.device)
                for part in evidence
            ]
            parts.append(
                self.net(EvidenceBatch._make([*tensors, *nothing, tuple(names[some])])).cpu()
            )
        self.train(was_training)
        return torch.cat(parts).transpose(0, 1).numpy()

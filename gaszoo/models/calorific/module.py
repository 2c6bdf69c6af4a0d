"""The calorific value's LightningModule."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri, stdtrit
from torch import Tensor

from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.estimation.calibration import Calibration, by_pipe
from gaszoo.estimation.sharing import Calibrated
from gaszoo.intake.account import Account
from gaszoo.intake.header import column_names
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.plans import read_plan, require_commands
from gaszoo.intake.quality import CALORIFIC, calorific_scale, quality_columns
from gaszoo.intake.sent import terminal_bases
from gaszoo.models.calorific.evidence import Carried, carry_inputs, gather_evidence
from gaszoo.models.calorific.inputs import (
    HORIZON_H,
    Inputs,
    planned_quality,
    read_inputs,
    with_sound_readings,
)
from gaszoo.models.calorific.net import STUDENT_DEGREES, CalorificNet, TableBatch, TransportBatch
from gaszoo.models.calorific.outcome import Outlook, QualityForecast
from gaszoo.models.calorific.reconcile import reconciled
from gaszoo.models.calorific.table_forecast import from_table
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.results.forecast import Forecast
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import checked_future, in_time_order
from gaszoo.training.module import Comparison, ZooModule

HISTORY_USED = pd.Timedelta(days=21)
# How much sooner gas may come: a share of its transit, and of the part under a forecast demand.
_TRANSIT_DOUBT = 0.1
_DEMAND_DOUBT = 0.2
# Gives Student's t the 90% interval of a normal error.
_SCALE_PER_DEVIATION = float(ndtri(0.95) / stdtrit(STUDENT_DEGREES, 0.95))


class Calorific(ZooModule, Calibrated):
    """Forecasts the calorific value of the gas that users will receive.

    Args:
        net: A `CalorificNet`. `TransportNet` needs the gas network, and `TableNet` does not.
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
    """

    task = "calorific"
    contract = CalorificNet
    architectures: ClassVar[Mapping[str, str]] = {
        "TransportNet": "gaszoo.models.calorific.transport_net",
        "TableNet": "gaszoo.models.calorific.table_net",
    }
    fitted_types: ClassVar[Mapping[str, Any]] = {
        "calibration": Calibration,
        "volumes": dict[str, float],
    }
    baseline_name = "last_value"

    def __init__(
        self, net: CalorificNet, learning_rate: float = 3e-3, weight_decay: float = 0.0
    ) -> None:
        super().__init__(net, learning_rate, weight_decay)
        self.calibration = Calibration()

    def fitted(self) -> dict[str, Any]:
        return {"calibration": asdict(self.calibration)}

    def restore(self, fitted: dict[str, Any]) -> None:
        # The first release saved the pipes' volumes alone.
        saved = fitted.get("calibration") or {"volume": fitted.get("volumes", {})}
        self.calibration = Calibration(**saved)

    def compare(self, batch: TableBatch | TransportBatch) -> tuple[Tensor, dict[str, Comparison]]:
        if batch.view != self.net.view:
            raise InputError(f"this network needs --data.view {self.net.view}, not {batch.view}")
        forecast, loss = self.net.forecast_and_loss(batch)
        last = batch.last.view(len(forecast), 1, -1).expand_as(forecast)
        return loss, {
            CALORIFIC: Comparison(forecast.detach(), batch.target.view_as(forecast), last, 1.0)
        }

    def forecast(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        network: Network | None = None,
    ) -> QualityForecast:
        """Calorific value at the times of `future`, by default the next 15 hours.

        Demand and source quality that `future` gives are used, and the rest is forecast.
        """
        with located(source_of(history, "history")):
            history = in_time_order(history)
        is_forecast = isinstance(future, Forecast)
        with located(source_of(future, "future")):
            future = checked_future(future, history.index[-1], 3600.0, HORIZON_H)
        if self.net.view == "table":
            return from_table(self.net, history, future)

        network = require_network(network)
        with located(source_of(future, "future")):
            _require_usable(network, future)
        recent = history.iloc[history.index.searchsorted(history.index[-1] - HISTORY_USED) :]
        inputs, carried = self.carry(network, recent, future, from_last_analysis=True)
        _warn_of_older_gas(network, inputs, carried)
        account = Account()
        enter_table(account, "history", network, history, is_plan=False, quality="all")
        enter_table(account, "future", network, future, quality="sources")
        inputs.enter(account, "history")

        if is_forecast:
            inputs = inputs._replace(guessed_flow=1.0)
        inputs, carried, doubt = reconciled(inputs, carried)
        nodes = network.node.of_kind("user", "junction")
        weights = next(self.parameters())
        evidence = (
            torch.from_numpy(x).to(weights) for x in gather_evidence(carried, inputs, nodes)
        )
        with torch.no_grad():
            found = self.net(TransportBatch._make([*evidence, torch.empty(0), torch.empty(0)]))
        centre, scale = (part.cpu().numpy().T for part in found)
        scale = np.hypot(scale, _SCALE_PER_DEVIATION * doubt[:, nodes])
        grid_s = inputs.commands.seconds[inputs.seen :]
        transit_s = grid_s[:, None] - 3600 * carried.entered_h[-len(grid_s) :, nodes]
        early_s = _TRANSIT_DOUBT * transit_s
        early_s += _DEMAND_DOUBT * inputs.guessed_flow * np.minimum(grid_s[:, None], transit_s)
        names, per_unit = calorific_names(network, history, nodes)
        unit = quality_columns(network, column_names(history)).unit
        outlook = Outlook(
            names=names,
            seconds=grid_s - inputs.blind_s,
            centre=centre / per_unit,
            scale=scale / per_unit,
            early_s=early_s,
            per_limit=calorific_scale(network, unit) / per_unit,
        )
        sources = layout_of(network).terminal_ids[carried.sources]
        shares = carried.shares[-len(grid_s) :, nodes].reshape(len(grid_s), -1)
        share_names = [f"{n}.share_of_{s}" for n in network.node["id"][nodes] for s in sources]
        lead_s = (future.index - history.index[-1]).total_seconds().to_numpy()
        by_source = pd.DataFrame(
            rows_at(lead_s, outlook.seconds, shares), future.index, share_names
        )
        return QualityForecast(history, future.index, outlook, account, by_source)

    def carry(
        self,
        network: Network,
        history: pd.DataFrame,
        future: pd.DataFrame,
        whole: bool = False,
        smooth: bool = True,
        from_last_analysis: bool = False,
    ) -> tuple[Inputs, Carried]:
        """The tables read, and the sources' gas carried to every node.

        `whole` carries all of the history. The other options are those of `read_inputs`.
        """
        inputs = read_inputs(network, self.calibration, history, future, smooth, from_last_analysis)
        volumes = by_pipe(self.calibration.volume, network)
        basis = terminal_bases(network, history, future)
        carried = carry_inputs(network, inputs, basis, volumes, whole)
        with located(source_of(history, "history")):
            sound = with_sound_readings(network, inputs, carried.calorific)
        if sound is inputs:
            return inputs, carried
        # The transit times were fitted to the bad readings too.
        return sound, carry_inputs(network, sound, basis, volumes, whole)


def _require_usable(network: Network, future: pd.DataFrame) -> None:
    if len(future.columns) and np.isnan(planned_quality(network, future)[0]).all():
        require_commands(network, future, read_plan(network, future))


def calorific_names(
    network: Network, table: pd.DataFrame, nodes: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Column names as the table has them, and the MJ/m3 in each one's unit."""
    columns = quality_columns(network, column_names(table))
    found = [columns.calorific.get(node, (None, columns.unit)) for node in nodes.tolist()]
    names = [
        f"{node}.{CALORIFIC}_{unit}" if position is None else table.columns[position]
        for node, (position, unit) in zip(network.node["id"][nodes], found, strict=True)
    ]
    return names, np.array([calorific_scale(network, unit) for _, unit in found])


def _warn_of_older_gas(network: Network, inputs: Inputs, carried: Carried) -> None:
    layout, row = layout_of(network), inputs.seen - carried.flows.first
    taking = carried.flows.states[row, layout.terminal_flow][layout.users] < -1e-6
    older = taking & (carried.older[row, layout.terminals[layout.users]] > 0.05)
    if older.any():
        warnings.warn(
            f"the history of {(inputs.seen - 1) * inputs.step_s / 3600:g} h is shorter than the "
            f"transit time to {name_some(layout.terminal_ids[layout.users][older])}; gas older "
            "than the history is taken to be what the sources sent in its first row",
            stacklevel=3,
        )

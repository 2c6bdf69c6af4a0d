"""The surrogate's LightningModule."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gaszoo.engine.carried.transport import Seen
from gaszoo.engine.refusals import refuse_contradictions, refuse_runaway
from gaszoo.engine.threads import on_cores
from gaszoo.engine.violations import warn_of_curtailment
from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.sharing import Calibrated
from gaszoo.intake.account import with_inputs
from gaszoo.models.surrogate.batch import NetworkBatch
from gaszoo.models.surrogate.intervals import Errors, Widths, fit_widths
from gaszoo.models.surrogate.loss import rolling_loss
from gaszoo.models.surrogate.net import SurrogateNet
from gaszoo.models.surrogate.outcome import Course, NetworkForecast
from gaszoo.models.surrogate.outlook import GasOutlook, states_and_gas
from gaszoo.models.surrogate.reconstruct import reconstruct
from gaszoo.models.surrogate.request import Plan, Request
from gaszoo.models.surrogate.sightings import Sightings
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.uncertainty import Uncertainty
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window, scored_states
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.tables.resample import rows_at
from gaszoo.training.metrics import relative_error
from gaszoo.training.module import Comparison, ZooModule

Kept = TypeVar("Kept")

_SERIES_PER_BATCH = 64
# Errors divide by at least 1 bar or 1 kg/s.
ERROR_FLOOR = 1.0


class Surrogate(ZooModule, Calibrated):
    """Forecasts every pressure and flow of a gas network from its history and future commands.

    Args:
        net: A `SurrogateNet`.
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
        pressure_tolerance: The relative error in pressure at which the loss starts to flatten.
        flow_tolerance: The same for flow.
        trend_weight: Weight of the trend term against the value term.
    """

    task = "surrogate"
    contract = SurrogateNet
    architectures: ClassVar[Mapping[str, str]] = {
        "SolveNet": "gaszoo.models.surrogate.solve_net",
        "PaperNet": "gaszoo.models.surrogate.paper_net",
    }
    fitted_types: ClassVar[Mapping[str, Any]] = {
        "calibration": Calibration,
        "intervals": dict[str, Widths],
    }
    baseline_name = "last_value"

    def __init__(
        self,
        net: SurrogateNet,
        learning_rate: float = 6e-3,
        weight_decay: float = 0.01,
        pressure_tolerance: float = 2e-4,
        flow_tolerance: float = 4e-3,
        trend_weight: float = 0.25,
    ) -> None:
        super().__init__(net, learning_rate, weight_decay)
        self.tolerances = {"pressure": pressure_tolerance, "flow": flow_tolerance}
        self.trend_weight, self.calibration = trend_weight, Calibration()
        self.intervals: dict[str, Widths] = {}
        self._errors: dict[str, list[Errors]] = {}

    def settings(self) -> dict[str, Any]:
        tolerances = {f"{quantity}_tolerance": value for quantity, value in self.tolerances.items()}
        return super().settings() | tolerances | {"trend_weight": self.trend_weight}

    def fitted(self) -> dict[str, Any]:
        return {"calibration": asdict(self.calibration), "intervals": self.intervals}

    def restore(self, fitted: dict[str, Any]) -> None:
        self.calibration = Calibration(**fitted.get("calibration", {}))
        self.intervals = fitted.get("intervals", {})

    def forward(self, batch: NetworkBatch) -> Tensor:
        """States [B, T, S], NaN where the network forecasts nothing."""
        return self.net.forecast_and_loss(batch)[0]

    def compare(self, batch: NetworkBatch) -> tuple[Tensor, dict[str, Comparison]]:
        window = batch.window
        assert window.truth is not None
        states, own_loss = self.net.forecast_and_loss(batch)
        truth = torch.from_numpy(window.truth)
        tables = states, truth, torch.from_numpy(window.history[:, -1:]).expand_as(truth)
        comparisons = {}
        loss = torch.zeros((), device=self.scoring_device) if own_loss is None else own_loss
        for quantity, columns in scored_states(window.network).items():
            prediction, target, baseline = (t[..., columns].to(self.scoring_device) for t in tables)
            comparisons[quantity] = Comparison(prediction.detach(), target, baseline, ERROR_FLOOR)
            if own_loss is None:
                error = relative_error(prediction, target, ERROR_FLOOR).to(self.dtype)
                loss = loss + rolling_loss(error / self.tolerances[quantity], self.trend_weight)
        return loss, comparisons

    def validation_step(self, batch: NetworkBatch, batch_idx: int) -> dict[str, Comparison]:
        comparisons = super().validation_step(batch, batch_idx)
        seconds = batch.window.seconds
        leads_h = (seconds[HISTORY_ROWS:] - seconds[HISTORY_ROWS - 1]) / 3600
        for quantity, comparison in comparisons.items():
            forecast, truth, held = (
                x.transpose(0, 1).flatten(1).double().cpu().numpy() for x in comparison[:3]
            )
            errors = Errors(leads_h, forecast - truth, forecast, held, held - truth)
            some = np.random.default_rng(0).permutation(truth.shape[1])[:_SERIES_PER_BATCH]
            self._errors.setdefault(quantity, []).append(errors.of(some))
        return comparisons

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        for quantity, batches in self._errors.items():
            leads_h, *parts = zip(*batches, strict=True)
            widths = fit_widths(Errors(leads_h[0], *map(np.hstack, parts)))
            # Simulated scenarios know nothing of the errors that measurements showed.
            if widths and self.trainer.state.fn == "fit" and not self.calibration.friction:
                self.intervals = self.intervals | {quantity: widths}
        self._errors.clear()

    def training_step(self, batch: NetworkBatch) -> Tensor:
        return super().training_step(
            batch.shortened(self.rollout_depth) if self.rollout_depth else batch
        )

    def predict_step(self, batch: NetworkBatch) -> Tensor:
        """Every state, with deliveries positive as they are in tables."""
        layout = layout_of(batch.window.network)
        states = self(batch)
        signs = np.ones(layout.states)
        signs[layout.terminal_flow] = layout.terminal_sign
        return states * states.new_tensor(signs)

    def forecast(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        network: Network | None = None,
    ) -> NetworkForecast:
        """Forecast every state at the times of `future`, under its commands.

        `history` needs four rows. Demand that `future` lacks is forecast from the history, other
        commands hold, and the intervals allow for both. Without `future` it forecasts 6 h.
        `future` may be a demand forecast, whose spread then goes into the intervals.
        """
        return self.forecast_many(history, [future], network=network)[0]

    def forecast_many(
        self,
        history: pd.DataFrame,
        futures: Sequence[pd.DataFrame | None],
        *,
        network: Network | None = None,
    ) -> list[NetworkForecast]:
        """Forecast several schedules from one history, in batches on every core."""
        return self.map_forecasts(lambda forecast: forecast, history, futures, network=network)

    def map_forecasts(
        self,
        keep: Callable[[NetworkForecast], Kept],
        history: pd.DataFrame,
        futures: Sequence[pd.DataFrame | None],
        *,
        network: Network | None = None,
    ) -> list[Kept]:
        """Like `forecast_many`, but only what `keep` makes of each forecast stays in memory."""
        request = self._request(history, futures, network)
        sightings = Sightings(request)

        def kept_of(some: Sequence[pd.DataFrame | None]) -> list[Kept]:
            return [keep(forecast) for forecast in self._forecasts(sightings, some)]

        size = request.physics.cases_at_once(request.network, len(futures))
        shares = [futures[first : first + size] for first in range(0, len(futures), size)]
        # Other networks are torch's to spread over the cores, and may not be safe in threads.
        done = on_cores(kept_of, shares) if self.net.solves_physics else map(kept_of, shares)
        return [kept for share in done for kept in share]

    def forecast_from(self, request: Request, future: pd.DataFrame | None) -> NetworkForecast:
        """Like `forecast`, for a history whose state has been estimated already."""
        return self._forecasts(Sightings(request), [future])[0]

    @torch.no_grad()
    def _forecasts(
        self, sightings: Sightings, futures: Sequence[pd.DataFrame | None]
    ) -> list[NetworkForecast]:
        request = sightings.request
        plans = request.plans(futures, even_steps=not self.net.solves_physics)
        forecasts = {}
        for numbers, window in request.batches(plans):
            states, gases = states_and_gas(self.net, self._as_estimated(request, window))
            for case, number in enumerate(numbers):
                plan = plans[number]
                origin = window.history[case, -1]
                course = self._course(request, plan, origin, states[case], gases[case])
                account = request.account(plan.future)
                doubt = Uncertainty(
                    self.intervals, sightings, plan, futures[number], course.seconds, course.states
                )
                forecasts[number] = NetworkForecast(
                    request.network, request.history, plan.future, course, doubt, account
                )
        return [forecasts[number] for number in range(len(plans))]

    def reconstruct(self, record: pd.DataFrame, *, network: Network | None = None) -> pd.DataFrame:
        """The record with every state: measured where it was, and simulated elsewhere."""
        with located(source_of(record, "record")):
            return reconstruct(require_network(network), record, self.physics(), self.calibration)

    def gate_shares(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        network: Network | None = None,
    ) -> pd.DataFrame:
        """The shares of history and of commands (Eq. 14 and 15), per element and step."""
        request = self._request(history, [future], network)
        network = request.network
        plans = request.plans([future], even_steps=not self.net.solves_physics)
        _, window = next(request.batches(plans))
        with torch.no_grad():
            sizes = self.net.contributions(self._as_estimated(request, window)).double().numpy()
        gated = sizes.sum(axis=(0, 1)) > 0
        shares = (sizes / (sizes.sum(axis=0) + 1e-12))[..., gated]
        last_reading = request.past.times[request.past.seen - 1]
        times = last_reading + pd.to_timedelta(window.seconds[HISTORY_ROWS:], "s")
        ids, kinds = (
            np.r_[network.node[name], network.link[name]][gated] for name in ("id", "kind")
        )
        table = pd.DataFrame(
            {
                "time": times.repeat(len(ids)),
                "element": np.tile(ids, len(times)),
                "kind": np.tile(kinds, len(times)),
                "history_share": shares[0].ravel(),
                "command_share": shares[1].ravel(),
            }
        )
        return with_inputs(table, request.account(plans[0].future).table())

    def physics(self) -> SolveNet:
        """What estimates the states that a history lacks."""
        if self.net.solves_physics:
            return self.net
        with torch.random.fork_rng(devices=[]):
            return SolveNet(learned=False)

    def _request(
        self, history: pd.DataFrame, futures: Sequence[pd.DataFrame | None], network: Network | None
    ) -> Request:
        network = require_network(network)
        if not len(futures):
            raise InputError("there is no future to forecast")
        return Request(network, history, futures[0], self.physics(), self.calibration)

    def _as_estimated(self, request: Request, window: Window) -> Window:
        """Physics runs on from its own state and is corrected after. Other nets start corrected."""
        if request.replay is None or self.net.solves_physics:
            return window
        return replace(window, history=window.history + request.replay.correction_at(np.zeros(1)))

    def _course(
        self, request: Request, plan: Plan, origin: np.ndarray, rows: np.ndarray, gas: Seen
    ) -> Course:
        network = request.network
        steps = plan.steps.seconds[HISTORY_ROWS - 1 :]
        refuse_contradictions(network, rows, steps, first_row=1)
        refuse_runaway(network, rows, steps, first_row=1)
        blind_s = request.past.blind_s
        # After a blank tail, the intervals also need the way from the last reading.
        since_reading = steps[steps < blind_s - 1e-6]
        seconds = np.r_[since_reading, blind_s, plan.commands.seconds]
        states = np.vstack([origin, rows])
        if not np.array_equal(seconds, steps):
            states = rows_at(seconds, steps, states)
        states[1:, np.isnan(rows[0])] = np.nan
        ahead = slice(-len(plan.future), None)
        warn_of_curtailment(network, plan.commands, states[ahead], plan.future.index)
        if request.replay is not None:
            corrected = slice(None if self.net.solves_physics else 1)
            states[corrected] = request.replay.corrected(states[corrected], seconds[corrected])
        commands = plan.commands._replace(seconds=plan.commands.seconds - blind_s)
        outlook = GasOutlook(network, request.history, plan.future, gas, steps - blind_s)
        return Course(seconds, states, commands, outlook)

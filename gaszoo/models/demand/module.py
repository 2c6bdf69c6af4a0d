"""The demand models' LightningModule."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, TypedDict

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gaszoo.errors import InputError, located, name_some, source_of, suggest
from gaszoo.models.demand.blend import Tuning
from gaszoo.models.demand.columns import Names, Renames, series_of
from gaszoo.models.demand.dependence import from_past_errors, independent
from gaszoo.models.demand.evidence import Evidence
from gaszoo.models.demand.from_evidence import forecast_series
from gaszoo.models.demand.from_windows import predict_each, predict_together
from gaszoo.models.demand.net import DemandNet, EvidenceBatch
from gaszoo.models.demand.outcome import DemandForecast
from gaszoo.models.demand.panel import HOURLY, Asked, Pace, Panel, Reading
from gaszoo.models.demand.prediction import Prediction, predict
from gaszoo.models.demand.reading import Reads, read_panel
from gaszoo.models.demand.topology import nearest_users
from gaszoo.models.demand.weather import with_derived_drivers
from gaszoo.models.demand.weather_error import USUAL, Archive, Source, WeatherError
from gaszoo.network.network import Network
from gaszoo.training.module import Comparison, ZooModule
from gaszoo.training.one_thread import on_one_thread

_SERIES_AT_ONCE = 32
# With fewer series than this, the arrays are too small to share between threads.
_SERIES_WORTH_THREADS = 200


class _KeptCalendar(TypedDict, total=False):
    """The keywords of `forecast` that fine-tuning keeps."""

    country: str | None
    timezone: str | None
    start_hour: float | None


class Demand(ZooModule):
    """Forecasts every user's hourly demand, as a distribution.

    Args:
        net: A `DemandNet`, such as `MixerNet`, which serves any users.
        learning_rate: The peak of a one-cycle schedule.
        weight_decay: AdamW's weight decay.
    """

    task = "demand"
    contract = DemandNet
    architectures: ClassVar[Mapping[str, str]] = {
        "MixerNet": "gaszoo.models.demand.mixer_net",
        "GraphNet": "gaszoo.models.demand.graph_net",
    }
    fitted_types: ClassVar[Mapping[str, Any]] = {
        "calendar": _KeptCalendar,
        "capacity": dict[str, float],
        "tunings": dict[str, Tuning],
        "weather_error": WeatherError | None,
    }
    baseline_name = "seasonal_naive"
    pace: ClassVar[Pace] = HOURLY
    windows_hold: ClassVar[Reads] = "demand"

    def __init__(
        self, net: DemandNet, learning_rate: float = 3e-3, weight_decay: float = 0.05
    ) -> None:
        super().__init__(net, learning_rate, weight_decay)
        self.calendar: dict[str, Any] = {}
        self.capacity: dict[str, float] = {}
        self.tunings: dict[str, Tuning] = {}
        self.weather_error: WeatherError | None = None

    @property
    def horizon(self) -> int:
        """The steps that it was trained to forecast."""
        return self.net.horizon or self.pace.horizon

    def compare(self, batch: Any) -> tuple[Tensor, dict[str, Comparison]]:
        self.require_view(batch.view)
        forecast, loss = self.net.forecast_and_loss(batch)
        # Series come in any unit, so each is scored as a share of its own mean.
        level = batch.level.view(len(batch.level), 1, -1).clamp(min=1e-9)
        tables = (
            table.view_as(forecast) / level
            for table in (forecast.detach(), batch.target, batch.naive)
        )
        return loss, {"demand": Comparison(*tables, 0.05)}  # type: ignore[call-arg]

    def predict_step(self, batch: Any) -> Tensor:
        """The point forecast [cases, lead times, series], in each series' own unit."""
        self.require_view(batch.view)
        return self.net.forecast_and_loss(batch)[0]

    def require_view(self, view: str) -> None:
        """Refuse batches that its network cannot read."""
        if view != self.net.view:
            raise InputError(f"this network needs --data.view {self.net.view}, not {view}")

    def fitted(self) -> dict[str, Any]:
        """What fine-tuning was told and has learned, besides the weights."""
        return {
            "calendar": self.calendar,
            "capacity": self.capacity,
            "tunings": {name: tuning._asdict() for name, tuning in self.tunings.items()},
            "weather_error": self.weather_error and self.weather_error._asdict(),
        }

    def restore(self, fitted: dict[str, Any]) -> None:
        """The reverse of `fitted`. A model that was never tuned has none of it."""
        self.calendar = fitted.get("calendar", {})
        self.capacity = fitted.get("capacity", {})
        self.tunings = {name: Tuning(**kept) for name, kept in fitted.get("tunings", {}).items()}
        error = fitted.get("weather_error")
        self.weather_error = WeatherError(**error) if error else None

    @property
    def reads(self) -> Reads:
        """Which columns its network can use."""
        return "known drivers" if self.net.view == "evidence" else self.windows_hold

    def reading(self, **keywords: Any) -> Reading:
        """These keywords of `forecast`, and for those not given, the ones it was tuned with."""
        unknown = keywords.keys() - {field.name for field in fields(Reading)}
        if unknown:
            raise InputError(f"there is no keyword {name_some(sorted(unknown))}")
        given = {name: value for name, value in keywords.items() if value is not None}
        return Reading(**self.calendar | given)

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
        start_hour: float | None = None,
        weather: Literal["forecast", "observed"] = "forecast",
        weather_archive: Source | None = None,
        capacity: Mapping[str, float] | None = None,
    ) -> DemandForecast:
        """Demand at the times of `future`, whose columns are a weather forecast.

        Args:
            history: Demand so far, with the weather that was observed.
            future: The weather ahead. Without it, the model's own horizon in usual weather.
            country: Sets the holidays, as in FR or CA-SK. By default, that of fine-tuning.
            timezone: Sets the local clock. By default, that of fine-tuning, or of the history.
            network: Lets each user's forecast draw on the three that are nearest to it.
            target: The columns to forecast, if their names do not say.
            columns: Lists the drivers to use, or maps your names to ours, as in
                `{"Temp": "temperature_c"}`.
            start_hour: Begins a gas day. By default, that of fine-tuning, or 6.
            weather: `forecast` allows for the weather's error. `observed` takes it as exact.
            weather_archive: Past weather forecasts, to learn that error from.
            capacity: By series, the most that it can take in a row, in its own unit.
        """
        panel, asked = self.read(
            history,
            future,
            weather,
            weather_archive,
            country=country,
            timezone=timezone,
            target=target,
            columns=columns,
            start_hour=start_hour,
        )
        with located(source_of(history, "history")):
            return self.forecast_panel(panel, asked, network, capacity)

    def read(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None,
        weather: str = "forecast",
        weather_archive: Source | None = None,
        **keywords: Any,
    ) -> tuple[Panel, Asked]:
        """The tables of `forecast`, screened, and with the weather's error."""
        require_weather(weather, weather_archive)
        reading = self.reading(**keywords)
        with on_one_thread():
            panel, asked, binding = read_panel(history, future, self.pace, reading, self.reads)
        error = self.weather_error or USUAL
        if weather_archive is not None:
            archive = Archive(weather_archive, history, binding, self.pace, reading, asked.account)
            error = archive.require_error_in(panel)
        if weather == "forecast":
            panel = error.allowed_for(panel)
        return panel, asked

    def forecast_panel(
        self,
        panel: Panel,
        asked: Asked,
        network: Network | None = None,
        capacity: Mapping[str, float] | None = None,
    ) -> DemandForecast:
        """As `forecast`, for tables that have been read and screened."""
        most = self.capacity | capacities(capacity, panel.names)
        stated = np.array([most.get(name, np.nan) for name in panel.names]) / asked.factor
        prediction = self.predict_panel(panel, network)
        steps = len(prediction.quantiles) - self.pace.per_day
        if asked.steps.max() >= steps:
            raise InputError(f"this model forecasts at most {steps} steps past its end")
        prediction = prediction._replace(
            ceiling=np.where(np.isnan(stated), prediction.ceiling, stated)
        )
        dependence = from_past_errors if self.reads == "known drivers" else independent
        return DemandForecast(prediction, panel.names, asked, self.pace, dependence)

    def predict_panel(self, panel: Panel, network: Network | None = None) -> Prediction:
        """Each series' quantiles for the steps after a panel's history."""
        with on_one_thread(len(panel.names) < _SERIES_WORTH_THREADS):
            return self._predicted(panel, network)

    def _predicted(self, panel: Panel, network: Network | None) -> Prediction:
        net: Any = self.net
        if self.reads == "demand":
            return predict_together(panel, net.quantiles)
        if self.reads == "all drivers":
            return predict_each(panel, net.quantiles)
        if network is not None:
            panel = replace(panel, neighbours=nearest_users(network, panel.names))
        forecast = partial(forecast_series, self.quantiles, self.tunings)
        return predict(with_derived_drivers(panel), forecast)

    @torch.no_grad()
    def quantiles(self, evidence: Evidence, names: list[str]) -> np.ndarray:
        """[series, leads, LEVELS]"""
        was_training = self.training
        if was_training:
            self.eval()
        weights = next(self.parameters())
        quantiles = np.empty((*evidence.base.shape, len(self.net.levels)), np.float32)
        no_truth = [torch.empty(0)] * 3
        for first in range(0, len(names), _SERIES_AT_ONCE):
            some = slice(first, first + _SERIES_AT_ONCE)
            tensors = [torch.as_tensor(part[some]).to(weights) for part in evidence]
            batch = EvidenceBatch._make([*tensors, *no_truth, tuple(names[some])])
            quantiles[some] = self.net(batch).float().cpu().numpy()
        if was_training:
            self.train()
        return quantiles


def require_weather(weather: str, weather_archive: Source | None) -> None:
    """Refuse these keywords of `forecast` if they are wrong, or contradict each other."""
    if weather not in ("forecast", "observed"):
        raise InputError(f"weather is '{weather}', but must be forecast or observed")
    if weather == "observed" and weather_archive is not None:
        raise InputError("observed weather has no error to learn from a weather_archive")


def capacities(capacity: Mapping[str, float] | None, columns: list[str]) -> dict[str, float]:
    """The keyword `capacity`, checked, and by column."""
    if capacity is None:
        return {}
    if not isinstance(capacity, Mapping):
        example = {series_of(columns[0]): 400}
        raise InputError(f"capacity must name each series, as in {example}")
    by_name = {name: column for column in columns for name in (series_of(column), column)}
    for name, most in capacity.items():
        if name not in by_name:
            raise InputError(f"capacity: there is no series {name}.{suggest(name, by_name)}")
        if not isinstance(most, Real) or not 0 <= float(most) < np.inf:
            raise InputError(f"capacity: that of {name} is {most!r}, but must be 0 or more")
    return {by_name[name]: float(most) for name, most in capacity.items()}

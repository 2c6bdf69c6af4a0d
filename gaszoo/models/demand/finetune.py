"""Fine-tuning a demand or load model on a user's table."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from gaszoo.datamodules.demand import DemandData
from gaszoo.datamodules.load import LoadData
from gaszoo.errors import InputError, located, source_of
from gaszoo.models.demand.blend import VIEWS
from gaszoo.models.demand.checks import screened
from gaszoo.models.demand.columns import Names, Renames
from gaszoo.models.demand.degree_days import degree_day_forecast
from gaszoo.models.demand.module import Demand, capacities, require_weather
from gaszoo.models.demand.own_backtest import tunings_from
from gaszoo.models.demand.panel import HOURLY, Panel
from gaszoo.models.demand.reading import read_record
from gaszoo.models.demand.scoring import Forecaster, forecaster_of, replay_forecasts, spaced
from gaszoo.models.demand.weather_error import Archive, Source
from gaszoo.network.network import Network
from gaszoo.results.report import Report
from gaszoo.training.data import share_of
from gaszoo.training.tuning import VALIDATION_SHARE, adapt, train_keeping_best

_VALIDATED_DAYS = 365
_HELD_OUT_SHARE = 0.1
_HELD_OUT_DAYS = 120
_BACKTEST_DAYS = 3 * 365
_MOST_FORECASTS = 10_000  # of one series each, in a backtest
_WATCHED = "val/demand_mae"
_KEPT_WEIGHTS = (
    "Training did not lower the validation error, so the network's weights are unchanged."
)


def finetune(
    model: Demand,
    data: pd.DataFrame,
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
    steps: int | None = None,
    progress: bool = True,
) -> Demand:
    """Train the network, then choose each series' blend and intervals by its own backtest.

    The keywords are those of `forecast`. The model keeps the calendar, the capacities and the
    error that `weather_archive` shows. The weather in `data` is always taken as observed.
    """
    require_weather(weather, weather_archive)
    reading = model.reading(
        country=country, timezone=timezone, target=target, columns=columns, start_hour=start_hour
    )
    panel, binding, account = read_record(data, model.pace, reading, model.reads)
    tuned = model.copy()
    tuned.calendar = {key: getattr(reading, key) for key in ("country", "timezone", "start_hour")}
    tuned.capacity |= capacities(capacity, panel.names)
    tuned.card["tuned_until"] = str(panel.calendar.index[-1])
    if weather_archive is not None:
        archive = Archive(weather_archive, data, binding, model.pace, reading, account)
        tuned.weather_error = archive.require_error_in(panel)
    with located(source_of(data, "data")):
        prepared = _prepared(tuned, panel, network)
        truth = screened(panel, account, "data").demand
        tuned.net.add_series(panel.names)
        adapt(tuned, prepared)
    before = tuned.copy().eval()

    reads_evidence = tuned.net.view == "evidence"
    passes = len(prepared.batches("train")) * (4 if reads_evidence else 40)
    steps = steps or int(np.clip(passes, 40, 400 if reads_evidence else 2000))
    tuned.learning_rate = tuned.net.tuning_rate
    is_trained = train_keeping_best(tuned, prepared, steps, progress, (_WATCHED,), 8).improved
    tuned.eval()
    validated, held_out = (
        share_of(panel.seen, split, prepared.val, prepared.test) for split in ("val", "test")
    )
    if reads_evidence:
        # What a network was trained on would flatter it.
        first = (
            validated.start if is_trained else validated.stop - _BACKTEST_DAYS * panel.pace.per_day
        )
        first = max(first, min(validated.start, 365 * panel.pace.per_day))
        span = range(first, validated.stop)
        origins = tqdm(_origins(panel, span), "Backtest", disable=not progress, leave=False)
        worth = len(span) / max(panel.pace.horizon, 14 * panel.pace.per_day)
        tuned.tunings |= tunings_from(tuned.quantiles, panel, truth[: span.stop], origins, worth)

    forecasters: dict[str, Forecaster] = {
        "before": forecaster_of(before, network),
        "after": forecaster_of(tuned, network),
        "degree_days": lambda view: (degree_day_forecast(view),),
    }
    title = "Mean error in % of each series' mean, on the last part of your data (held out):"
    report = Report(title, _scores(panel, truth, held_out, forecasters), inputs=account.table())
    report.notes = [_KEPT_WEIGHTS] * (not is_trained) + prepared.notes
    if reads_evidence:
        report.tables["Shares taken from the usual blend, and widths"] = _tunings_table(
            tuned, panel
        )
    tuned.card["finetune"] = report.to_json()
    return tuned


def _prepared(model: Demand, panel: Panel, network: Network | None) -> DemandData:
    """Split in time: to train on, to choose the weights by, and only to report on."""
    pace = model.pace
    days = panel.seen // pace.per_day
    if panel.seen < 5 * pace.least:
        raise InputError(
            f"it is too short: fine-tuning needs {5 * pace.least // pace.per_day} days, "
            f"and it has {days}"
        )
    prepared = (DemandData if pace is HOURLY else LoadData)(
        view=model.net.view,
        samples=6000 if pace is HOURLY else 12_000,
        val=min(VALIDATION_SHARE, _VALIDATED_DAYS / days),
        test=min(_HELD_OUT_SHARE, _HELD_OUT_DAYS / days),
    )
    prepared.add_panel(panel, network)
    prepared.setup("fit")
    return prepared


def _origins(panel: Panel, span: range, most: int = 100) -> range:
    """Fewer for a large portfolio. The last leaves half of the span, or the horizon, to score."""
    last = span.stop - min(panel.pace.horizon, max(len(span) // 2, 1))
    most = int(np.clip(_MOST_FORECASTS // len(panel.names), 4, most))
    return spaced(range(span.start, last + 1), most)


def _scores(
    panel: Panel, truth: np.ndarray, span: range, forecasters: dict[str, Forecaster]
) -> pd.DataFrame:
    horizon = min(panel.pace.horizon, max(len(span) // 2, 1))
    rows = replay_forecasts(panel, forecasters, _origins(panel, span, 20), horizon, truth=truth)
    levels = pd.DataFrame(truth, columns=panel.names).mean().clip(lower=1e-9)
    errors = 100 * (rows["forecast"] - rows["truth"]).abs() / rows["series"].map(levels)
    scores = errors.groupby(rows["model"]).mean().reindex([*forecasters, "seasonal naive"])
    return (
        scores.rename({"seasonal naive": "seasonal_naive"}).rename_axis(None).to_frame("demand").T
    )


def _tunings_table(model: Demand, panel: Panel) -> pd.DataFrame:
    largest_first = np.argsort(-np.nansum(panel.demand, axis=0))
    names = [panel.names[at] for at in largest_first if panel.names[at] in model.tunings]
    rows = [
        [
            *(model.tunings[name].shares.get(view, 0.0) for view in VIEWS),
            *model.tunings[name].widths,
        ]
        for name in names
    ]
    return pd.DataFrame(rows, names, [*VIEWS, "width near", "width far"])

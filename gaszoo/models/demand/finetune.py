"""Fine-tuning a demand or load model on a user's table."""

from typing import Any

import numpy as np
import pandas as pd

from gaszoo.datamodules.demand import DemandData
from gaszoo.datamodules.load import LoadData
from gaszoo.errors import InputError, located, source_of
from gaszoo.models.demand.columns import Names, Renames
from gaszoo.models.demand.mixer_net import MixerNet
from gaszoo.models.demand.module import Demand
from gaszoo.models.demand.panel import HOURLY
from gaszoo.models.demand.reading import read_record
from gaszoo.models.demand.weather_error import Archive, Source
from gaszoo.network.network import Network
from gaszoo.results.report import Report
from gaszoo.training.tuning import UNCHANGED, VALIDATION_SHARE, train_keeping_best

_VALIDATED_DAYS = 365
_WATCHED = "val/demand_mae"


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
    weather: str = "forecast",
    weather_archive: Source | None = None,
    capacity: object = None,
    steps: int | None = None,
    progress: bool = True,
) -> Demand:
    tuned, is_mixer, is_hourly = model.copy(), isinstance(model.net, MixerNet), model.pace is HOURLY
    prepared = (DemandData if is_hourly else LoadData)(
        view="evidence" if is_mixer else "windows", test=0
    )
    prepared.samples = 6000 if is_hourly else 12_000
    reading = model.reading(
        country=country, timezone=timezone, target=target, columns=columns, start_hour=start_hour
    )
    panel, binding, account = read_record(data, model.pace, reading, model.reads)
    tuned.calendar = {
        name: getattr(reading, name) for name in ("country", "timezone", "start_hour")
    }
    tuned.card["tuned_until"] = str(panel.calendar.index[-1])
    if weather_archive is not None:
        archive = Archive(weather_archive, data, binding, model.pace, reading, account)
        tuned.weather_error = archive.require_error_in(panel)
    days = panel.seen // model.pace.per_day
    prepared.val = min(VALIDATION_SHARE, _VALIDATED_DAYS / days)
    with located(source_of(data, "data")):
        prepared.add_panel(panel, network, account=account)
    net: Any = tuned.net
    with located(source_of(data, "data")):
        if panel.seen * prepared.val < 2 or panel.seen < 5 * model.pace.least:
            raise InputError(
                f"it is too short: fine-tuning needs "
                f"{5 * model.pace.least // model.pace.per_day} days, and it has {days}"
            )
        prepared.setup("fit")
        if is_mixer:
            net.add_series(panel.names)
        else:
            net.adapt(prepared.train_dataloader())
    passes = len(prepared.batches("train")) * (4 if is_mixer else 40)
    tuned.learning_rate = 4e-4 if is_mixer else 2e-3
    steps = steps or int(np.clip(passes, 40, 400 if is_mixer else 2000))
    result = train_keeping_best(tuned, prepared, steps, progress, (_WATCHED,), checks=8)
    title = "Mean error in % of each series' mean, on the last part of your data (held out):"
    scores = 100 * result.scores(model.baseline_name, "mae", "demand")
    notes = [UNCHANGED] * (not result.improved) + prepared.notes
    tuned.card["finetune"] = Report(title, scores, notes, inputs=account.table()).to_json()
    return tuned

"""Fine-tuning a calorific model: transit volumes and the correction, or the paper's network."""

import math
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from gaszoo.datamodules.calorific import CalorificData, Record
from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.calibration import by_pipe
from gaszoo.intake.account import Account
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.quality import CALORIFIC
from gaszoo.models.calorific.module import Calorific
from gaszoo.models.calorific.table_forecast import sound_numbers
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.results.report import Report
from gaszoo.tables.times import checked_future, in_time_order
from gaszoo.training.tuning import (
    UNCHANGED,
    VALIDATION_SHARE,
    adapt,
    held_out_scores,
    score_table,
    train_keeping_best,
    validate,
)

_FITTED_SPAN, _MOST_PIPES = pd.Timedelta(days=30), 40
_COMMON_PRIOR, _PIPE_PRIOR = 0.3, 0.1
_WATCHED = f"val/{CALORIFIC}_mae"


def finetune(
    model: Calorific,
    data: pd.DataFrame | None,
    *,
    network: Network | None = None,
    target: str | list[str] | None = None,
    steps: int | None = None,
    progress: bool = True,
) -> Calorific:
    with located(source_of(data, "data")):
        table = in_time_order(data)
        tuned = model.copy()
        account = Account()
        is_table = model.net.view == "table"
        if not is_table:
            network = require_network(network)
            table = _without_bad_analyses(model, network, table, account)
        else:
            table = sound_numbers(table, account, "data")
        if is_table and target is None and network is not None:
            sources = tuple(network.node["id"][network.node.of_kind("source")] + ".")
            target = [c for c in table.filter(like=CALORIFIC) if not c.startswith(sources)]
        record = Record(network, table, table)
        targets = [target] if isinstance(target, str) else target
        first = _prepared(model.copy(), record, targets)
        if is_table:
            adapt(tuned, first)
        start = validate(tuned, first)
        before = held_out_scores(tuned, first)
        last = first
        if not is_table and network is not None:
            training = table[: int(len(table) * (1 - VALIDATION_SHARE))]
            volume = fit_volumes(model, network, training)
            tuned.calibration = replace(model.calibration, volume=volume)
            last = _prepared(tuned, record, targets)
        tuned.learning_rate = tuned.net.tuning_rate
        steps = steps or (1000 if is_table else 200)
        result = train_keeping_best(tuned, last, steps, progress, (_WATCHED,))
        notes = []
        if is_table or result.after[_WATCHED] < start[_WATCHED]:
            after = held_out_scores(tuned, last)
        else:
            tuned = model.copy()
            after = before
            notes.append(UNCHANGED)
    pipes = pd.DataFrame({"volume_over_file": tuned.calibration.volume}, dtype=float)
    tables = {"pipes": pipes.sort_values("volume_over_file", key=lambda v: -np.abs(np.log(v)))}
    title = "MAPE in % of forecasts up to 15 h ahead, on the last tenth of your data (held out):"
    scores = score_table(before, after, "last_value", "mape_pct", CALORIFIC)
    tuned.card["finetune"] = Report(title, scores, notes, tables, account.table()).to_json()
    return tuned


def _prepared(carrier: Calorific, record: Record, targets: list[str] | None) -> CalorificData:
    """Of the last fifth, the first half chooses the model and the second only scores it."""
    data = CalorificData("yours", view=carrier.net.view, targets=targets, batch_size=64)
    data.origins = 240
    data.scored_origins = 30
    data.record = record
    data.shares = VALIDATION_SHARE / 2, VALIDATION_SHARE / 2
    data.carrier = carrier
    return data


def _without_bad_analyses(
    model: Calorific, network: Network, table: pd.DataFrame, account: Account
) -> pd.DataFrame:
    """What is trained on and scored must be screened too. Long records go by in parts."""
    enter_table(account, "data", network, table, is_plan=False, quality="all")
    count = math.ceil((table.index[-1] - table.index[0]) / _FITTED_SPAN)
    parts = []
    for rows in np.array_split(np.arange(len(table)), max(count, 1)):
        part = table.iloc[rows]
        future = checked_future(None, part.index[-1], 3600, 1)
        with warnings.catch_warnings(action="ignore"):
            inputs, _ = model.carry(network, part, future, whole=True)
        inputs.enter(account, "data")
        parts.append(inputs.analyses.blanked(part))
    return pd.concat(parts)


def fit_volumes(model: Calorific, network: Network, table: pd.DataFrame) -> dict[str, float]:
    """Factors on the pipes' volumes that line the carried values up with the chromatographs."""
    table = table[table.index[-1] - _FITTED_SPAN :]
    with warnings.catch_warnings(action="ignore"):
        inputs, carried = model.carry(
            network, table, checked_future(None, table.index[-1], 3600, 1), whole=True
        )
    flows, layout = carried.flows, layout_of(network)
    usable = ~np.isnan(inputs.readings) & (carried.older[: inputs.seen] < 0.02)
    if usable.sum() < 12:
        raise InputError(
            f"too few readings of <node>.{CALORIFIC}_mj_m3 come after the first gas has crossed "
            "the network; fine-tuning needs a chromatograph downstream, and a record well over "
            "the transit time"
        )
    rows, nodes = np.nonzero(usable)
    transit = flows.states[:, layout.linepack].mean(axis=0) / (
        np.abs(flows.states[:, layout.inflow]).mean(axis=0) + 1e-3
    )
    slowest = np.argsort(-np.where(transit < inputs.seen * inputs.step_s, transit, 0))[:_MOST_PIPES]

    known = by_pipe(model.calibration.volume, network)

    def volumes(x: np.ndarray) -> np.ndarray:
        factors = np.full(len(transit), _COMMON_PRIOR * x[0])
        factors[slowest] += _PIPE_PRIOR * x[1:]
        return known * np.exp(factors)

    def misfit(x: np.ndarray) -> np.ndarray:
        """Each chromatograph may have an offset."""
        values = (
            flows.carry(inputs.sent[..., None], volumes(x))[rows, nodes, 0]
            - inputs.readings[rows, nodes]
        )
        return values - (np.bincount(nodes, values) / np.maximum(np.bincount(nodes), 1))[nodes]

    # A shifted wave fits in many places, so search the common factor before going downhill.
    starts = np.outer(np.linspace(-1.5, 1.5, 37), np.eye(1, 1 + len(slowest)))
    x = min(starts, key=lambda start: np.abs(misfit(start)).mean() * (1 + 0.05 * start[0] ** 2))
    for _ in range(2):
        noise = 2 * np.abs(misfit(x)).mean() + 1e-5
        x = (
            least_squares(
                lambda y, noise=noise: np.r_[misfit(y - 10) / noise, y - 10],
                x + 10,  # so that steps in proportion to the value are wider than a parcel
                diff_step=0.01,
                loss="soft_l1",
                max_nfev=8,
            ).x
            - 10
        )
    pipes = network.link["id"][layout.pipes]
    return model.calibration.volume | dict(zip(pipes, volumes(x).round(5).tolist(), strict=True))

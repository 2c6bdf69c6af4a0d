"""Fine-tuning a surrogate, on measurements or else on simulated scenarios."""

import numpy as np
import pandas as pd

from gaszoo.datamodules.surrogate import SurrogateData
from gaszoo.errors import InputError, located, source_of
from gaszoo.intake.record import commands_table
from gaszoo.models.surrogate.calibrating import calibrate
from gaszoo.models.surrogate.heat_fit import fit_heat
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.scada import Scada
from gaszoo.models.surrogate.window import HISTORY_ROWS, HORIZON_ROWS, STEP_S
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.results.report import Report
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.nomination import plan_nomination
from gaszoo.scenarios.store import Scenario
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import in_time_order
from gaszoo.training.tuning import (
    UNCHANGED,
    VALIDATION_SHARE,
    adapt,
    held_out_scores,
    score_table,
    train_keeping_best,
)

_WINDOW_ROWS = HISTORY_ROWS + HORIZON_ROWS
_TYPICAL_KG_S_PER_M2 = 150.0


def finetune(
    model: Surrogate,
    data: pd.DataFrame | None,
    *,
    network: Network | None = None,
    steps: int | None = None,
    progress: bool = True,
) -> Surrogate:
    network = require_network(network)
    if data is None:
        return _trained(model, _simulated(_guessed_case(network)), steps, progress)
    with located(source_of(data, "data")):
        scada = Scada(network, in_time_order(data), model)
        if heat := fit_heat(scada):
            scada.model = model = model.copy()
            model.calibration = heat.calibration
        tuned = calibrate(scada, steps or 160, progress) if scada.has_readings else None
        if tuned is None:
            tuned = _trained(model, _simulated(_typical_case(scada)), steps, progress)
        elif not model.net.solves_physics:
            tuned = _trained(tuned, _reconstructed(scada, tuned), steps, progress)
    report = Report.from_json(tuned.card["finetune"])
    report.inputs = scada.inputs()
    if heat:
        report.notes.append(heat.note)
    tuned.card["finetune"] = report.to_json()
    return tuned


def _guessed_case(network: Network) -> Case:
    """With no commands at all: flows in proportion to the pipes, scaled until they can be met."""
    layout = layout_of(network)
    site = network.components(network.link["kind"] != "pipe")
    area_m2 = np.zeros(site.max() + 1)
    for ends in (network.link_from, network.link_to):
        bore_m = network.link["diameter_mm"][layout.pipes] / 1e3
        np.maximum.at(area_m2, site[ends[layout.pipes]], np.pi / 4 * bore_m**2)
    size = area_m2[site[layout.terminals]] + 1e-3
    total_kg_s = _TYPICAL_KG_S_PER_M2 * min(size[layout.sources].sum(), size[layout.users].sum())
    shares = np.concatenate(
        [size[part] / size[part].sum() for part in (layout.sources, layout.users)]
    )
    flows = layout.terminal_sign * total_kg_s * shares / network.gas.reference_density_kg_m3("nm3")
    bounds = {"min_pressure_bar": np.nan, "max_pressure_bar": np.nan}
    nomination = pd.DataFrame({"inflow_nm3_s": flows} | bounds, layout.terminal_ids)
    return Case(network, plan_nomination(network, nomination).schedule)


def _typical_case(scada: Scada) -> Case:
    """The row with the most equipment on and, of those, the median offtake."""
    commands = scada.commands
    running = commands.on.sum(axis=1)
    rows = np.flatnonzero(running == running.max())
    offtake = np.nansum(commands.setpoints[rows, layout_of(scada.network).users], axis=(1, 2))
    row = rows[np.argsort(offtake)[len(rows) // 2]][None]
    return Case(scada.network, commands_table(scada.network, commands.rows(row), scada.times[row]))


def _simulated(case: Case) -> SurrogateData:
    elements = len(case.network.node) + len(case.network.link)
    scenarios = int(np.clip(20_000 / elements, 10, 100))
    data = SurrogateData(scenarios=scenarios, batch_size=int(np.clip(2000 / elements, 1, 8)))
    data.network, data.case = "yours", case
    return data


def _reconstructed(scada: Scada, tuned: Surrogate) -> SurrogateData:
    """The record completed by the calibrated physics, as the paper's section 3.1 does."""
    replay = scada.replay(tuned.physics(), tuned.calibration, slice(None), scada.faults)
    states = replay.states.copy()
    states[:, replay.meters] += np.nan_to_num(replay.residuals) * replay.sizes
    seconds = np.arange(0, replay.seconds[-1] + 1, STEP_S)
    if len(seconds) < 2 * _WINDOW_ROWS:
        raise InputError(f"this model needs {_WINDOW_ROWS} h of data or more")
    data = _simulated(_typical_case(scada))
    data.network = "measured"
    # A record too short for three parts has no rows left to test on.
    splits = ("train", "val", "test")[: len(seconds) // _WINDOW_ROWS]
    each = max(round(len(seconds) * VALIDATION_SHARE / 2), _WINDOW_ROWS)
    cuts = len(seconds) - each * np.arange(len(splits) - 1, 0, -1)
    for name, part in zip(splits, np.split(seconds, cuts), strict=True):
        rows = rows_at(part, replay.seconds, states)
        data.kept[name] = [Scenario(scada.network, replay.commands.at(part), rows)]
    data.kept.setdefault("test", data.kept["val"])
    return data


def _trained(model: Surrogate, data: SurrogateData, steps: int | None, progress: bool) -> Surrogate:
    tuned = model.copy()
    tuned.learning_rate = tuned.net.tuning_rate
    adapt(tuned, data)
    before = held_out_scores(tuned, data)
    result = train_keeping_best(tuned, data, steps or 300, progress)
    after = held_out_scores(tuned, data) if result.improved else before
    is_measured = data.network == "measured"
    source = "the reconstructed record" if is_measured else "simulated scenarios"
    is_held_out = data.kept["test"] is not data.kept["val"]
    rows = "held out" if is_held_out else "the rows that chose the checkpoint"
    title = f"Median error in % of 6 h forecasts, on {source} ({rows}):"
    scores = score_table(before, after, "last_value", "median_pct", "pressure", "flow")
    notes = [] if is_measured else ["There were no measurements to fit."]
    if not result.improved:
        notes.append(UNCHANGED)
    tuned.card["finetune"] = Report(title, scores, notes).to_json()
    return tuned

"""Calibrating the surrogate on measurements: the fit, its scores, and the report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader

from gaszoo.elements.kind import FLOW
from gaszoo.errors import InputError, name_some
from gaszoo.estimation.calibration import Calibration, by_meter
from gaszoo.estimation.faults import Fault, to_json
from gaszoo.estimation.findings import findings_table
from gaszoo.estimation.offtakes import Offtakes
from gaszoo.estimation.scales import scatter
from gaszoo.intake.columns import slots_of
from gaszoo.intake.readings import Logged
from gaszoo.intake.screening import Cause
from gaszoo.models.surrogate.explanations import (
    ODD_FRICTION,
    Fitted,
    best_explanation,
    friction_over_usual,
    lasting,
)
from gaszoo.models.surrogate.intervals import Errors, with_measured
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.network_fit import ITERATIONS_PER_BATCH, NetworkFit
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.scada import Scada
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.results.report import Report
from gaszoo.training.tuning import UNCHANGED, quiet_trainer

_EPOCHS = 4
# A supply meter that reads this much too high may be right about a leak.
_UNACCOUNTED = 0.02


def informative_meters(replay: Replay) -> pd.Series:
    """Sizes by slot, without the meters that merely stand in for a command."""
    off = pd.DataFrame(np.abs(replay.residuals)).quantile(0.75).to_numpy() > 1e-6
    return pd.Series(replay.sizes[off], replay.meters[off])


def calibrate(scada: Scada, iterations: int, progress: bool) -> Surrogate | None:
    """None if no meter says anything that the commands do not."""
    network, original = scada.network, scada.model
    first = scada.replay(original.physics(), original.calibration, slice(None))
    _refuse_impossible_demand(first)
    meters = informative_meters(first)
    if meters.empty:
        return None
    scada.require_enough()
    offtakes = scada.offtakes._replace(shares=_balanced_shares(scada, first))
    fit = partial(_fitted, scada, offtakes, meters, iterations, progress)
    tuned, last, _ = best_explanation(scada, fit)
    scada.judge(last)
    # Both are judged on the readings that the tuned model believes.
    first.residuals[np.isnan(last.residuals)] = np.nan
    used = np.isin(first.meters, meters.index)
    before, after = (r.hindcasts(scada.split, scada.split).of(used) for r in (first, last))
    # Of the last fifth's readings, the first half chooses a model and the second scores it.
    read = np.flatnonzero(~np.isnan(scada.readings[scada.split :]).all(axis=1))
    middle = int(read[len(read) // 2])
    is_pressure = first.is_pressure[used]
    choice = _scores(before, after, is_pressure, slice(middle))
    scores = _scores(before, after, is_pressure, slice(middle, None))
    notes = _notes(scada, last)
    faults = last.faults
    if not (choice["after"] / choice["before"]).prod() < 1:
        tuned, after, scores["after"] = original.copy(), before, scores["before"]
        tuned.calibration = replace(original.calibration, offtakes=scada.start)
        notes.append(UNCHANGED)
        faults = ()
    tuned.intervals = with_measured(original.intervals, after, first.is_pressure[used])
    title = (
        f"Mean error in % of forecasts up to 6 h ahead, at {len(meters)} meters from "
        f"{scada.times[scada.split + middle]} on (your data, held out):"
    )
    tables = _tables(tuned, network, meters)
    if faults:
        findings = findings_table(network, faults, scada.logged.table)
        tuned.calibration = replace(tuned.calibration, faults=to_json(network, lasting(faults)))
        notes += [f"From {one.since:%Y-%m-%d %H:%M}: {one.detail}" for one in findings.itertuples()]
        notes.append("Those were sought in the whole record, its held-out rows too.")
    notes += _oddities(tuned, last)
    tuned.card["finetune"] = Report(title, scores, notes, tables).to_json()
    return tuned


def _fitted(
    scada: Scada,
    offtakes: Offtakes,
    meters: pd.Series,
    iterations: int,
    progress: bool,
    faults: Sequence[Fault],
) -> Fitted:
    original = scada.model.calibration
    tuned = scada.model.copy()
    stretches = scada.stretches()

    def replays(net: SolveNet, calibration: Calibration) -> list[Replay]:
        return [scada.replay(net, calibration, rows, faults) for rows in stretches]

    fit = NetworkFit(scada.network, tuned.physics(), original, offtakes, meters, replays)
    batches = max(iterations // (ITERATIONS_PER_BATCH * _EPOCHS), 1)
    with quiet_trainer(progress, max_epochs=_EPOCHS) as trainer:
        trainer.fit(fit, DataLoader(range(batches)))  # type: ignore[arg-type]
    calibration = fit.calibration()
    tuned.requires_grad_(True)

    replay = scada.replay(fit.net, calibration, slice(None), faults)
    names = map(slots_of(scada.network).name, replay.meters.tolist())
    noise = dict(
        zip(names, scatter(replay.residuals[: scada.split]).round(7).tolist(), strict=True)
    )
    tuned.calibration = replace(calibration, noise=original.noise | noise)
    return Fitted(tuned, replay, float(fit.prior_cost().detach()))


def _oddities(model: Surrogate, replay: Replay) -> list[str]:
    """Fitted values that wear or a meter's bias would hardly give."""
    network = replay.network
    layout = layout_of(network)
    notes = []
    factors = friction_over_usual(model.calibration, replay)
    for pipe in np.flatnonzero(np.abs(np.log(factors)) > np.log(ODD_FRICTION)):
        stated_mm = network.link["diameter_mm"][layout.pipes[pipe]]
        notes.append(
            f"{network.link['id'][layout.pipes[pipe]]} has {factors[pipe]:.2g} times the usual "
            f"friction, as a bore of {stated_mm * factors[pipe] ** -0.2:.0f} mm would, where the "
            f"file has {stated_mm:.0f}. It, or a pipe in series with it, may be wrong in the file."
        )
    supplies = np.arange(layout.states)[layout.terminal_flow][layout.sources]
    offsets = by_meter(model.calibration.offsets, network, replay.meters)
    for at in np.flatnonzero(
        np.isin(replay.meters, supplies) & (offsets > _UNACCOUNTED * replay.sizes)
    ):
        notes.append(
            f"{slots_of(network).name(replay.meters[at])} is {offsets[at]:.3g} kg/s above what the "
            "users take. It is taken to read high, but a leak close to it would look the same."
        )
    return notes


def _balanced_shares(scada: Scada, replay: Replay) -> np.ndarray:
    """The first guess, scaled to what the balance of the training rows left over."""
    ids = layout_of(scada.network).terminal_ids[scada.offtakes.terminals]
    flows = -replay.commands.setpoints[: scada.split, scada.offtakes.terminals, FLOW].mean(axis=0)
    profile = scada.offtakes.profile(scada.commands)[: scada.split].mean()
    if not replay.is_balanced or profile <= 0:
        return np.array([scada.start[user] for user in ids])
    return np.maximum(flows / profile, 1e-6)


def _refuse_impossible_demand(replay: Replay) -> None:
    layout = layout_of(replay.network)
    asked = -replay.commands.setpoints[:, layout.users, FLOW]
    served = -replay.states[:, layout.terminal_flow][:, layout.users]
    if np.median(np.nansum(asked, axis=1) - 2 * served.sum(axis=1)) > 1e-6:
        worst = np.nanargmax(np.median(asked - served, axis=0))
        raise InputError(
            f"{layout.terminal_ids[layout.users][worst]}.demand_kg_s is about "
            f"{np.median(asked[:, worst]):.4g}, far more than the network can deliver; "
            "check the units of the flows and of the set pressures"
        )


def _scores(before: Errors, after: Errors, is_pressure: np.ndarray, rows: slice) -> pd.DataFrame:
    size = np.maximum(np.abs(after.forecast), 1)
    errors = {"before": before.error, "after": after.error, "last_value": after.last_value_error}
    return pd.DataFrame(
        {
            name: {
                quantity: 100 * pd.Series(np.abs(error / size)[:, rows, chosen].ravel()).mean()
                for quantity, chosen in (("pressure", is_pressure), ("flow", ~is_pressure))
            }
            for name, error in errors.items()
        }
    ).dropna(subset="after")


def _notes(scada: Scada, replay: Replay) -> list[str]:
    notes = []
    if len(scada.offtakes.terminals):
        users = layout_of(scada.network).terminal_ids[scada.offtakes.terminals]
        source = (
            "the balance of supply and line pack"
            if replay.is_balanced
            else "the meters, as a share of the metered demand"
        )
        notes.append(f"Not metered, and estimated from {source}: {name_some(users, 20)}.")
    return notes + _left_out(scada.logged)


def _left_out(logged: Logged) -> list[str]:
    frozen = logged.causes == Cause.FROZEN
    others = (logged.causes > 0) & ~frozen
    notes = []
    for label, cells in (("Spikes and dropouts", others), ("Stuck readings", frozen)):
        counts = pd.Series(cells.sum(axis=0), logged.names)
        found = counts[counts > 0].sort_values(ascending=False)
        if len(found):
            listed = name_some(f"{name} ({count})" for name, count in found.items())
            notes.append(f"{label} left out: {listed}.")
    return notes


def _tables(model: Surrogate, network: Network, meters: pd.Series) -> dict[str, pd.DataFrame]:
    found = model.calibration
    pipes = pd.DataFrame({"friction_over_file": found.friction, "volume_over_file": found.volume})
    pipes = pipes[pipes.index.isin(network.link["id"])]
    order = np.argsort(-np.abs(np.log(pipes.to_numpy(float))).sum(axis=1), kind="stable")
    offsets = by_meter(found.offsets, network, meters.index.to_numpy())
    names = [slots_of(network).name(slot) for slot in meters.index]
    table = pd.DataFrame({"offset": offsets, "percent": 100 * offsets / meters.to_numpy()}, names)
    table = table[table["percent"].abs() > 0.05].sort_values("percent", key=abs, ascending=False)
    return {"pipes": pipes.iloc[order], "meters": table}

"""Calibrating the surrogate on measurements: the data's checks, the split, and the report."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from torch.utils.data import DataLoader

from gaszoo.elements.kind import FLOW
from gaszoo.errors import InputError, name_some
from gaszoo.estimation.calibration import Calibration, by_meter
from gaszoo.estimation.offtakes import claim_offtakes, unmetered_users
from gaszoo.estimation.scales import scatter
from gaszoo.estimation.vetting import vetted
from gaszoo.intake.account import Account
from gaszoo.intake.columns import slots_of
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.readings import SHORTEST_STEP_S, Logged, thinned
from gaszoo.intake.record import read_record
from gaszoo.intake.screening import Cause
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.intervals import Errors, with_measured
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.network_fit import ITERATIONS_PER_BATCH, NetworkFit
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.window import STEP_S
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.results.report import Report
from gaszoo.training.tuning import UNCHANGED, VALIDATION_SHARE, quiet_trainer

_SHORTEST_H, _FEWEST_ROWS = 12, 12
_LONGEST_GAP_S = 6 * 3600.0
# Points times steps: the most that one gradient keeps in memory, and that fine steps may cost.
_STRETCH_SIZE = 700_000
_FINE_SIZE = 300_000
_EPOCHS = 4


class Scada:
    """A user's record on one network."""

    def __init__(self, network: Network, table: pd.DataFrame, model: Surrogate) -> None:
        self.network, self.model = network, model
        self.points = model.physics().grid(network).places
        span_s = (table.index[-1] - table.index[0]).total_seconds()
        step_s = float(np.clip(span_s * self.points / _FINE_SIZE, SHORTEST_STEP_S, STEP_S))
        self.logged = vetted(network, table)
        self.times, values, self._row_of = thinned(network, self.logged, step_s)
        self.has_readings = not np.isnan(values[:, : layout_of(network).states]).all()
        known = model.calibration.offtakes
        shares = {user: known.get(user, 1.0) for user in unmetered_users(network, values)}
        self.offtakes = claim_offtakes(network, values, shares if self.has_readings else {})
        _, commands, self.readings = read_record(network, values, self.times)
        self.commands = with_sent(network, commands, self.times[0], table)
        # Until the fit knows better, an unmetered user is like a typical metered one.
        flows = -self.commands.setpoints[:, self.offtakes.metered, FLOW].mean(axis=0)
        guess = np.median(flows) / flows.sum() if flows.sum() > 0 else 1.0
        self.start = model.calibration.offtakes | {u: known.get(u, guess) for u in shares}
        self.split = math.ceil(len(self.times) * (1 - VALIDATION_SHARE))

    def judge(self, replay: Replay) -> None:
        """Note the readings that a replay of the whole record did not believe."""
        self.logged = replay.judged(self.logged, self._row_of)

    def inputs(self) -> pd.DataFrame:
        """The account of the record's columns."""
        account = Account()
        enter_table(account, "data", self.network, self.logged.table, is_plan=False)
        self.logged.enter(account, "data")
        return account.table()

    def require_enough(self) -> None:
        hours = self.commands.seconds[-1] / 3600
        rows = (~np.isnan(self.readings)).any(axis=1)
        if hours < _SHORTEST_H or rows.sum() < _FEWEST_ROWS or rows[self.split :].sum() < 2:
            meters = np.flatnonzero(~np.isnan(self.readings).all(axis=0)).tolist()
            raise InputError(
                f"{name_some(map(slots_of(self.network).name, meters))}: {rows.sum()} rows of "
                f"readings over {hours:.3g} h are too few; fine-tuning needs {_FEWEST_ROWS} over "
                f"{_SHORTEST_H} h, two in the last fifth, and a week or more is better"
            )

    def replay(self, net: SolveNet, calibration: Calibration, rows: slice) -> Replay:
        ids = layout_of(self.network).terminal_ids[self.offtakes.terminals]
        shares = np.array([(self.start | calibration.offtakes)[user] for user in ids])
        parts = self.commands.rows(rows), self.readings[rows], self.offtakes._replace(shares=shares)
        return Replay(self.network, net, calibration, *parts, self.times[0].timestamp())

    def stretches(self) -> list[slice]:
        """The training rows, cut at long gaps and into lengths that fit in memory."""
        seconds = self.commands.seconds[: self.split]
        gap_s = max(_LONGEST_GAP_S, 3 * float(np.median(np.diff(seconds))))
        runs = np.split(np.arange(self.split), np.flatnonzero(np.diff(seconds) > gap_s) + 1)
        longest = max(_STRETCH_SIZE // self.points, 96)
        parts = [p for run in runs for p in np.array_split(run, math.ceil(len(run) / longest))]
        return [slice(part[0], part[-1] + 1) for part in parts if len(part) >= 6]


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
    tuned, stretches = original.copy(), scada.stretches()
    offtakes = scada.offtakes._replace(shares=_balanced_shares(scada, first))
    fit = NetworkFit(
        network,
        tuned.physics(),
        original.calibration,
        offtakes,
        meters,
        lambda net, calibration: [scada.replay(net, calibration, rows) for rows in stretches],
    )
    batches = max(iterations // (ITERATIONS_PER_BATCH * _EPOCHS), 1)
    with quiet_trainer(progress, max_epochs=_EPOCHS) as trainer:
        trainer.fit(fit, DataLoader(range(batches)))  # type: ignore[arg-type]
    tuned.calibration = fit.calibration()
    tuned.requires_grad_(True)

    last = scada.replay(fit.net, tuned.calibration, slice(None))
    names = map(slots_of(network).name, last.meters.tolist())
    noise = dict(zip(names, scatter(last.residuals[: scada.split]).round(7).tolist(), strict=True))
    tuned.calibration = replace(tuned.calibration, noise=original.calibration.noise | noise)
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
    if not (choice["after"] / choice["before"]).prod() < 1:
        tuned, after, scores["after"] = original.copy(), before, scores["before"]
        tuned.calibration = replace(original.calibration, offtakes=scada.start)
        notes.append(UNCHANGED)
    tuned.intervals = with_measured(original.intervals, after, first.is_pressure[used])
    title = (
        f"Mean error in % of forecasts up to 6 h ahead, at {len(meters)} meters from "
        f"{scada.times[scada.split + middle]} on (your data, held out):"
    )
    tables = _tables(tuned, network, meters)
    tuned.card["finetune"] = Report(title, scores, notes, tables).to_json()
    return tuned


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

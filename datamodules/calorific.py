"""Gas-quality records for the calorific models: the paper's case, random networks, or a table."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from tqdm.auto import tqdm

from gaszoo.engine.simulate import simulate
from gaszoo.errors import InputError, SolveError, suggest
from gaszoo.formats.read import read_network
from gaszoo.intake.quality import CALORIFIC, calorific_values
from gaszoo.models.calorific.evidence import gather_evidence
from gaszoo.models.calorific.inputs import HORIZON_H
from gaszoo.models.calorific.module import HISTORY_USED, Calorific
from gaszoo.models.calorific.net import TableBatch, TransportBatch
from gaszoo.models.calorific.reconcile import reconciled
from gaszoo.models.calorific.transport_net import TransportNet
from gaszoo.network.network import Network, require_network
from gaszoo.scenarios.mixing import calorific_case, random_mixing_case
from gaszoo.tables.io import read_table
from gaszoo.tables.resample import hourly_before
from gaszoo.training.data import SPLITS, Batches, Labels, ZooData, share_of

NOISE_LEVELS = (0.005, 0.01, 0.015, 0.02, 0.025)
_THREE_DEMANDS = r"^user(?:5|13|24)\.demand_"
# The paper's section 4.4: the input columns that each mode lacks.
MISSING = {
    "A": r"^$",
    "B": _THREE_DEMANDS,
    "C": _THREE_DEMANDS + r"|^supply1\.calorific",
    "D": _THREE_DEMANDS + r"|^(?:station\d_outlet|user12)\.pressure_",
    "E": r"\.pressure_|\.gas_temperature_|calorific",
}
_COMMANDS = r"\.(?:set_(?!\w+_fraction)|demand_|supply_|open$|running$)"
_RANDOM_HOURS, _ORIGINS_PER_NETWORK, _NODES_PER_ORIGIN = 360, 10, 10


class Record(NamedTuple):
    """`seen` is what a model is given, and `true` what it is scored against."""

    network: Network | None
    seen: pd.DataFrame
    true: pd.DataFrame


@lru_cache(maxsize=2)
def paper_record(hours: int, seed: int) -> Record:
    """Commands, pressures, temperatures and calorific values, without compositions."""
    network, schedule = calorific_case(hours, seed)
    states = simulate(network, schedule, step_s=300).filter(
        regex=rf"{_COMMANDS}|\.pressure_|\.gas_temperature_|\.calorific"
    )
    return Record(network, states, states)


def _known_on_the_hour(table: pd.DataFrame, hourly: pd.DataFrame) -> pd.DataFrame:
    """An hour's mean reaches 30 min ahead. This is what a forecast at that hour has of it."""
    hour = hourly.index.get_indexer(table.index, method="nearest")
    is_past = table.index <= hourly.index[hour]
    so_far = table[is_past].groupby(hour[is_past]).mean().reindex(range(len(hourly)))
    return so_far.set_axis(hourly.index).fillna(hourly.shift())


def most_variable(table: pd.DataFrame) -> str:
    """The user whose calorific value varies most in the training rows."""
    return str(table[: len(table) * 8 // 10].filter(regex=r"^user.*calorific").std().idxmax())


def with_noise(table: pd.DataFrame, level: float, rng: np.random.Generator) -> pd.DataFrame:
    """Gaussian, with a standard deviation of `level` times each value. Switches stay exact."""
    is_switch = table.columns.str.endswith((".open", ".running", ".set_ratio"))
    return table * (1 + level * ~is_switch * rng.normal(size=table.shape)) if level else table


def _random_record(seed: int, physics: float = 0.0) -> Record:
    """The file is somewhat wrong, some nodes have chromatographs, and some records are noisy."""
    rng, (network, schedule) = (
        np.random.default_rng([seed, 4]),
        random_mixing_case(seed, _RANDOM_HOURS, physics),
    )
    links, wrong = network.links, rng.uniform(0, 0.08) * (rng.random() < 0.6)
    links["length_km"] *= np.exp(wrong * (rng.normal() + rng.normal(size=len(links))))
    true = simulate(network.replace(links=links), schedule, cell_km=5, step_s=600)
    seen, sources = (
        true.filter(regex=rf"{_COMMANDS}|\.calorific"),
        true.filter(regex=r"^source.*\.calorific"),
    )
    meters = seen.filter(like=".calorific").columns.difference(sources.columns)
    absent = [*meters[rng.random(len(meters)) >= rng.choice([0, 0.1, 0.3, 1, 1])]]
    if sources.shape[1] > 1 and rng.random() < 0.1:
        absent.append(rng.choice(sources.columns))
    noise = rng.choice([0, 1e-4, 5e-4, 2e-3, 0.01, 0.025], p=[0.4, 0.2, 0.15, 0.05, 0.1, 0.1])
    return Record(network, with_noise(seen.drop(columns=absent), noise, rng), true)


class _Rows(NamedTuple):
    """Rows of a `TransportBatch`, with each one's first forecast time and series."""

    batch: TransportBatch
    starts: np.ndarray
    series: np.ndarray

    def some(self, rows: np.ndarray) -> "_Rows":
        batch = TransportBatch(*(part[rows] for part in self.batch))
        return _Rows(batch, self.starts[rows], self.series[rows])


class CalorificData(ZooData):
    """One record split 8:1:1 in time, or the random family split by network.

    Args:
        source: `paper`, `random`, or the path of a table.
        network: For a table and the `transport` view, the path of its network.
        view: `table` for the paper's model and its baselines, `transport` for calorific-15h.
        targets: The columns to forecast. By default, every calorific value that is not a source's.
        noise: The standard deviation of Gaussian noise on the inputs, as a share of each value.
        missing: Which inputs the paper's case lacks, from A (none) to E.
        hours: The length of the paper's case.
        networks: How many random networks.
        origins: At most how many forecasts the `transport` view takes from one record.
        lookback: Hours in, for the `table` view.
        horizon: Hours out.
        batch_size: Windows per batch.
        seed: Decides the record, the noise and the batches.
        physics: The chance that a random network has each of gas temperature, a hydrogen blend,
            compressor maps and storage.
    """

    def __init__(
        self,
        source: str = "paper",
        network: str | None = None,
        view: Literal["table", "transport"] = "table",
        targets: list[str] | None = None,
        noise: float = 0.0,
        missing: Literal["A", "B", "C", "D", "E"] = "A",
        hours: int = 10_000,
        networks: int = 1500,
        origins: int = 500,
        lookback: int = 24,
        horizon: int = HORIZON_H,
        batch_size: int = 250,
        seed: int = 0,
        physics: float = 0.0,
    ) -> None:
        super().__init__()
        self.physics = physics
        self.source, self.network, self.view, self.targets = source, network, view, targets
        self.noise, self.missing, self.hours, self.networks = noise, missing, hours, networks
        self.origins, self.lookback, self.horizon = origins, lookback, horizon
        self.batch_size, self.seed = batch_size, seed
        self.record: Record | None = None
        self.shares = 0.1, 0.1
        self.scored_origins = origins // 4
        # Only its transport is used, so its weights must not disturb the run's random numbers.
        with torch.random.fork_rng(devices=[]):
            self.carrier = Calorific(TransportNet(width=1))
        self._batches: dict[str, Batches] = {}

    def describe(self) -> dict[str, object]:
        kind = "simulated" if self.source in ("paper", "random") else "measured"
        return {"kind": kind, "source": Path(self.source).name}

    def batches(self, split: str) -> Batches:
        return self._batches[split]

    def setup(self, stage: str) -> None:
        for split in SPLITS[stage]:
            if split not in self._batches:
                with warnings.catch_warnings(action="ignore"):
                    self._batches[split] = (
                        self._windows(split) if self.view == "table" else self._evidence(split)
                    )

    def forget(self) -> None:
        self._batches.clear()
        if self.source == "paper":
            self.record = None

    def the_record(self) -> Record:
        if self.record is None:
            if self.source == "paper":
                network, table, _ = paper_record(self.needed(self.hours, least=400), self.seed)
            else:
                network, table = (
                    read_network(self.network) if self.network else None,
                    read_table(self.source),
                )
            kept = table.loc[:, ~table.columns.str.contains(MISSING[self.missing])].select_dtypes(
                "number"
            )
            self.record = Record(
                network, with_noise(kept, self.noise, np.random.default_rng(self.seed)), table
            )
        return self.record

    def _target_names(self, table: pd.DataFrame) -> list[str]:
        found = table.filter(
            regex=r"^user.*calorific" if self.source == "paper" else r"(?i)(?<!set_)calorific"
        )
        names = self.targets or list(found.columns)
        for name in names:
            if name not in table:
                raise InputError(f"there is no column {name}.{suggest(name, table.columns)}")
        if not names:
            raise InputError(
                "no column is named <node>.calorific_value_mj_m3; say which with target="
            )
        return names

    def _windows(self, split: str) -> Batches:
        _, table, true = self.record = self.record or self.once(self.the_record)
        names = self._target_names(true)
        table = table.dropna(axis=1, how="all")
        seen = hourly_before(table)
        newest = _known_on_the_hour(table, seen)
        exact = true[names].reindex(seen.index, method="nearest", tolerance="30min")
        held = (
            true[names].ffill().reindex(seen.index, method="ffill").assign(**newest.filter(names))
        )
        rows = share_of(len(seen), split, *self.shares)
        # A short split scores as much of each forecast as it holds.
        reach = self.horizon if len(rows) >= self.horizon else max(len(rows) // 2, 1)
        origins = np.arange(max(rows.start, self.lookback), rows.stop - reach + 1)
        origins = origins[exact.notna().any(axis=1).to_numpy()[origins]]
        if not len(origins):
            raise InputError(
                f"{len(seen)} h are too few: {', '.join(names[:3])} needs 200 h or more"
            )
        scored = exact[: rows.stop].reset_index(drop=True).reindex(range(rows.stop + self.horizon))
        inputs, ends, targets, last = (
            torch.tensor(part.to_numpy(np.float32)) for part in (seen, newest, scored, held)
        )
        before = torch.arange(-self.lookback, -1)
        after = torch.arange(self.horizon)

        def batch(some: np.ndarray) -> TableBatch:
            at = torch.tensor(some)[:, None]
            return TableBatch(
                torch.cat([inputs[at + before], ends[at - 1]], dim=1),
                targets[at + after],
                last[at[:, 0] - 1],
                tuple(seen),
                tuple(names),
            )

        seed = self.seed if split == "train" else None
        return Batches(
            origins, self.batch_size, batch, seed, lambda some: Labels(seen.index[some], names)
        )

    def _evidence(self, split: str) -> Batches:
        parts = self.once(lambda: [part for part in self._forecasts(split) if len(part.series)])
        if not parts:
            raise InputError(
                f"the {split} rows have no calorific value to score; two days or more are needed"
            )
        batches, starts, series = zip(*parts, strict=True)
        whole = _Rows(
            TransportBatch(*map(torch.cat, zip(*batches, strict=True))),
            np.concatenate(starts),
            np.concatenate(series),
        )
        return Batches(
            np.arange(len(whole.series)),
            self.batch_size,
            lambda rows: whole.some(rows).batch,
            self.seed if split == "train" else None,
            lambda rows: Labels(whole.starts[rows], whole.series[rows, None]),
        )

    def _forecasts(self, split: str) -> Iterator[_Rows]:
        if self.source == "random":
            numbers = share_of(self.networks, split)
            needed = self.needed(len(numbers), each_batch=self.batch_size // 50 + 1)
            for number in tqdm(numbers[:needed], "Networks", disable=None):
                with suppress(SolveError):
                    yield from self._random_forecasts(self.seed * 1_000_000 + number)
            return
        record = self.the_record()
        times, rows = record.seen.index, share_of(len(record.seen), split, *self.shares)
        # No forecast is scored past the end of its split.
        record = record._replace(true=record.true[: times[rows.stop - 1]])
        first = max(
            times[rows.start],
            times[0] + (times[-1] - times[0]) * 0.2 if split == "train" else times[0],
        )
        last = times[rows.stop - 1] - pd.Timedelta(hours=self.horizon if split == "train" else 1)
        hours = pd.date_range(first, last, freq="1h")
        count = min(len(hours), self.origins if split == "train" else self.scored_origins)
        for origin in hours[np.linspace(0, len(hours) - 1, self.needed(count, 4)).astype(int)]:
            yield self._forecast(record, record.seen[origin - HISTORY_USED : origin], [])

    def _random_forecasts(self, seed: int) -> Iterator[_Rows]:
        record, rng = _random_record(seed, self.physics), np.random.default_rng([seed, 5])
        for _ in range(_ORIGINS_PER_NETWORK):
            stop = rng.integers(100, _RANDOM_HOURS - self.horizon)
            length = rng.integers(4, 48) if rng.random() < 0.15 else rng.integers(48, _RANDOM_HOURS)
            known = [
                pattern for pattern in (_COMMANDS, r"^source.*calorific") if rng.random() < 0.35
            ]
            found = self._forecast(record, record.seen[max(stop - length, 0) : stop], known)
            found = found._replace(series=f"network {seed}: " + found.series)
            yield found.some(rng.permutation(len(found.series))[:_NODES_PER_ORIGIN])

    def _forecast(self, record: Record, history: pd.DataFrame, known: list[str]) -> _Rows:
        network = require_network(record.network)
        times = history.index[-1] + pd.to_timedelta(np.arange(self.horizon + 1), "h")
        future = record.seen.filter(regex="|".join(known) or "^$").reindex(times[1:])
        true = record.true if self.targets is None else record.true[self._target_names(record.true)]
        true = calorific_values(network, true.reindex(times, method="nearest", tolerance="10min"))
        nodes = network.node.of_kind("user", "junction")
        nodes = nodes[~np.isnan(true[1:, nodes]).all(axis=0)]
        inputs, carried = self.carrier.carry(network, history, future)
        hourly = slice(round(3600 / inputs.step_s) - 1, None, round(3600 / inputs.step_s))
        quiet = reconciled(inputs, carried)
        evidence = (part[:, hourly] for part in gather_evidence(quiet.carried, quiet.inputs, nodes))
        last = np.where(np.isnan(inputs.readings[-1]), true[0], inputs.readings[-1])
        parts = *evidence, true[1:, nodes].T, last[nodes]
        return _Rows(
            TransportBatch(*(torch.tensor(part, dtype=torch.float32) for part in parts)),
            np.full(len(nodes), str(times[1]), object),
            np.array([f"{node}.{CALORIFIC}_mj_m3" for node in network.node["id"][nodes]], object),
        )

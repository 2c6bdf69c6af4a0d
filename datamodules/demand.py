"""Hourly demand of many users: generated, or from tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from tqdm.auto import tqdm

from gaszoo.errors import InputError
from gaszoo.formats.read import read_network
from gaszoo.models.demand.checks import screened
from gaszoo.models.demand.evidence import gather_evidence
from gaszoo.models.demand.net import EvidenceBatch
from gaszoo.models.demand.panel import HOURLY, Pace, Panel, Reading
from gaszoo.models.demand.reading import read_record
from gaszoo.models.demand.topology import downstream_edges, nearest_users
from gaszoo.models.demand.weather import with_derived_drivers
from gaszoo.network.network import Network
from gaszoo.scenarios.demand import KINDS, generate_demand
from gaszoo.scenarios.supply_cases import demand_case
from gaszoo.tables.calendar import calendar_of
from gaszoo.tables.io import read_table
from gaszoo.training.data import SPLITS, Batches, Labels, ZooData, share_of

_COUNTRIES = ("FR", "DE", "US", "CN", "GB-ENG", "IT", "NL", None)
_SERIES_PER_ORIGIN = 24


@dataclass
class Source:
    """A table of measured demand.

    Args:
        path: The table.
        country: Sets the holidays.
        timezone: Sets the local clock.
        network: The path of the users' network.
        until: Rows from this date on are left out.
        target: The columns to forecast, if their names do not say.
        start_hour: Of the gas day.
        weight: Its share of the training samples, beside other tables.
    """

    path: str
    country: str | None = None
    timezone: str | None = None
    network: str | None = None
    until: str | None = None
    target: list[str] | None = None
    start_hour: float = 6
    weight: float = 1.0


class DemandData(ZooData):
    """Each table is split in time, and the random family by region. Gaps are masked.

    Args:
        tables: Measured demand. Without any, and without `regions`, the built-in case.
        regions: How many regions of the random family to add.
        users: Of the built-in case: 14 or 27.
        days: Of the built-in case.
        view: `evidence` for our own models, `windows` for the papers'.
        samples: At most how many forecasts of one series `evidence` takes from the tables.
        val: The share of rows to validate on.
        test: The share of rows to test on.
        horizon: Steps out, if not the model's usual number.
        batch_size: Samples per batch.
        seed: Decides the generated data, the samples and the batches.
    """

    pace: ClassVar[Pace] = HOURLY

    def __init__(
        self,
        tables: list[Source] | None = None,
        regions: int = 0,
        users: int = 27,
        days: int = 1458,
        view: Literal["evidence", "windows"] = "evidence",
        samples: int = 10_000,
        val: float = 0.1,
        test: float = 0.2,
        horizon: int | None = None,
        batch_size: int = 64,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.tables, self.regions, self.users, self.days = tables or [], regions, users, days
        self.view, self.samples, self.val, self.test = view, samples, val, test
        self.horizon, self.batch_size, self.seed = horizon or self.pace.horizon, batch_size, seed
        self.panels: list[tuple[Panel, Network | None, float]] | None = None
        self.notes: list[str] = []
        self._batches: dict[str, Batches] = {}

    def describe(self) -> dict[str, object]:
        measured = [{"table": Path(table.path).name, "until": table.until} for table in self.tables]
        return {
            "measured": measured,
            "generated_regions": self.regions,
            "built_in": not (measured or self.regions),
        }

    def batches(self, split: str) -> Batches:
        return self._batches[split]

    def setup(self, stage: str) -> None:
        for split in SPLITS[stage]:
            if split not in self._batches:
                self._batches[split] = (
                    self._evidence(split) if self.view == "evidence" else self.windows(split)
                )

    def forget(self) -> None:
        self._batches.clear()

    def add(
        self, table: pd.DataFrame, reading: Reading, network: Network | None, weight: float = 1.0
    ) -> Panel:
        """Read a table, and add it to the data."""
        return self.add_panel(read_record(table, self.pace, reading)[0], network, weight)

    def add_panel(
        self,
        panel: Panel,
        network: Network | None,
        weight: float = 1.0,
    ) -> Panel:
        """Screening looks at a reading's neighbours, so only the training rows get all of it."""
        training = share_of(panel.seen, "train", self.val, self.test).stop
        sound = screened(replace(panel, seen=max(training, 1)))
        panel = replace(sound, seen=panel.seen)
        if network is not None:
            panel = replace(panel, neighbours=nearest_users(network, panel.names))
        self.panels = [*(self.panels or []), (panel, network, weight)]
        return panel

    def the_panels(self) -> list[tuple[Panel, Network | None, float]]:
        if self.panels is None:
            for source in self.tables:
                table = read_table(source.path)
                table = table[table.index < source.until] if source.until else table
                reading = Reading(
                    source.country, source.timezone, source.target, None, source.start_hour
                )
                self.add(
                    table,
                    reading,
                    read_network(source.network) if source.network else None,
                    source.weight,
                )
            if not self.tables and not self.regions:
                self._add_built_in()
        return self.panels or []

    def _add_built_in(self) -> None:
        network, table = demand_case(self.users, self.days, self.seed)
        self.add(table, Reading(), network)

    def origins(self, panel: Panel, split: str, least: int) -> np.ndarray:
        """No forecast is scored past the end of its split."""
        rows = share_of(panel.seen, split, self.val, self.test)
        origins = np.arange(
            max(rows.start, least), rows.stop - min(self.horizon, max(len(rows) // 2, 1)) + 1
        )
        if not len(origins):
            days = panel.seen // self.pace.per_day
            raise InputError(f"it is too short: {days} days leave nothing to {split} on")
        return origins

    def truth(self, panel: Panel, split: str, origin: int) -> np.ndarray:
        known = panel.demand[
            origin : min(
                origin + self.horizon, share_of(panel.seen, split, self.val, self.test).stop
            )
        ]
        return np.pad(known, [(0, self.horizon - len(known)), (0, 0)], constant_values=np.nan)

    def windows(self, split: str) -> Batches:
        from gaszoo.models.demand.graph_net import LOOKBACK, WindowBatch

        panel, network = self.the_only_panel()
        # A gap holds the last reading: the next one may lie after the origin.
        filled = torch.tensor(pd.DataFrame(panel.demand).ffill().fillna(0).to_numpy(np.float32))
        edges, before = (
            torch.tensor(downstream_edges(network, panel.names)),
            torch.arange(-LOOKBACK, 0),
        )
        level = filled[: share_of(panel.seen, "train", self.val, self.test).stop].mean(dim=0)
        week_before = torch.arange(self.horizon) % 168 - 168

        def batch(origins: np.ndarray) -> WindowBatch:
            at, truth = (
                torch.tensor(origins)[:, None],
                np.stack([self.truth(panel, split, o) for o in origins]),
            )
            parts = (
                filled[at + before],
                torch.tensor(truth),
                filled[(at + week_before).clamp(min=0)],
            )
            return WindowBatch(*parts, level.expand(len(at), -1), edges, tuple(panel.names))

        return Batches(
            self.origins(panel, split, LOOKBACK),
            self.batch_size,
            batch,
            self.seed if split == "train" else None,
            lambda origins: Labels(panel.calendar.index[origins], panel.names),
        )

    def the_only_panel(self) -> tuple[Panel, Network | None]:
        if len(self.the_panels()) != 1:
            raise InputError("the paper's model trains on one table")
        return self.the_panels()[0][:2]

    def _evidence(self, split: str) -> Batches:
        rng = np.random.default_rng([self.seed, len(split)])
        samples = tqdm(
            self._samples(split, rng), f"Samples to {split} on", disable=None, leave=False
        )
        *arrays, starts, names = self.once(
            lambda: [*map(np.concatenate, zip(*samples, strict=True))]
        )
        tensors = [
            torch.from_numpy(a.astype(np.float32) if a.dtype == float else a) for a in arrays
        ]

        def batch(some: np.ndarray) -> EvidenceBatch:
            return EvidenceBatch._make([*(tensor[some] for tensor in tensors), tuple(names[some])])

        usable = np.flatnonzero(~np.isnan(EvidenceBatch._make([*arrays, ()]).target).all(axis=1))
        return Batches(
            usable,
            self.batch_size,
            batch,
            self.seed if split == "train" else None,
            lambda some: Labels(starts[some], names[some, None]),
        )

    def _samples(self, split: str, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
        total_weight = sum(weight for *_, weight in self.the_panels())
        for panel, _, weight in self.the_panels():
            origins, count = (
                self.origins(panel, split, self.pace.least),
                min(len(panel.names), _SERIES_PER_ORIGIN),
            )
            samples = self.needed(self.samples, each_batch=8 * self.batch_size)
            wanted = samples * weight / total_weight / count / (1 if split == "train" else 8)
            if split == "train":
                # Early forecasts, from a short history, are less like those to come.
                odds = np.minimum(origins / (365 * self.pace.per_day), 1) + 0.05
                repeats = self.regions > 0
                origins = rng.choice(
                    origins,
                    int(wanted if repeats else min(wanted, len(origins))),
                    repeats,
                    odds / odds.sum(),
                )
            else:
                origins = origins[:: max(round(len(origins) / wanted), 1) | 1]
            for origin in origins:
                yield from self._sample(
                    panel, split, origin, rng, self.regions > 0 and split == "train"
                )
        # A score on a user's tables must be of those tables alone.
        is_generated = self.regions and (split == "train" or not self.the_panels())
        regions = share_of(self.regions, split, 0.03, 0.03) if is_generated else range(0)
        for number in regions[: self.needed(len(regions), each_batch=self.batch_size // 16 + 1)]:
            panel = self._random_region(np.random.default_rng([self.seed, number]))
            for origin in rng.integers(panel.seen // 3, panel.seen - self.horizon, 5):
                yield from self._sample(panel, "", origin, rng, True)

    def _sample(
        self, panel: Panel, split: str, origin: int, rng: np.random.Generator, vary: bool
    ) -> Iterator[tuple[Any, ...]]:
        """`vary` shortens histories, withholds weather and merges series, as pretraining needs."""
        pace, luck = self.pace, rng.random(5)
        history = (
            int(pace.least * (pace.most / pace.least) ** rng.random())
            if vary and luck[0] < 0.15
            else None
        )
        view = _padded(panel.at(origin, self.horizon, history), self.horizon)
        truth = (
            self.truth(panel, split, origin)
            if split
            else panel.demand[origin : origin + self.horizon]
        )
        if luck[1] < 0.2 and split != "test":
            view = view.without_weather(
                view.seen + rng.integers(self.horizon // 2) * (luck[2] < 0.5)
            )
        if vary and luck[1] > 0.96:
            view = view.without_weather(0)
        if vary and split and luck[3] < 0.35:
            view, truth = _merged(view, truth, rng)
        usable = np.flatnonzero(np.nansum(view.demand, axis=0) > 0)
        if (
            len(usable) < len(view.names)
            or len(usable) > _SERIES_PER_ORIGIN
            or (vary and luck[4] < 0.1)
        ):
            some = rng.permutation(usable)[
                : rng.integers(1, 4) if vary and luck[4] < 0.1 else _SERIES_PER_ORIGIN
            ]
            view, truth = view.of(some), truth[:, some]
        if view.names:
            evidence, _ = gather_evidence(with_derived_drivers(view))
            # A table's large series count for more, and an erratic series for less.
            sizes = np.sqrt(evidence.level / evidence.level.mean()).clip(0.4, 1.6) if split else 0.7
            weight = sizes / np.sqrt(evidence.level * evidence.spread + 1e-30)
            halves = evidence._replace(
                signals=evidence.signals.astype(np.float16), facts=evidence.facts.astype(np.float16)
            )
            yield (
                *halves,
                truth.T,
                view.naive().T,
                weight.astype(np.float32),
                np.full(len(view.names), str(view.calendar.index[view.seen]), object),
                np.array(view.names, object),
            )

    def _random_region(self, rng: np.random.Generator) -> Panel:
        start = pd.Timestamp("2010-01-01") + pd.Timedelta(days=int(rng.integers(4000)))
        clock = pd.date_range(
            start, periods=24 * (self.pace.most // self.pace.per_day + 300), freq="h"
        )
        calendar = calendar_of(clock, rng.choice(_COUNTRIES))  # type: ignore[arg-type]
        odds = np.array(list(KINDS.values())) * (
            [1, 1, 1, 1] if self.pace is HOURLY else [3, 1, 0.5, 0.4]
        )
        kinds = list(rng.choice(list(KINDS), 6, p=odds / odds.sum()))
        off = np.maximum(calendar["holiday"], calendar["sunday"]).to_numpy()
        demand, temperature, wind = generate_demand(kinds, clock, off, rng, rng.uniform(0.4, 1.3))
        hours = 24 // self.pace.per_day
        demand, temperature, wind = (
            x.reshape(-1, hours, *x.shape[1:]).mean(axis=1).astype(np.float32)
            for x in (demand, temperature, wind)
        )
        demand[rng.random(demand.shape) < rng.choice([0, 0, 0.002, 0.05])] = np.nan
        demand[rng.random(demand.shape) < rng.choice([0, 0.001])] *= rng.choice([0, 3])
        drivers = wind[:, None, None][..., : int(rng.random() < 0.2)]
        neighbours = (np.arange(6)[:, None] + [1, 2, 3]) % 6 if rng.random() < 0.3 else None
        return Panel(
            self.pace,
            kinds,
            calendar[::hours],
            demand,
            temperature[:, None],
            np.zeros((len(demand), 1), np.float32),
            drivers,
            ["wind"] * drivers.shape[2],
            len(demand),
            neighbours,
        )


def _padded(view: Panel, horizon: int) -> Panel:
    """A view that the table ends within goes on with unknown weather."""
    short = view.seen + horizon - len(view.demand)
    if not short:
        return view
    arrays: dict[str, Any] = {
        name: np.pad(array, [(0, short)] + [(0, 0)] * (array.ndim - 1), constant_values=np.nan)
        for name, array in (
            ("demand", view.demand),
            ("temperature", view.temperature),
            ("drivers", view.drivers),
        )
    }
    arrays["temperature_error"] = np.zeros_like(arrays["temperature"])
    return replace(
        view,
        calendar=view.calendar.iloc[
            np.minimum(np.arange(view.seen + horizon), len(view.demand) - 1)
        ],
        **arrays,
    )


def _merged(view: Panel, truth: np.ndarray, rng: np.random.Generator) -> tuple[Panel, np.ndarray]:
    """New series, each a random blend of two."""
    other, share = rng.permutation(len(view.names)), rng.random(len(view.names), np.float32)
    level = np.nan_to_num(np.nansum(view.demand, axis=0) / view.seen) + np.float32(1e-9)

    def blended(values: np.ndarray, ratio: np.ndarray | float = 1.0) -> np.ndarray:
        return share * values + (1 - share) * values[:, other] * ratio

    ratio = level / level[other] * (level[other] > 1e-6)
    temperature = view.temperature if view.shares_weather else blended(view.temperature)
    merged = replace(view, demand=blended(view.demand, ratio), temperature=temperature)
    return merged, blended(truth, ratio)

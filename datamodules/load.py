"""Daily load: generated, or from tables of days or of finer rows."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from gaszoo.datamodules.demand import DemandData

from gaszoo.errors import InputError, name_some
from gaszoo.models.demand.panel import DAILY, Pace, Reading
from gaszoo.models.demand.weather import complete_weather
from gaszoo.models.load.features import paper_features
from gaszoo.models.load.incremental_net import MOST_DAYS, DaysBatch
from gaszoo.models.load.repair import Repair, repair
from gaszoo.scenarios.demand import city_load
from gaszoo.training.data import Batches, Labels, share_of

_log = logging.getLogger("lightning.pytorch")
# Half of the damaged days are blank, and the rest far too low or too high.
_DAMAGE_FACTORS = (np.nan, np.nan, 0.3, 2.0)


class LoadData(DemandData):
    """As `DemandData`, by gas day. The `windows` view has the paper's features and its repair.

    Args:
        sampling_factor: The share of repaired days that is trained on: the paper's r.
        damaged_share: To study the repair: the share of training days to blank or to falsify.
    """

    pace: ClassVar[Pace] = DAILY

    def __init__(
        self, sampling_factor: float = 0.5, damaged_share: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= sampling_factor <= 1:
            raise InputError(f"sampling_factor is {sampling_factor}, but must be from 0 to 1")
        if not 0 <= damaged_share <= 0.5:
            raise InputError(f"damaged_share is {damaged_share}, but must be from 0 to 0.5")
        self.sampling_factor = sampling_factor
        self.damaged_share = damaged_share

    def _add_built_in(self) -> None:
        self.add(city_load(2 * self.days, self.seed), Reading("CN"), None)

    @cached_property
    def _repaired(self) -> list[Repair]:
        """Of the training rows. The others are scored as they were measured."""
        panel, _ = self.the_only_panel()
        rows = share_of(panel.seen, "train", self.val, self.test).stop
        weather = complete_weather(panel.at(rows, 1, rows).with_own_weather())
        off = panel.calendar["off"][:rows]
        loads = pd.DataFrame(self._damaged(panel.demand[:rows]), off.index, panel.names)
        return [
            repair(
                loads[name],
                np.column_stack([weather.temperature[:rows, k], off, weather.drivers[:rows, k]]),
                self.sampling_factor,
                self.seed,
            )
            for k, name in enumerate(loads)
        ]

    def _damaged(self, loads: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        is_damaged = rng.random(loads.shape) < self.damaged_share
        factors = rng.choice(np.array(_DAMAGE_FACTORS, loads.dtype), loads.shape)
        return np.where(is_damaged, factors * loads, loads)

    @property
    def repairs(self) -> pd.DataFrame:
        """Each value that the repair changed."""
        return pd.concat([found.changes for found in self._repaired])

    def windows(self, split: str) -> Batches:
        panel, _ = self.the_only_panel()
        rows = share_of(panel.seen, "train", self.val, self.test).stop
        features, feature_names = paper_features(replace(panel, seen=rows))
        history, truth = (
            pd.DataFrame(panel.demand).ffill().fillna(0).to_numpy(copy=True),
            panel.demand.copy(),
        )
        for k, found in enumerate(self._repaired):
            history[:rows, k], truth[:rows, k] = found.load, found.target
        horizon = 1 if split == "train" else self.horizon
        stop = share_of(panel.seen, split, self.val, self.test).stop
        origins = (
            np.arange(MOST_DAYS, rows)
            if split == "train"
            else self.origins(panel, split, MOST_DAYS)
        )
        truth = np.pad(truth[:stop], [(0, horizon), (0, 0)], constant_values=np.nan)
        features, level = (
            np.pad(features, [(0, horizon), (0, 0), (0, 0)], "edge"),
            history[:rows].mean(axis=0),
        )
        if split == "train" and len(changes := self.repairs):
            days = name_some(
                f"{row.series} on {row.Index:%Y-%m-%d}" for row in changes.itertuples()
            )
            self.notes.append(f"Repaired {len(changes)} missing or anomalous loads: {days}.")
            _log.info(self.notes[-1])

        def batch(cases: np.ndarray) -> DaysBatch:
            at, series, ahead = cases[:, :1], cases[:, 1:], np.arange(horizon)
            parts = (
                features[at + np.arange(-MOST_DAYS, horizon), series],
                history[at + np.arange(-MOST_DAYS, 0), series],
                truth[at + ahead, series],
                history[at + ahead % 7 - 7, series],
                level[series[:, 0]],
            )
            names = tuple(panel.names[k] for k in series[:, 0])
            return DaysBatch._make(
                [*(torch.tensor(part, dtype=torch.float32) for part in parts), feature_names, names]
            )

        cases = np.array([(origin, k) for origin in origins for k in range(len(panel.names))])
        return Batches(
            cases,
            self.batch_size,
            batch,
            self.seed if split == "train" else None,
            lambda some: Labels(
                panel.calendar.index[some[:, 0]], np.array(panel.names)[some[:, 1:]]
            ),
        )

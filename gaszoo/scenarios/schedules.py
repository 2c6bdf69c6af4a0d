"""Random schedules around a network's typical commands (the paper's section 3.1)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import qmc

from gaszoo.elements.kind import FLOW, PRESSURE, RATIO
from gaszoo.errors import InputError
from gaszoo.intake.record import commands_table
from gaszoo.intake.sent import sent_positions
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.switching import Switchgear

Style = Literal["paper", "daily", "anytime"]
_DAY_S = 86400


@dataclass(frozen=True)
class Variation:
    """How scenarios depart from the typical commands.

    Args:
        style: `paper` changes every command together every `hold_hours`. `anytime` changes
            each at its own random rows. `daily` gives flows a smooth profile over the day.
        hours: Length of a scenario.
        step_minutes: Time between rows.
        hold_hours: Time between changes, or its mean.
        flow_spread: Demands and supplies vary by up to this share.
        pressure_spread: Set pressures vary by up to this share.
        stop_chance: Share of the time that a compressor station is stopped.
        close_chance: Share of the time that a valve is closed, if it may be.
    """

    style: Style = "paper"
    hours: float = 24.0
    step_minutes: float = 30.0
    hold_hours: float = 3.0
    flow_spread: float = 0.4
    pressure_spread: float = 0.04
    stop_chance: float = 0.2
    close_chance: float = 0.25

    def __post_init__(self) -> None:
        if self.style not in ("paper", "daily", "anytime"):
            raise InputError(f"style is '{self.style}', but must be paper, daily or anytime")
        if not 0 < self.step_minutes <= 60 * min(self.hours, self.hold_hours):
            raise InputError("step_minutes must be above 0, and within hours and hold_hours")
        for name in ("flow_spread", "pressure_spread", "stop_chance", "close_chance"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is {getattr(self, name)}, but must be from 0 to 1")


def random_schedules(
    network: Network,
    schedule: pd.DataFrame,
    count: int = 1,
    variation: Variation | None = None,
    seed: int = 0,
) -> list[pd.DataFrame]:
    """Schedules that vary the first row of `schedule`, and start at its time."""
    typical = Case(network, schedule).typical_commands()
    drawn = draw_commands(network, typical, count, variation or Variation(), seed)
    start = schedule.index.min()
    sent = schedule.iloc[:, sent_positions(network, schedule)].sort_index().bfill().iloc[0]
    tables = (commands_table(network, commands, row_times(start, commands)) for commands in drawn)
    return [table.assign(**sent) for table in tables]


def row_times(start: pd.Timestamp, commands: Commands) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(start + pd.to_timedelta(commands.seconds, "s"), name="time")


def draw_commands(
    network: Network, typical: Commands, count: int, variation: Variation, seed: int | list[int]
) -> list[Commands]:
    """One Latin hypercube covers every set point, over all periods of all the scenarios."""
    rng, layout = np.random.default_rng(seed), layout_of(network)
    gear = Switchgear(network, typical)
    rows = math.floor(variation.hours * 60 / variation.step_minutes + 1e-9) + 1
    seconds = np.arange(rows) * variation.step_minutes * 60.0
    hold_rows = variation.hold_hours * 60 / variation.step_minutes
    periods = math.ceil(max(rows - 1, 1) / hold_rows)
    hypercube = qmc.LatinHypercube(layout.actuators, rng=rng).random(count * periods) * 2 - 1

    leader = np.arange(layout.actuators)
    units = layout.actuators_of(layout.compressors)
    leader[units] = units.start + np.unique(gear.station, return_index=True)[1][gear.station]
    drawn = []
    for levels in hypercube.reshape(count, periods, -1):
        period = _periods(rng, variation.style, rows, hold_rows, layout.actuators + 1) % periods
        level = np.take_along_axis(levels, period[:, 1:], axis=0)[:, leader]
        flow_level = (
            _daily_profile(rng, seconds, levels[0]) if variation.style == "daily" else level
        )
        setpoints = np.repeat(typical.setpoints, rows, axis=0)
        setpoints[..., FLOW] *= 1 + variation.flow_spread * flow_level
        setpoints[..., PRESSURE] *= 1 + variation.pressure_spread * level
        ratio = setpoints[..., RATIO] * (1 + variation.pressure_spread * level)
        setpoints[..., RATIO] = np.maximum(ratio, 1.0)
        switches = [gear.draw(rng, variation.stop_chance, variation.close_chance) for _ in levels]
        held = typical.rows(np.zeros(rows, int))
        on = np.array(switches)[period[:, 0]]
        drawn.append(held._replace(seconds=seconds, setpoints=setpoints, on=on))
    return drawn


def _periods(
    rng: np.random.Generator, style: Style, rows: int, hold_rows: float, channels: int
) -> np.ndarray:
    """Which period each row of each channel is in."""
    if style == "paper":
        period = np.minimum(np.arange(rows), rows - 2) / hold_rows + 1e-9
        return np.repeat(period.astype(int)[:, None], channels, axis=1)
    mean_hold = hold_rows * (3 if style == "daily" else 1)
    return np.cumsum(rng.random((rows, channels)) < 1 / mean_hold, axis=0)


def _daily_profile(rng: np.random.Generator, seconds: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Between -1 and 1: a daytime swell, and morning and evening peaks, near the same hours."""
    phase = 2 * np.pi * (seconds[:, None] / _DAY_S + rng.random() + rng.normal(0, 0.04, len(level)))
    swell, peaks = rng.uniform(0.1, 0.45, (2, len(level)))
    return 0.1 * level - swell * np.cos(phase) - peaks * np.cos(2 * phase - 1)

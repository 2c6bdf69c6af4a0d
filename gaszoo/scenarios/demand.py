"""Generated hourly demand with its weather, for demos, tests and pretraining."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from gaszoo.scenarios.arima import wander
from gaszoo.tables.calendar import calendar_of
from gaszoo.tables.times import local_clock

# The chance of each kind of user in the random family.
KINDS = {"town": 0.5, "industry": 0.15, "power": 0.07, "building": 0.28}


def generate_demand(
    kinds: list[str],
    times: pd.DatetimeIndex,
    days_off: np.ndarray,
    rng: np.random.Generator,
    calm: float = 1.0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Demand [hours, users] with a mean of 1, and temperature and wind [hours].

    `days_off` [hours] is 1 on Sundays and holidays. `calm` scales all that cannot be foreseen.
    """
    clock, hours = local_clock(times, None), len(times)
    hour, weekday = clock.hour.to_numpy(), clock.day_of_week.to_numpy()
    winter = np.cos(2 * np.pi * (clock.day_of_year.to_numpy() - rng.normal(20, 8)) / 365.25) * (
        1 if rng.random() < 0.9 else -1
    )
    swing_c = rng.uniform(5, 19)
    anomaly = (
        wander(rng, (hours,), rng.uniform(50, 100), 12)
        * (1.5 + 0.2 * swing_c)
        * (1 + 0.25 * winter)
    )
    by_day = (
        -np.cos(2 * np.pi * (hour - 3) / 24)
        * rng.uniform(2, 6)
        * (1 + 0.3 * wander(rng, (hours,), 30) - 0.3 * winter)
    )
    temperature = rng.uniform(14, 27) - swing_c * (1 + winter) + anomaly + by_day
    wind, shared = wander(rng, (hours,), 30, 4), wander(rng, (hours,), rng.uniform(20, 400), 6)
    world = _World(
        rng,
        calm,
        hour,
        weekday,
        days_off,
        clock.day_of_year.to_numpy(),
        winter,
        temperature,
        wind,
        shared,
    )
    demand = np.column_stack([np.maximum(world.user(kind), 0) for kind in kinds])
    return demand / (demand.mean(axis=0) + 1e-9), temperature, np.exp(1.3 + 0.4 * wind)


class _World:
    def __init__(self, rng: np.random.Generator, calm: float, *series: np.ndarray) -> None:
        self.rng, self.calm, self.shape = rng, calm, series[0].shape
        (
            self.hour,
            self.weekday,
            self.off,
            self.day,
            self.winter,
            self.temperature,
            self.wind,
            self.shared,
        ) = series

    def between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def noise(self, size: float, *memories_h: float) -> np.ndarray:
        return self.calm * size * wander(self.rng, self.shape, *memories_h)

    def regimes(self, mean_hours: float) -> np.ndarray:
        """Standard normal values that hold for random spells."""
        spell = np.cumsum(self.rng.random(self.shape) < 1 / mean_hours)
        return self.rng.normal(size=spell[-1] + 1)[spell]

    def profile(self, size: float) -> np.ndarray:
        angle = 2 * np.pi * np.arange(24)[:, None] / 24 * np.arange(1, 6)
        phases = np.array([3.4, 3.9, 0, 0, 0]) + self.rng.normal(size=5) * [0.5, 0.5, 3, 3, 3]
        return np.exp(
            size * np.cos(angle - phases) @ (self.rng.random(5) * [1, 1, 0.4, 0.3, 0.15])
        )[self.hour]

    def working(self, weekend_drop: float) -> np.ndarray:
        rng = self.rng
        drop = np.array([0, 0, 0, 0, rng.uniform(0, 0.25), rng.uniform(0.5, 1), 1])[self.weekday]
        summer = (
            np.exp(-(((self.day - rng.normal(222, 10)) / rng.uniform(5, 18)) ** 2))
            * rng.random()
            * (rng.random() < 0.5)
        )
        year_end = ((self.day > 357) | (self.day < 2)) * rng.random()
        return 1 - weekend_drop * np.maximum.reduce(
            [drop, self.off * rng.uniform(0.6, 1), summer, year_end]
        )

    def heating(self) -> np.ndarray:
        rng, kept = self.rng, np.exp(-1 / self.between(10, 70))
        slow = (
            lfilter([1 - kept], [1, -kept], self.temperature - self.temperature[0])
            + self.temperature[0]
        )
        inertia, softness = rng.uniform(0.3, 0.9), rng.uniform(0.7, 3)
        felt = inertia * slow + (1 - inertia) * self.temperature - rng.uniform(0, 2) * self.winter
        felt += self.noise(rng.uniform(0.1, 0.7), 20, 3) - rng.uniform(0, 0.7) * self.wind
        need = softness * np.logaddexp(0, (rng.uniform(12, 19) - felt) / softness)
        most = rng.uniform(1.2, 6) * need.max()
        return most * np.tanh(need / most) / (need.mean() + 0.5)

    def user(self, kind: str) -> np.ndarray:
        demand = getattr(self, kind)()
        years = np.arange(len(demand)) / 8766
        drift = (
            self.noise(self.between(0.005, 0.08), self.between(300, 6000))
            + self.rng.normal(0, 0.03) * years
        )
        return demand * np.exp(drift + self.noise(self.between(0.005, 0.05), self.between(0.3, 4)))

    def town(self) -> np.ndarray:
        rng = self.rng
        homes = (self.heating() + self.between(0.05, 0.6)) * self.profile(rng.uniform(0.05, 0.4))
        homes = homes * self.working(rng.uniform(0, 0.15))
        return (
            homes
            + self.between(0.03, 2) * self.industry()
            + (rng.random() < 0.5) * self.between(0.03, 0.7) * self.power()
        )

    def industry(self) -> np.ndarray:
        rng = self.rng
        level = self.calm * self.between(0.01, 0.2) * self.regimes(self.between(100, 2000))
        level += (
            self.noise(self.between(0.01, 0.12), self.between(10, 300))
            + self.calm * rng.uniform(0, 0.05) * self.shared
        )
        running = 1 - min(self.calm, 1) * rng.random() * (
            self.regimes(self.between(30, 400)) > rng.uniform(1.3, 3)
        )
        return (
            np.exp(level)
            * running
            * self.working(rng.uniform(0, 0.8) ** 2)
            * self.profile(rng.uniform(0, 0.25))
        )

    def power(self) -> np.ndarray:
        rng = self.rng
        price = (
            np.log(self.profile(1.0) * self.working(0.7))
            + rng.uniform(0, 1.2) * self.winter
            + rng.normal(0, 0.5)
        )
        price += (
            self.calm * (0.6 * self.shared - 0.6 * self.wind)
            + self.noise(0.6, self.between(100, 2000))
            + self.noise(0.4, 8)
        )
        return 2 / (1 + np.exp(-rng.uniform(1, 4) * price))

    def building(self) -> np.ndarray:
        rng = self.rng
        start, stop = rng.integers(3, 9), rng.integers(15, 24)
        opened = (
            (self.hour >= start) & (self.hour < stop) & (self.working(rng.choice([0, 1.0])) > 0.6)
        )
        timetable = np.where(
            opened,
            1 + rng.random() * np.exp(-np.abs(self.hour - start) / 2),
            rng.choice([0, rng.random(), 0.9]),
        )
        in_season = self.winter + 0.15 * self.regimes(1000) > rng.choice(
            [-2, rng.uniform(-0.9, -0.3)]
        )
        base = self.between(0.02, 0.8) * (rng.random() < 0.7) * self.profile(0.3)
        settings = np.exp(
            self.calm * self.between(0.03, 0.35) * self.regimes(self.between(100, 1500))
        )
        scatter = np.exp(
            self.noise(self.between(0.04, 0.4), 0.5) + self.noise(self.between(0.02, 0.15), 15)
        )
        working = self.regimes(self.between(20, 300)) < rng.uniform(1.5, 4)
        return (self.heating() * timetable * in_season + base) * settings * scatter * working


def city_load(days: int = 2922, seed: int = 0) -> pd.DataFrame:
    """A generated city's daily load and weather, with China's holidays."""
    rng = np.random.default_rng([seed, 40])
    hours = pd.date_range(end="2025-12-31 23:00", periods=24 * days, freq="h", name="time")
    calendar = calendar_of(hours, "CN")
    off = np.maximum(calendar["holiday"], calendar["sunday"]).to_numpy()
    demand, temperature, wind = generate_demand(
        ["town", "town", "industry"], hours, off, rng, calm=0.7
    )
    humidity = np.clip(70 + 12 * wander(rng, wind.shape, 40, 6), 10, 100)
    columns = {"city.demand_gwh": 2 * demand.sum(axis=1), "temperature_c": temperature}
    daily = (
        pd.DataFrame(columns | {"wind_m_s": wind, "humidity_pct": humidity}, hours)
        .resample("D")
        .mean()
    )
    return daily * [24, 1, 1, 1]

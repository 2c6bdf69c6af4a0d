"""Generated SCADA records of worn networks, each sound or with one known fault.

The true network is rougher than its file. Users follow daily profiles, a share of the pressures
are metered, and every meter has noise and a small bias. Clean weeks come first, to tune on.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.engine.parameters import link_attributes
from gaszoo.engine.simulate import simulate
from gaszoo.errors import CurtailmentWarning, InputError
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.scenarios.arima import wander
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.generator import Blueprint, generate

_ROWS_A_DAY = 48
_DAY = pd.Timedelta(days=1)
_STEP_S = 120.0
# A faulty run starts this long before its fault, from the sound run's state.
_WARM_UP = 2 * _DAY
# Equipment that carries less of the throughput could fail without changing anything.
_IDLE_SHARE = 0.02
# Equipment faults must move some meter by this many times its noise, or nothing could name them.
_LEAST_VISIBLE = 3.0
_MISSED_BAR = 1.0
_DRIFT_BAR_A_DAY = 0.5
_BIAS_BAR = 0.5
_FLOW_BIAS = 0.1
_COLD_SPELL = 0.15


@dataclass(frozen=True)
class Metering:
    """How well a network is metered. Noise and bias are relative standard deviations.

    Args:
        share: Of the nodes, how many have a pressure meter.
        pressure_noise: New at each reading.
        pressure_bias: Drawn once for each meter.
        flow_noise: Of every user's demand and every pressure source's injection.
        flow_bias: Drawn once for each of those.
    """

    share: float = 1 / 3
    pressure_noise: float = 5e-4
    pressure_bias: float = 2e-4
    flow_noise: float = 5e-3
    flow_bias: float = 7e-3


class Answer(NamedTuple):
    """What a diagnosis should find. `kind` is a finding's, and `element` is empty for `stale`."""

    kind: str
    element: str
    since: pd.Timestamp
    size: float = np.nan
    unit: str = ""


class FaultCase(NamedTuple):
    """The days after the clean weeks. `answer` is None if the record is sound."""

    record: pd.DataFrame  # the commands as logged, and the meters
    plan: pd.DataFrame  # the commands as planned, with the true demand
    truth: pd.DataFrame  # every true state
    answer: Answer | None


def transmission_case(seed: int, pipes: int | None = None) -> Case:
    """A random meshed network at 50 to 90 bar, with a busy compressor and 20 to 60 `pipes`."""
    rng = np.random.default_rng([seed, 14])
    while True:
        case = _random_network(pipes or int(rng.integers(20, 61)), rng)
        if _has_busy_station(case):
            return case


def _has_busy_station(case: Case) -> bool:
    """Whether a compressor lifts a tenth of the gas by a few bar, so that its faults matter."""
    network = case.network
    state = simulate(network, case.schedule[:1]).iloc[0]
    units = network.links.query("kind == 'compressor'")
    inlet_bar = state[units["from"] + ".pressure_bar"].to_numpy()
    lift_bar = state[units["to"] + ".pressure_bar"].to_numpy() - inlet_bar
    share = state[units["id"] + ".flow_kg_s"].to_numpy() / state.filter(like=".demand_").sum()
    return bool(((lift_bar > 3 * _MISSED_BAR) & (share > 0.1)).any())


def _random_network(pipes: int, rng: np.random.Generator) -> Case:
    blueprint = Blueprint(
        pipes=pipes,
        loops=max(pipes // 8, 2),
        users=pipes // 2,
        valves=max(pipes // 4, 2),
        regulators=int(rng.random() < 0.5),
        compressors=int(rng.integers(1, 3)),
        pressure_sources=1 + int(rng.random() < 0.25),
        flow_sources=int(rng.random() < 0.3),
        pressure_bar=rng.uniform(50, 90),
        median_km=rng.uniform(10, 25),
        length_spread=0.7,
        trunk_mm=rng.uniform(700, 1100),
        smallest_mm=250,
        pressure_budget=rng.uniform(0.1, 0.25),
        hills_m=rng.choice([0, 100]),
        stated_friction=True,
        gas=Gas(compressibility=0.9) if rng.random() < 0.5 else Gas(),
    )
    network, typical = generate(blueprint, rng)
    # Every unit has its own bypass, so that a trip need not cut users off.
    return Case(network.replace(links=network.links.drop(columns="bypass")), typical)


class WornNetwork:
    """One network's clean weeks, and any of `CASES` for the days that follow.

    All its cases share their demand and their noise, so they differ only by the fault.

    Args:
        seed: Decides everything that is random.
        case: The network and its typical commands. By default, `transmission_case(seed)`.
        clean_days: The length of `clean`, the record to tune on.
        record_days: The length of each case. Its fault begins a quarter to half of the way in.
        metering: The meters' number and quality.
    """

    def __init__(
        self,
        seed: int,
        case: Case | None = None,
        clean_days: int = 14,
        record_days: int = 4,
        metering: Metering | None = None,
    ) -> None:
        self.seed = seed
        self.network, typical = case or transmission_case(seed)
        rng = np.random.default_rng([seed, 15])
        clean_rows = clean_days * _ROWS_A_DAY
        record_rows = record_days * _ROWS_A_DAY
        self.true_network = _worn(self.network, rng)
        self._plan = _daily_plan(typical, clean_rows + record_rows, rng)
        self._truth = simulate(self.true_network, self._plan, step_s=_STEP_S)
        self._gains = _meter_gains(self.network, self._plan, metering or Metering(), rng)
        times = self._plan.index
        self._start = times[clean_rows]
        self.since = times[clean_rows + rng.integers(record_rows // 4, record_rows // 2)]
        self.throughput_kg_s = float(self._plan.filter(like=".demand_").sum(axis=1).mean())
        self.clean = self._logged(self._plan, self._truth).iloc[:clean_rows]

    def case(self, name: str, leak_share: float = 0.02) -> FaultCase | None:
        """One of `CASES`, or None if this network has nothing that could fail in that way.

        `leak_share` is a leak's share of the mean throughput.
        """
        if name not in CASES:
            raise InputError(f"the case is '{name}', but must be one of {', '.join(CASES)}")
        rng = np.random.default_rng([self.seed, *name.encode()])
        return self._leak(rng, leak_share) if name == "leak" else _MAKERS[name](self, rng)

    def _logged(self, plan: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
        readings = truth[self._gains.columns] * self._gains
        return pd.concat([plan.drop(columns=readings.columns, errors="ignore"), readings], axis=1)

    def _case(self, plan: pd.DataFrame, truth: pd.DataFrame, answer: Answer | None) -> FaultCase:
        days = slice(self._start, None)
        states = truth.drop(columns=plan.columns)
        return FaultCase(self._logged(plan, truth).loc[days], plan[days], states[days], answer)

    def _truth_under(self, commands: pd.DataFrame) -> pd.DataFrame | None:
        """The true states if these commands act from `since` on. None if users go short."""
        with warnings.catch_warnings(action="error", category=CurtailmentWarning):
            try:
                lately = commands[self.since - _WARM_UP :]
                state = self._truth.drop(columns=self._plan.columns)
                run = simulate(self.true_network, lately, step_s=_STEP_S, state=state)
            except (CurtailmentWarning, InputError):
                return None
        before = self._truth[self._truth.index < self.since]
        return pd.concat([before, run.loc[self.since :, before.columns]])

    def _changed(self, column: str, values: pd.Series | float) -> pd.DataFrame:
        commands = self._plan.reindex(columns=self._plan.columns.union([column]), fill_value=0.0)
        commands.loc[self.since :, column] = values
        return commands

    def _working(self, command: str, kind: str, rng: np.random.Generator) -> list[str]:
        """The links of a kind that take this command and carry gas, in random order."""
        links = self.network.link["id"][self.network.link.of_kind(kind)]
        flow_kg_s = self._truth.loc[self.since :, links + ".flow_kg_s"].abs().mean().to_numpy()
        is_commanded = np.isin(links + f".{command}", self._plan.columns)
        carries = flow_kg_s > _IDLE_SHARE * self.throughput_kg_s
        return rng.permutation(links[is_commanded & carries]).tolist()

    def _is_visible(self, truth: pd.DataFrame) -> bool:
        meters = self._gains.columns
        moved = (truth[meters] / self._truth[meters] - 1).loc[self.since :].abs().mean()
        return bool((moved > _LEAST_VISIBLE * self._gains.std()).any())

    def _lift_bar(self, link: str) -> float:
        ends = self.network.links.set_index("id").loc[link, ["from", "to"]] + ".pressure_bar"
        inlet_bar, outlet_bar = self._truth.loc[self.since :, ends].mean()
        return outlet_bar - inlet_bar

    def _leak(self, rng: np.random.Generator, share: float) -> FaultCase | None:
        network = self.network
        # Gas that escapes right at a source leaves the pipes as they were.
        site = network.components(network.link["kind"] != "pipe")
        is_inland = ~np.isin(site, site[network.node.of_kind("source")])
        size_kg_s = share * self.throughput_kg_s
        for node in rng.permutation(network.node["id"][is_inland]):
            truth = self._truth_under(self._changed(f"{node}.leak_kg_s", size_kg_s))
            if truth is not None:
                answer = Answer("leak", node, self.since, size_kg_s, "kg_s")
                return self._case(self._plan, truth, answer)
        return None

    def _switched_off(self, kind: str, rng: np.random.Generator, logged: bool) -> FaultCase | None:
        command = "open" if kind == "valve" else "running"
        for link in self._working(command, kind, rng):
            if kind == "compressor" and self._lift_bar(link) < _MISSED_BAR:
                continue
            commands = self._changed(f"{link}.{command}", 0.0)
            truth = self._truth_under(commands)
            if truth is None:
                continue
            if logged:
                return self._case(commands[self._plan.columns], truth, None)
            if self._is_visible(truth):
                return self._case(self._plan, truth, Answer(kind, link, self.since))
        return None

    def _set_point_missed(self, kind: str, rng: np.random.Generator) -> FaultCase | None:
        for link in self._working("set_outlet_pressure_bar", kind, rng):
            if abs(self._lift_bar(link)) < _MISSED_BAR:
                continue
            column = f"{link}.set_outlet_pressure_bar"
            truth = self._truth_under(self._changed(column, self._plan[column] - _MISSED_BAR))
            if truth is not None and self._is_visible(truth):
                truth[column] = self._plan[column]
                answer = Answer(kind, link, self.since, -_MISSED_BAR, "bar")
                return self._case(self._plan, truth, answer)
        return None

    def _sound(self, _: np.random.Generator) -> FaultCase:
        return self._case(self._plan, self._truth, None)

    def _cold_spell(self, _: np.random.Generator) -> FaultCase | None:
        commands = self._plan.copy()
        demands = commands.filter(like=".demand_").columns
        cold = np.clip((commands.index - self.since) / _DAY, 0, 1).to_numpy()
        commands[demands] *= 1 + _COLD_SPELL * cold[:, None]
        truth = self._truth_under(commands)
        return None if truth is None else self._case(commands, truth, None)

    def _glitches(self, rng: np.random.Generator) -> FaultCase:
        """A few lone spikes and blank cells, as any historian has."""
        case = self._sound(rng)
        readings = case.record[self._gains.columns]
        chance = rng.random(readings.shape)
        spikes = 1 + (chance < 0.001) * rng.normal(0, 0.1, readings.shape)
        case.record[readings.columns] = (readings * spikes).mask(chance > 0.98)
        return case

    def _bad_meter(self, fault: str, rng: np.random.Generator) -> FaultCase:
        case = self._sound(rng)
        column = rng.choice(self._gains.filter(like=".pressure_").columns)
        size, unit = {"drift": (_DRIFT_BAR_A_DAY, "bar/day"), "bias": (_BIAS_BAR, "bar")}.get(
            fault, (np.nan, "")
        )
        size *= rng.choice([-1, 1])
        readings = case.record.loc[self.since :, column]
        days = ((readings.index - self.since) / _DAY).to_numpy()
        wrong = {"drift": readings + size * days, "bias": readings + size}
        case.record.loc[self.since :, column] = wrong.get(fault, readings.iloc[0])
        return case._replace(answer=Answer("meter", _element(column), self.since, size, unit))

    def _bad_flow_meter(self, rng: np.random.Generator) -> FaultCase:
        """The largest user's meter reads low, which unbalances the network as a leak would."""
        case = self._sound(rng)
        column = case.record.filter(like=".demand_").mean().idxmax()
        size_kg_s = -_FLOW_BIAS * case.record.loc[self.since :, column].mean()
        case.record.loc[self.since :, column] *= 1 - _FLOW_BIAS
        answer = Answer("meter", _element(column), self.since, size_kg_s, "kg_s")
        return case._replace(answer=answer)

    def _no_news(self, rng: np.random.Generator, repeats: bool) -> FaultCase:
        """The link to the field is down, and the historian repeats the readings or leaves gaps."""
        case = self._sound(rng)
        meters = self._gains.columns
        last = case.record.loc[self.since, meters].to_numpy()
        case.record.loc[case.record.index > self.since, meters] = last if repeats else np.nan
        return case._replace(answer=Answer("stale", "", self.since))


_MAKERS: dict[str, Callable[[WornNetwork, np.random.Generator], FaultCase | None]] = {
    "none": WornNetwork._sound,
    "cold_spell": WornNetwork._cold_spell,
    "glitches": WornNetwork._glitches,
    "logged_valve": lambda worn, rng: worn._switched_off("valve", rng, logged=True),
    "logged_stop": lambda worn, rng: worn._switched_off("compressor", rng, logged=True),
    "drift": lambda worn, rng: worn._bad_meter("drift", rng),
    "bias": lambda worn, rng: worn._bad_meter("bias", rng),
    "frozen": lambda worn, rng: worn._bad_meter("frozen", rng),
    "flow_meter": WornNetwork._bad_flow_meter,
    "valve": lambda worn, rng: worn._switched_off("valve", rng, logged=False),
    "trip": lambda worn, rng: worn._switched_off("compressor", rng, logged=False),
    "set_point": lambda worn, rng: worn._set_point_missed("compressor", rng),
    "regulator": lambda worn, rng: worn._set_point_missed("regulator", rng),
    "stale": lambda worn, rng: worn._no_news(rng, repeats=True),
    "blank": lambda worn, rng: worn._no_news(rng, repeats=False),
}
CASES = (*_MAKERS, "leak")


def _element(column: object) -> str:
    return str(column).rpartition(".")[0]


def _worn(network: Network, rng: np.random.Generator) -> Network:
    """Friction 10% to 40% above the file's, and 15% apart from pipe to pipe."""
    links = network.links
    wear = rng.uniform(1.1, 1.4) * rng.lognormal(0, 0.15, len(links))
    links["friction_factor"] *= wear
    # In a rough pipe, friction grows with about the fifth root of the roughness.
    by_roughness = (links["kind"] == "pipe") & links["friction_factor"].isna()
    roughness_mm = link_attributes(network)["roughness_mm"] * wear**5
    links["roughness_mm"] = np.where(by_roughness, roughness_mm, np.nan)
    return network.replace(links=links)


def _daily_plan(typical: pd.DataFrame, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Demand with daily profiles and shared weather, and set points that move now and then."""
    times = pd.date_range(typical.index[0], periods=rows, freq=_DAY / _ROWS_A_DAY, name="time")
    plan = pd.DataFrame(np.tile(typical.iloc[0], (rows, 1)), times, typical.columns)

    demands = plan.filter(like=".demand_").columns
    days = np.arange(rows)[:, None] / _ROWS_A_DAY
    phase = 2 * np.pi * (days + rng.normal(0, 0.05, len(demands)))
    swell = rng.uniform(0.05, 0.3, len(demands))
    peaks = rng.uniform(0.03, 0.15, len(demands))
    profile = 1 - swell * np.cos(phase - 0.8) - peaks * np.cos(2 * phase - 1)
    weather = 0.04 * wander(rng, (rows, 1), 2 * _ROWS_A_DAY, 6)
    own = 0.06 * wander(rng, (rows, len(demands)), _ROWS_A_DAY / 2)
    plan[demands] *= 0.85 * profile * np.exp(weather + own)

    supplies = plan.filter(like=".supply_").columns
    plan[supplies] *= 0.5 * np.exp(0.05 * wander(rng, (rows, len(supplies)), _ROWS_A_DAY))
    # Sources that drifted apart would push gas into each other.
    sources = plan.filter(like=".set_pressure_").columns
    plan[sources] *= 1 + 0.008 * wander(rng, (rows, 1), _ROWS_A_DAY / 2, 2)
    outlets = plan.filter(like=".set_outlet_pressure_").columns
    shift = np.arange(rows) // (_ROWS_A_DAY // 2)
    plan[outlets] *= 1 + rng.uniform(-0.015, 0.015, (shift[-1] + 1, len(outlets)))[shift]
    return plan


def _meter_gains(
    network: Network, plan: pd.DataFrame, metering: Metering, rng: np.random.Generator
) -> pd.DataFrame:
    """Per row and meter, its reading over the true value."""

    def gains(columns: list[str], noise: float, bias: float) -> pd.DataFrame:
        errors = rng.normal(0, noise, (len(plan), len(columns))) + rng.normal(0, bias, len(columns))
        return pd.DataFrame(1 + errors, plan.index, columns)

    # A terminal on a short pipe has its junction's pressure, and is not a place of its own.
    site = network.components(network.link["kind"] == "short_pipe")
    places = np.unique(site, return_index=True)[1]
    places = places[network.node["kind"][places] != "source"]
    metered = np.sort(rng.choice(places, max(round(metering.share * len(places)), 1), False))
    pressures = list(network.node["id"][metered] + ".pressure_bar")
    flows = list(plan.filter(like=".demand_"))
    flows += [f"{_element(name)}.injection_kg_s" for name in plan.filter(like=".set_pressure_")]
    meters = [
        gains(flows, metering.flow_noise, metering.flow_bias),
        gains(pressures, metering.pressure_noise, metering.pressure_bias),
    ]
    return pd.concat(meters, axis=1)

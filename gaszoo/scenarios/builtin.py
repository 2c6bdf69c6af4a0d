"""The networks that come with gaszoo. None describes a real system."""

import math
from typing import Any

import numpy as np
import pandas as pd

from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.scenarios.case import Case, steady_schedule
from gaszoo.scenarios.generator import Blueprint, generate

_DEMO_NODES = [
    # id, kind, x, y, elevation_m, demand_kg_s
    ("terminal", "source", 0, 0, 0, 0),
    ("harbour", "user", 40, -10, 10, 22),
    ("suction", "junction", 105, 5, 60, 0),
    ("discharge", "junction", 115, 5, 60, 0),
    ("fork", "junction", 160, 10, 120, 0),
    ("power_plant", "user", 185, 45, 150, 28),
    ("highlands", "user", 240, 55, 480, 9),
    ("storage", "source", 175, -50, 40, 0),
    ("steelworks", "user", 195, -20, 70, 24),
    ("crossing", "junction", 247, 12, 200, 0),
    ("city_gate", "junction", 250, 0, 200, 0),
    ("ring", "junction", 262, -4, 200, 0),
    ("city", "user", 285, -14, 180, 30),
]
_DEMO_LINKS = [
    # id, kind, from, to, length_km, diameter_mm
    ("coast", "pipe", "terminal", "harbour", 42, 800),
    ("trunk", "pipe", "harbour", "suction", 75, 700),
    ("station", "compressor", "suction", "discharge", None, None),
    ("inland", "pipe", "discharge", "fork", 48, 700),
    ("north", "pipe", "fork", "power_plant", 44, 550),
    ("uphill", "pipe", "power_plant", "highlands", 58, 400),
    ("downhill", "pipe", "highlands", "crossing", 45, 350),
    ("tie", "valve", "crossing", "city_gate", None, None),
    ("south", "pipe", "fork", "steelworks", 47, 550),
    ("cavern", "pipe", "storage", "steelworks", 36, 400),
    ("east", "pipe", "steelworks", "city_gate", 60, 500),
    ("reducer", "regulator", "city_gate", "ring", None, None),
    ("mains", "pipe", "ring", "city", 25, 500),
]


def demo_case() -> Case:
    """13 nodes: a terminal, a compressor station, a storage site, a loop and a city gate."""
    nodes = pd.DataFrame(_DEMO_NODES, columns=["id", "kind", "x", "y", "elevation_m", "demand"])
    links = pd.DataFrame(
        _DEMO_LINKS, columns=["id", "kind", "from", "to", "length_km", "diameter_mm"]
    )
    demand = nodes.pop("demand")
    users = nodes["kind"] == "user"
    nodes["min_pressure_bar"] = np.where(nodes["id"] == "city", 25, np.where(users, 58, np.nan))
    commands = dict(zip(nodes["id"][users] + ".demand_kg_s", demand[users], strict=True)) | {
        "terminal.set_pressure_bar": 70,
        "storage.supply_kg_s": 15,
        "station.running": 1,
        "station.set_outlet_pressure_bar": 72,
        "tie.open": 1,
        "reducer.set_outlet_pressure_bar": 35,
    }
    return Case(Network(nodes, links), steady_schedule(commands))


def paper_case(scale: float = 1.0) -> Case:
    """A network with the surrogate paper's counts: 4,171 elements at `scale` 1.

    The paper's 1,940 links cannot join its 2,231 nodes, so sources and users hang on short
    pipes that the counts leave out.
    """
    counts = {
        "pipes": 752,
        "loops": 240,
        "users": 507,
        "valves": 1079,
        "regulators": 30,
        "compressors": 79,
        "pressure_sources": 7,
        "flow_sources": 16,
    }
    scaled: dict[str, Any] = {name: max(round(count * scale), 1) for name, count in counts.items()}
    return generate(
        Blueprint(**scaled, hills_m=100, chain=0.75, smallest_mm=300), np.random.default_rng(4171)
    )


def random_case(seed: int) -> Case:
    """One network of the family that `surrogate-6h` is pretrained on."""
    rng = np.random.default_rng([seed, 6])

    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def some(most: float, chance: float = 0.7) -> int:
        return int(rng.integers(1, int(max(most, 1)) + 1)) if rng.random() < chance else 0

    pipes = round(spread(6, 110))
    regional = rng.random() < 0.25
    gas = Gas(
        temperature_c=round(rng.uniform(0, 30), 1),
        molar_mass_g_mol=round(rng.uniform(14, 20), 2),
        compressibility=0.9 if rng.random() < 0.3 else "gerg2008",
    )
    blueprint = Blueprint(
        pipes=pipes,
        loops=some(pipes / 4),
        users=round(pipes * rng.uniform(0.3, 0.9)),
        valves=some(pipes * 0.7, 0.85),
        regulators=some(pipes / 12, 0.5),
        compressors=some(1 + pipes / 12, 0.4 if regional else 0.85),
        resistors=some(pipes / 20, 0.3),
        pressure_sources=1 + some(pipes / 30, 0.35),
        flow_sources=some(pipes / 12, 0.5),
        pressure_bar=spread(10, 70) if regional else spread(40, 150),
        median_km=spread(0.3, 6) if regional else spread(6, 70),
        length_spread=rng.uniform(0.5, 1.8 if regional else 1.4),
        trunk_mm=rng.uniform(300, 900) if regional else rng.uniform(600, 1400),
        smallest_mm=rng.uniform(100, 250) if regional else rng.uniform(200, 500),
        pressure_budget=rng.uniform(0.06, 0.35),
        chain=rng.uniform(0.3, 0.9),
        hills_m=rng.uniform(20, 500) * (rng.random() < 0.5),
        stated_friction=rng.random() < 0.4,
        stated_limits=rng.random() < 0.3,
        gas=gas,
    )
    return generate(blueprint, rng)

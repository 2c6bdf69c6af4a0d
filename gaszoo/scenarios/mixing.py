"""Networks with several gases: the calorific paper's case, and a random family."""

import numpy as np
import pandas as pd

from gaszoo.formats.draft import START
from gaszoo.network.gas import Gas
from gaszoo.network.network import Network
from gaszoo.scenarios.arima import imitate, wander
from gaszoo.scenarios.builtin import random_case
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.physics import some_features, with_features, with_sent_gas
from gaszoo.scenarios.schedules import Variation, random_schedules

_PARTS = (
    "methane",
    "ethane",
    "propane",
    "isobutane",
    "n_butane",
    "isopentane",
    "n_pentane",
    "n_hexane",
    "nitrogen",
    "carbon_dioxide",
)
# The paper's Table 1, in mole percent. Its flows, in 10,000 nm3/h, are taken as capacities.
_GASES = {
    "supply1": (95.3140, 2.5600, 0.1991, 0.0311, 0.0374, 0.0130, 0.0100, 0.0429, 1.0190, 0.7730),
    "supply2": (92.3326, 5.9919, 0.8024, 0.1773, 0.2092, 0.0223, 0.0079, 0.0039, 0.2531, 0.1983),
    "lng": (90.8898, 6.7482, 1.0907, 0.2395, 0.2850, 0.0332, 0.0097, 0.0121, 0.4030, 0.2881),
    "storage": (94.7033, 2.8915, 0.2603, 0.0417, 0.0500, 0.0161, 0.0123, 0.0505, 1.1112, 0.8620),
}
_CAPACITIES = {"supply1": 296, "supply2": 120, "lng": 212, "storage": 70}
# Table 1 gives these beside the pressures that follow our stations, so their coolers keep them.
_CELSIUS = {"supply1": 23.0, "supply2": 25.0, "lng": 15.0, "storage": 15.0}
# The paper gives neither.
_WALL = {"ground_temperature_c": 12.0, "heat_transfer_w_m2_k": 2.0}
# How much each source's share of heavier hydrocarbons varies.
_RICHNESS_SPREAD = {"supply1": 0.15, "supply2": 0.06, "lng": 0.12, "storage": 0.08}
# Each line: its nodes, with users by number; each pipe's km; its bore in mm.
_LINES = (
    (("station1_outlet", 1, 2, 3, 4, 5), (22, 18, 25, 16, 20), 1016),
    ((5, 6, 16, 17, 18, 19, 12), (19, 18, 15, 20, 14, 16), 406.4),
    (("storage", 22, 18), (11, 13), 406.4),
    (("station2_outlet", 7, 8, 9, 10, 11, 12), (15, 21, 17, 14, 18, 15), 610),
    ((12, 13, 14, 15), (17, 13, 16), 610),
    (("supply2", 20, 21, 13), (12, 16, 14), 610),
    ((14, 23, 24, 25, 26), (15, 12, 14, 10), 406.4),
    ((15, 31, 26), (21, 14), 406.4),
    ((2, 27, 28), (13, 11), 406.4),
    ((10, 29, 30), (16, 12), 406.4),
)


def _node(name: object) -> str:
    return name if isinstance(name, str) else f"user{name}"


def _paper_network() -> Network:
    links = [
        {"kind": "pipe", "from": _node(a), "to": _node(b), "length_km": km, "diameter_mm": bore_mm}
        for nodes, lengths, bore_mm in _LINES
        for a, b, km in zip(nodes, nodes[1:], lengths, strict=False)
    ]
    links = [link | _WALL | {"id": f"pipe{number}"} for number, link in enumerate(links, 1)]
    for station, source in (("station1", "supply1"), ("station2", "lng")):
        ends = {"from": source, "to": f"{station}_outlet"}
        cooler = {"outlet_temperature_c": _CELSIUS[source]}
        links.append({"id": station, "kind": "compressor"} | ends | cooler)
    nodes = [
        {
            "id": s,
            "kind": "source",
            "max_supply_nm3_h": 1e4 * most,
            "gas_temperature_c": _CELSIUS[s],
        }
        for s, most in _CAPACITIES.items()
    ]
    nodes += [{"id": f"station{number}_outlet", "kind": "junction"} for number in (1, 2)]
    nodes += [{"id": _node(number), "kind": "user"} for number in range(1, 32)]
    gas = Gas(
        20, composition=dict(zip(_PARTS, np.mean([*_GASES.values()], axis=0) / 100, strict=True))
    )
    return Network(pd.DataFrame(nodes), pd.DataFrame(links), gas)


def stand_in_records() -> pd.DataFrame:
    """Four generated weeks in place of the paper's field data.

    `demand` has the mean and spread of its Table 2, in 10,000 nm3/h. `richness` has unit spread.
    """
    rng, hours = np.random.default_rng(2), np.arange(28 * 24)
    phase = 2 * np.pi * hours / 24
    demand = (
        -np.cos(phase - 0.5) - 0.6 * np.cos(2 * phase - 1.2) + 0.6 * wander(rng, hours.shape, 10, 1)
    )
    demand = np.exp(0.12 * demand)
    richness = wander(rng, hours.shape, 20, 2)
    index = pd.date_range(START, periods=len(hours), freq="1h", name="time")
    table = pd.DataFrame({"demand": demand, "richness": richness}, index)
    return (table - table.mean()) / table.std() * [1.4465, 1] + [4.76, 0]


def calorific_case(hours: int = 10_000, seed: int = 0) -> Case:
    """A network to the calorific paper's counts, and an hourly schedule of ARIMA draws."""
    records, sizes = stand_in_records(), np.random.default_rng(31).lognormal(0, 0.5, 31)
    flows = imitate(records["demand"], hours, 33, seed).clip(lower=0.3) * 1e4
    richness = imitate(records["richness"], hours, len(_GASES), seed + 1).clip(-4, 4)
    columns = {f"user{u + 1}.demand_nm3_h": flows[u] * sizes[u] / sizes.mean() for u in range(31)}
    for column, source in enumerate(("supply2", "storage"), 31):
        columns[f"{source}.supply_nm3_h"] = (
            flows[column] * 31 * _CAPACITIES[source] / sum(_CAPACITIES.values())
        )
    schedule = pd.DataFrame(columns).assign(
        **{"supply1.set_pressure_bar": 80.0, "station1.set_outlet_pressure_bar": 100.0},
        **{"lng.set_pressure_bar": 75.0, "station2.set_outlet_pressure_bar": 90.0},
    )
    fractions: dict[str, np.ndarray] = {}
    for k, (source, percent) in enumerate(_GASES.items()):
        mixture = np.tile(np.array(percent) / 100, (hours, 1))
        mixture[:, 1:8] *= 1 + _RICHNESS_SPREAD[source] * richness[[k]].to_numpy()
        mixture[:, 0] = 1 - mixture[:, 1:].sum(axis=1)
        fractions |= {
            f"{source}.set_{part}_fraction": x for part, x in zip(_PARTS, mixture.T, strict=True)
        }
    return Case(_paper_network(), schedule.join(pd.DataFrame(fractions, schedule.index)))


def random_mixing_case(seed: int, hours: int, physics: float = 0.0) -> Case:
    """A random network: demands wander round a daily profile, and gases drift or jump.

    `physics` is the chance of each of gas temperature, a hydrogen blend, maps and storage.
    """
    rng = np.random.default_rng([seed, 15])
    features = some_features(seed, physics)
    network, typical = with_features(random_case(seed), features, seed)
    switching = 0.1 * (rng.random() < 0.3)
    variation = Variation(
        "daily",
        hours - 1,
        60,
        24,
        rng.uniform(0.1, 0.4),
        rng.uniform(0, 0.02),
        switching,
        switching,
    )
    (schedule,) = random_schedules(network, typical, variation=variation, seed=seed)
    flows = schedule.filter(regex=r"\.(?:demand|supply)_")
    noise = wander(rng, flows.shape, rng.uniform(2, 30), rng.uniform(0.1, 2))
    schedule[flows.columns] = flows * np.exp(rng.uniform(0.02, 0.25) * noise)
    spread, ethane = np.exp(rng.uniform(np.log(5e-4), np.log(0.015))), {}
    for source in network.node["id"][network.node.of_kind("source")]:
        drift = wander(rng, (hours,), np.exp(rng.uniform(1, 5)), rng.uniform(0.1, 4))
        if rng.random() < 0.25:
            cargo = np.cumsum(rng.random(hours) < 1 / rng.uniform(20, 100))
            drift = 0.2 * drift + rng.normal(size=hours)[cargo]
        if rng.random() < 0.2:
            drift += np.sin(2 * np.pi * (np.arange(hours) / 24 + rng.random()))
        share = rng.uniform(0.03, 0.1) + spread * rng.uniform(0.3, 1.5) * drift
        ethane[f"{source}.set_ethane_fraction"] = np.maximum(share, 0)
    return Case(network, with_sent_gas(network, schedule.assign(**ethane), features, seed))

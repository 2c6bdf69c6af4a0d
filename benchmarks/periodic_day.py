"""GasLib-40's least-energy periodic day (Sakshi21299/gas_networks), under its own assumptions.

Those are an ideal head with an exponent of 1.4, and ratios from 1.05 to 2. `optimize` has no
periodic condition, so it solves three equal days, of which the middle one repeats.
"""

import time

import numpy as np
import pandas as pd

import gaszoo
from gaszoo.models.surrogate.request import Request
from gaszoo.operations.dispatch.costs import Costs, Use
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.problem import Brief, Problem
from gaszoo.operations.dispatch.rules import Rules, moved_actuators
from gaszoo.operations.dispatch.search import Search
from gaszoo.operations.dispatch.solve import settle
from gaszoo.operations.dispatch.tables import least_margin_bar, linepack_t
from gaszoo.operations.dispatch.tariff import tariff_of

PUBLISHED_MWH = 877.2
LEAST_RATIO = 1.05
DAYS = 3
LOW_BAR = 10.0
SOUND_SQUARED = 0.86 * 8.314462618 * 273.15 / 0.0185674


class TheirCosts(Costs):
    def use_mw(self, inlet_bar, ratio, kg_s, around):
        shaft_mw = kg_s * 2.34 * 273.15 * (ratio ** (0.4 / 1.4) - 1) / 0.8 / 1e3
        return Use(shaft_mw, 0 * shaft_mw)


class TheirProblem(Problem):
    def bounds(self, choice):
        low, high = super().bounds(choice)
        return low.clip(min=LEAST_RATIO), high.clip(min=LEAST_RATIO)


def read_network(folder):
    sheets = pd.read_excel(folder / "networkData.xlsx", sheet_name=None, index_col=0)
    ids = sheets["Nodes"].index
    kinds = {"sink": "user", "source": "source", "innode": "junction"}
    nodes = pd.DataFrame({"id": ids, "kind": [kinds[name.split("_")[0]] for name in ids]})
    nodes["min_pressure_bar"] = sheets["Nodes"]["pMin"].to_numpy() / 1e5
    nodes["max_pressure_bar"] = sheets["Nodes"]["pMax"].to_numpy() / 1e5
    pipes = sheets["Pipes"]
    stations = sheets["Stations"]
    links = sheets["Arcs"].set_axis(["from", "to"], axis=1)
    links = links.assign(
        kind=np.where(links.index.isin(pipes.index), "pipe", "compressor"),
        length_km=pipes["length"] / 1e3,
        diameter_mm=pipes["diameter"] * 1e3,
        friction_factor=(2 * np.log10(3.7 * pipes["diameter"] / pipes["roughness"])) ** -2,
        min_inlet_pressure_bar=stations["pInMin"] / 1e5,
        max_outlet_pressure_bar=stations["pOutMax"] / 1e5,
        max_ratio=pd.Series(2.0, stations.index),
    )
    gas = gaszoo.Gas(temperature_c=0, molar_mass_g_mol=18.5674, compressibility=0.86)
    return gaszoo.Network(nodes, links.reset_index(names="id"), gas)


def on_their_grid(network, folder):
    """Their few cells lose too little where the pressure runs out. These pipes lose as much."""
    sheets = pd.read_excel(folder / "optimal_css_24hrs.xlsx", sheet_name=None, index_col=0)
    bar = sheets["node pressure"][:24].rename(columns=lambda name: name.split("'")[1])
    links = network.links
    for at, pipe in links[links["to"].isin(bar.columns[bar.mean() < LOW_BAR])].iterrows():
        kg_s = sheets["interm_w"][:24].filter(like=f"'{pipe['id']}'").mean(axis=1)
        area_m2 = np.pi / 4 * (pipe["diameter_mm"] / 1e3) ** 2
        per_darcy = pipe["length_km"] * 1e6 / pipe["diameter_mm"] * SOUND_SQUARED / area_m2**2
        lost_pa2 = 1e10 * (bar[pipe["from"]] ** 2 - bar[pipe["to"]] ** 2)
        links.loc[at, "friction_factor"] = lost_pa2.mean() / (per_darcy * kg_s**2).mean()
    return network.replace(links=links)


def periodic_days(model, folder):
    exact = read_network(folder)
    networks = {"As stated": exact, "With their grid's losses": on_their_grid(exact, folder)}
    return [{"Pipes": name} | periodic_day(model, network) for name, network in networks.items()]


def periodic_day(model, network):
    """It starts from constant ratios that are above what is needed."""
    hours = np.arange(-3, 24 * DAYS + 1)
    nodes = network.nodes
    demand_kg_s = 16.354167 * (1 + 0.05 * np.sin(2 * np.pi * hours / 24))
    commands = dict.fromkeys(nodes["id"][nodes["kind"] == "user"] + ".demand_kg_s", demand_kg_s)
    commands |= {f"source_{number}.set_pressure_bar": 41.01325 for number in (1, 2)}
    commands |= {"source_3.supply_kg_s": 158.090278}
    ratios = {1: 1.1, 2: 1.05, 3: 1.05, 4: 1.05, 5: 1.7, 6: 1.7}
    commands |= {f"compressorStation_{number}.set_ratio": x for number, x in ratios.items()}
    schedule = pd.DataFrame(commands, pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h"))
    history = gaszoo.simulate(network, schedule[:4])

    began = time.process_time()
    request = Request(network, history, schedule[4:], model.physics(), model.calibration)
    checker = Checker(request, schedule[4:], 3600)
    is_moved = moved_actuators(network, ["compressors"], [])
    unstated = np.full(len(is_moved), np.nan)
    rules = Rules(is_moved, unstated, unstated, unstated, linepack_t=None)
    brief = Brief(rules, tariff_of(network, "energy", None, checker.times))
    problem = TheirProblem(checker, brief)
    problem.costs = TheirCosts(checker, brief.tariff)
    verdict = settle(Search.start(problem, problem.planned)).verdict
    seconds = time.process_time() - began

    first, last = checker.timeline.knot_samples[[24, 48]]
    packed_t = linepack_t(network, verdict.course)
    return {
        "Published, MWh": f"{PUBLISHED_MWH}",
        "Ours, MWh": f"{problem.costs.use_mwh(verdict.course).shaft[first:last].sum():.1f}",
        "Line pack gained in that day, %": f"{100 * (packed_t[last] / packed_t[first] - 1):.3f}",
        "Least margin, bar": f"{least_margin_bar(network, verdict.course).min():.3f}",
        "s, for three days": seconds,
    }

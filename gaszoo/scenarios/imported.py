"""The commands in another program's file, so that they do here what they do there."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from gaszoo.engine.simulate import simulate
from gaszoo.errors import SolveError, name_some
from gaszoo.files import PathLike
from gaszoo.formats.draft import Imported
from gaszoo.formats.read import read_file
from gaszoo.network.network import Network

_SAME_SHARE = 1e-4
_TRAPPED_BAR = 300.0


def read_case(path: PathLike) -> Imported:
    """A network, and the commands that its file holds as a schedule, if any.

    Give a morgen scenario's .ini file to get that scenario.
    """
    network, schedule = read_file(path)
    has_controls = len(network.link.of_kind("compressor", "regulator"))
    if schedule is not None and has_controls and Path(path).suffix.lower() == ".json":
        try:
            schedule = _as_in_pandapipes(network, schedule)
        except SolveError as error:
            warnings.warn(f"{path}: its commands have no steady state: {error}", stacklevel=2)
    return Imported(network, schedule)


def _steady(network: Network, schedule: pd.DataFrame) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):
        return simulate(network, schedule).iloc[0]


def _as_in_pandapipes(network: Network, schedule: pd.DataFrame) -> pd.DataFrame:
    """Its compressors stand open to gas that flows backwards. Ours do so only when stopped."""
    # Gas that is trapped behind a running compressor needs a pressure to give way at.
    network = network.replace(network.nodes.assign(max_pressure_bar=_TRAPPED_BAR))
    link = network.link
    running = list(link.of_kind("compressor"))
    state = _steady(network, schedule)

    def back_pressure(unit: int) -> float:
        inlet_bar = state[f"{link['from'][unit]}.pressure_bar"]
        outlet_bar = state[f"{link['to'][unit]}.pressure_bar"]
        return outlet_bar / inlet_bar / state[f"{link['id'][unit]}.set_ratio"] - 1

    # One at a time, since a bypass can relieve the other compressors.
    while running and back_pressure(unit := max(running, key=back_pressure)) > _SAME_SHARE:
        running.remove(unit)
        schedule = schedule.assign(**{f"{link['id'][unit]}.running": 0.0})
        state = _steady(network, schedule)
    _warn_of_missed_set_points(network, state)
    return schedule


def _warn_of_missed_set_points(network: Network, state: pd.Series) -> None:
    """Its controls hold their set point even by raising the pressure, or by reverse flow."""
    missed = []
    for regulator in network.link.of_kind("regulator"):
        name = network.link["id"][regulator]
        if f"{name}.set_flow_kg_s" in state:
            wanted = state[f"{name}.set_flow_kg_s"]
            reached = state[f"{name}.flow_kg_s"]
        else:
            wanted = state[f"{name}.set_outlet_pressure_bar"]
            reached = state[f"{network.link['to'][regulator]}.pressure_bar"]
        if not np.isclose(reached, wanted, rtol=_SAME_SHARE):
            missed.append(name)
    if missed:
        warnings.warn(
            f"{name_some(missed)} cannot reach the set point, as a regulator neither raises the "
            "pressure nor passes gas backwards. pandapipes lets it, so its results will differ",
            stacklevel=4,
        )

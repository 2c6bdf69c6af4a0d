"""`gaszoo check`: what a network or a table holds, and what in it looks wrong."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.files import PathLike
from gaszoo.intake.columns import bind, column_names, to_slots
from gaszoo.intake.quality import calorific_values, quality_columns, source_fractions
from gaszoo.intake.readings import wild_spikes
from gaszoo.intake.record import read_record
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order

_STUCK_ROWS = 24


class Checked(NamedTuple):
    summary: str
    findings: list[str]

    def __str__(self) -> str:
        return "\n".join(
            [
                self.summary,
                *(f"- {finding}" for finding in self.findings or ["Nothing looks wrong."]),
            ]
        )


def check(
    subject: Network | pd.DataFrame, network: Network | None = None, plot: PathLike | None = None
) -> Checked:
    """A table is also held against `network`, if given. `plot` is a picture to draw."""
    checked = (
        _network(subject)
        if isinstance(subject, Network)
        else _table(in_time_order(subject), network)
    )
    if plot is not None:
        from gaszoo.results import network_map, plots

        if isinstance(subject, Network):
            figure = network_map.map_figure(
                subject, np.nan_to_num(subject.node["elevation_m"]), "elevation, m"
            )
        else:
            figure = plots.table_figure(subject)
        plots.save_figure(figure, plot)
    return checked


def _listed(found: dict[str, np.ndarray | pd.Index]) -> list[str]:
    return [f"{what}: {name_some(names)}" for what, names in found.items() if len(names)]


def _network(network: Network) -> Checked:
    node, link = network.node, network.link
    part, is_pipe = network.components(np.arange(len(link))), link["kind"] == "pipe"
    rise_m = np.abs(node["elevation_m"][network.link_to] - node["elevation_m"][network.link_from])
    no_friction = np.isnan(link["roughness_mm"]) & np.isnan(link["friction_factor"])
    controls = link.of_kind("compressor", "regulator")
    site = network.components(link["kind"] == "short_pipe")
    found = {
        "Cut off from every source": node["id"][~np.isin(part, part[node.of_kind("source")])],
        "Longer than 1,000 km, as if given in metres": link["id"][link["length_km"] > 1000],
        "Narrower than 20 mm or wider than 2 m": link["id"][
            is_pipe & ((link["diameter_mm"] < 20) | (link["diameter_mm"] > 2000))
        ],
        "Rougher than 3 mm": link["id"][link["roughness_mm"] > 3],
        "A friction factor outside 0.004 to 0.1, so perhaps not Darcy's": link["id"][
            np.abs(np.log(link["friction_factor"] / 0.02 + 1e-9)) > np.log(5)
        ],
        "No roughness or friction factor, so 0.02 mm is used": link["id"][is_pipe & no_friction],
        "Rises by more than its length": link["id"][
            rise_m > np.where(is_pipe, 1e3 * link["length_km"], 50)
        ],
        "Bypassed for good by a short pipe": link["id"][controls][
            site[network.link_from[controls]] == site[network.link_to[controls]]
        ],
        "A minimum pressure above 300 bar": node["id"][node["min_pressure_bar"] > 300],
    }
    loops, gas = len(link) - len(node) + part.max() + 1, network.gas
    summary = (
        f"{network}\n{np.nansum(link['length_km'][is_pipe]):,.1f} km of pipe, {loops} "
        f"loops; gas of "
        f"{1e3 * gas.molar_mass_kg_mol:.2f} g/mol at {gas.temperature_c:g} °C"
    )
    return Checked(summary, _listed(found))


def _table(table: pd.DataFrame, network: Network | None) -> Checked:
    numbers, steps = table.select_dtypes("number").astype(float), pd.Series(table.index).diff()
    step, names = steps.median(), numbers.columns
    values, is_measured = (
        numbers.to_numpy(),
        names.astype(str).str.contains(r"\.(?:pressure|calorific|inflow|outflow)|temperature"),
    )
    repeats = (numbers.loc[:, is_measured].diff() == 0).rolling(_STUCK_ROWS).min().max() == 1
    found = {
        "Gaps end at": table.index[steps > 3 * step],
        "Text, which is not used": table.columns.difference(names, sort=False),
        "Empty": names[numbers.isna().all()],
        "More than a tenth blank": names[numbers.isna().mean().between(0.1, 1, "neither")],
        f"The same for {_STUCK_ROWS} rows, so perhaps stuck": repeats.index[repeats],
        "Lone spikes": names[wild_spikes(values, np.full(len(names), 0.5)).any(axis=0)],
        "Negative": names[
            (numbers < 0).any() & names.astype(str).str.contains(r"demand|pressure_bar$")
        ],
    }
    findings = _listed(found)
    if network is not None:
        try:
            columns, used = column_names(table), set[int]()
            quality = quality_columns(network, columns)
            used.update(
                bind(network, columns).position.tolist(),
                (at for at, _ in quality.calorific.values()),
            )
            used.update(at for parts in quality.fractions.values() for at in parts.values())
            findings += _listed({"Not of this network": table.columns.delete(list(used))})
            calorific_values(network, table)
            source_fractions(network, table)
            read_record(network, to_slots(network, table), pd.DatetimeIndex(table.index))
        except InputError as error:
            findings.append(str(error))
    summary = (
        f"{len(table):,} rows and {table.shape[1]:,} columns from {table.index[0]} to "
        f"{table.index[-1]}, mostly {step} apart"
    )
    return Checked(summary, findings)

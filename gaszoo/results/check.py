"""`gaszoo check`: what a network or a table holds, and what in it looks wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.files import PathLike
from gaszoo.intake.account import Account, Meaning
from gaszoo.intake.header import column_names
from gaszoo.intake.kinds import screen_by_name
from gaszoo.intake.lookalikes import NOTE
from gaszoo.intake.meanings import meanings
from gaszoo.intake.quality import calorific_values, source_fractions
from gaszoo.intake.readings import held_slots, read_logged
from gaszoo.intake.record import read_record
from gaszoo.intake.screening import Cause
from gaszoo.network.network import Network
from gaszoo.tables.times import in_time_order

_STUCK_ROWS = 24
_MOST_REFUSALS = 10
_MEASURED = r"\.(?:pressure|calorific|inflow|outflow)|temperature"
_LABELS = {Cause.SPIKE: "Lone spikes"}


@dataclass
class Checked:
    """`inputs` has a row per column of a table, as `Forecast.inputs` does."""

    summary: str
    findings: list[str]
    inputs: pd.DataFrame = field(default_factory=lambda: Account().table(), compare=False)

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


def _listed(found: Mapping[str, np.ndarray | pd.Index]) -> list[str]:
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
    numbers = table.select_dtypes("number").astype(float)
    names = numbers.columns
    steps = pd.Series(table.index).diff()
    step = steps.median()
    is_measured = names.astype(str).str.contains(_MEASURED)
    repeats = (numbers.loc[:, is_measured].diff() == 0).rolling(_STUCK_ROWS).min().max() == 1
    found = {
        "Gaps end at": table.index[steps > 3 * step],
        "Text, which is not used": table.columns.difference(names, sort=False),
        "Empty": names[numbers.isna().all()],
        "More than a tenth blank": names[numbers.isna().mean().between(0.1, 1, "neither")],
        f"The same for {_STUCK_ROWS} rows, so perhaps stuck": repeats.index[repeats],
        "Negative": names[
            (numbers < 0).any() & names.astype(str).str.contains(r"demand|pressure_bar$")
        ],
    }
    account = Account()
    findings = _listed(found) + _screened(numbers, account)
    account.read("table", table.columns, [Meaning("", "no network was given")] * table.shape[1])
    if network is not None:
        findings += _against_network(table, network, account)
    summary = (
        f"{len(table):,} rows and {table.shape[1]:,} columns from {table.index[0]} to "
        f"{table.index[-1]}, mostly {step} apart"
    )
    return Checked(summary, findings, account.table())


def _screened(numbers: pd.DataFrame, account: Account) -> list[str]:
    """Each column by itself, as the kind of reading that its name suggests."""
    causes, refusals = screen_by_name(numbers)
    account.screened("table", numbers.columns.tolist(), numbers.index, causes)
    found = {
        _LABELS.get(cause, f"Has {cause.words}"): numbers.columns[(causes == cause).any(axis=0)]
        for cause in Cause
        if cause != Cause.SOUND
    }
    return _listed(found) + refusals[:_MOST_REFUSALS]


def _against_network(table: pd.DataFrame, network: Network, account: Account) -> list[str]:
    """Where a verb would stop at the first wrong name, this lists them all."""
    refused = {}
    try:
        meanings(network, column_names(table), False, "all")
    except InputError:
        for name in table.columns:
            try:
                meanings(network, (name,), False, "all")
            except InputError as error:
                refused[name] = str(error)
    findings = [*refused.values()][:_MOST_REFUSALS]
    findings += _listed({"Also refused": pd.Index([*refused][_MOST_REFUSALS:])})
    rest = table.drop(columns=[*refused])
    try:
        read = dict(zip(rest, meanings(network, column_names(rest), False, "all"), strict=True))
        read |= {name: Meaning("", why) for name, why in refused.items()}
        account.read("table", table.columns, [read[name] for name in table.columns])
        foreign = [name for name, meaning in read.items() if meaning.why == NOTE]
        findings += _listed({"Not of this network": pd.Index(foreign)})
        calorific_values(network, rest)
        source_fractions(network, rest, is_record=True)
        logged = read_logged(network, rest)
        read_record(network, held_slots(network, logged), logged.times)
    except InputError as error:
        findings.append(str(error))
    return findings

"""A validated, immutable gas network."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gaszoo.errors import InputError, located, name_some
from gaszoo.network import schema
from gaszoo.network.conform import conform
from gaszoo.network.gas import Gas
from gaszoo.network.limits import place_limits
from gaszoo.network.stations import Stations
from gaszoo.network.storage import sites_as_sources, with_our_storage_names
from gaszoo.tables.units import air_pressure_bar

MAX_ELEMENTS = 1_000_000


class Elements:
    """The nodes or the links, as read-only arrays by column name."""

    def __init__(self, columns: dict[str, np.ndarray]) -> None:
        self._columns = {name: np.array(column) for name, column in columns.items()}
        for array in self._columns.values():
            array.flags.writeable = False

    def __getitem__(self, column: str) -> np.ndarray:
        return self._columns[column]

    def __len__(self) -> int:
        return len(self["id"])

    def of_kind(self, *kinds: str) -> np.ndarray:
        """Row numbers, grouped by kind in the order given."""
        return np.concatenate([np.flatnonzero(self["kind"] == kind) for kind in kinds])

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns, copy=True)


class Network:
    """Nodes, links and their gas. The tables have the columns of `nodes.csv` and `links.csv`.

    `nodes` and `links` return copies; `replace` makes a changed network. `stations` has the
    tables of its compressors' units, by name: `units`, `maps`, `drives` and `configurations`.
    """

    node: Elements
    link: Elements
    gas: Gas
    stations: Stations
    link_from: np.ndarray
    link_to: np.ndarray

    def __init__(
        self,
        nodes: pd.DataFrame,
        links: pd.DataFrame,
        gas: Gas | None = None,
        stations: Stations | Mapping[str, pd.DataFrame] | None = None,
        *,
        names: tuple[str, str] = ("nodes", "links"),
    ) -> None:
        """`names` are what error messages call the two tables."""
        if len(nodes) + len(links) > MAX_ELEMENTS:
            raise InputError(f"the network has more than the limit of {MAX_ELEMENTS:,} elements")
        gas = gas or Gas()
        with located(names[0]):
            given_nodes = conform(with_our_storage_names(nodes), schema.NODES, gas)
            sites_as_sources(given_nodes.columns)
            node = Elements(given_nodes.columns)
            _check_nodes(node)
        with located(names[1]):
            given_links = conform(links, schema.LINKS, gas)
            link = Elements(given_links.columns)
            link_from, link_to = (_node_numbers(node, link, end) for end in ("from", "to"))
            _check_links(link)
        if not isinstance(stations, Stations):
            stations = Stations(stations or {})
        if stations.by_id:
            stations.check(set(link["id"][link.of_kind("compressor")]), set(node["id"]))
            with located(names[1]):
                is_twice = np.isin(link["id"], list(stations.by_id)) & (
                    link["heat_rate_kj_kwh"] > 0
                )
                _require(
                    link, is_twice, "it has a map, so give the heat rate in its table of units"
                )
        self.__dict__.update(stations=stations)
        self.__dict__.update(node=node, link=link, gas=gas, link_from=link_from, link_to=link_to)
        with located(names[1]):
            place_limits(given_nodes, given_links, np.stack([link_from, link_to]), self.air_bar)
        self.__dict__.update(node=Elements(given_nodes.columns), link=Elements(given_links.columns))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Network is immutable; use replace() to make a changed one")

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.nodes, self.links, self.gas, self.stations)

    @property
    def nodes(self) -> pd.DataFrame:
        table = self.node.table()
        table.loc[table["working_gas_kg"] > 0, "kind"] = "storage"
        return table

    @property
    def links(self) -> pd.DataFrame:
        return self.link.table()

    def replace(
        self,
        nodes: pd.DataFrame | None = None,
        links: pd.DataFrame | None = None,
        gas: Gas | None = None,
        stations: Mapping[str, pd.DataFrame] | None = None,
    ) -> "Network":
        """A network with these tables or this gas, and otherwise the same.

        A compressor that is gone from `links` takes its units with it.
        """
        kept = self.stations
        if links is not None and {"id", "kind"} <= set(links):
            kept = kept.among(set(links.loc[links["kind"] == "compressor", "id"]))
        return Network(
            self.nodes if nodes is None else nodes,
            self.links if links is None else links,
            gas or self.gas,
            kept if stations is None else stations,
        )

    def components(self, joining: np.ndarray) -> np.ndarray:
        """A label per node, shared by nodes that the links `joining` (mask or rows) connect."""
        ends = self.link_from[joining], self.link_to[joining]
        graph = coo_array((np.ones(len(ends[0])), ends), shape=(len(self.node),) * 2)
        return connected_components(graph, directed=False)[1]

    @cached_property
    def site_elevation_m(self) -> np.ndarray:
        """Per node, the mean stated height of the nodes that it is joined to without a pipe."""
        given_m = self.node["elevation_m"]
        site = self.components(self.link["kind"] != "pipe")
        known = np.bincount(site, ~np.isnan(given_m))
        return (np.bincount(site, np.nan_to_num(given_m)) / np.maximum(known, 1))[site]

    @cached_property
    def air_bar(self) -> np.ndarray:
        """Per node, the air's pressure at its height, which gauge pressures are above."""
        given_m = self.node["elevation_m"]
        return air_pressure_bar(np.where(np.isnan(given_m), self.site_elevation_m, given_m))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for networks that behave alike and name their elements alike."""
        digest = hashlib.sha256(repr(self.gas.settings()).encode())
        digest.update(self.stations.fingerprint)
        for elements, columns in ((self.node, schema.NODES), (self.link, schema.LINKS)):
            for label in columns.labels:
                digest.update("\0".join(elements[label]).encode())
            for attribute in columns.attributes:
                digest.update(np.nan_to_num(elements[attribute.column], nan=-1e300).tobytes())
        return digest.hexdigest()

    @cached_property
    def topology(self) -> bytes:
        """Equal for networks with the same elements, in the same order and places."""
        labels = (
            *self.node["id"],
            *self.node["kind"],
            *(self.link[name][i] for i in range(len(self.link)) for name in schema.LINKS.labels),
        )
        return hashlib.sha256("\0".join(labels).encode()).digest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.fingerprint == other.fingerprint

    def __repr__(self) -> str:
        counts = pd.Series([*self.nodes["kind"], *self.link["kind"]]).value_counts(sort=False)
        return f"Network({', '.join(f'{kind}: {count}' for kind, count in counts.items())})"


def require_network(network: object) -> Network:
    if not isinstance(network, Network):
        raise InputError("a network is needed: pass network=read_network(path), or --network PATH")
    return network


def _node_numbers(node: Elements, link: Elements, end: str) -> np.ndarray:
    numbers = pd.Index(node["id"], dtype=object).get_indexer(pd.Index(link[end], dtype=object))
    if (numbers < 0).any():
        at = np.argmax(numbers < 0)
        raise InputError(f"{link['id'][at]} runs {end} '{link[end][at]}', which is not a node")
    numbers = numbers.astype(np.int32)  # as SciPy's graph routines need
    numbers.flags.writeable = False
    return numbers


def _require(elements: Elements, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{name_some(elements['id'][wrong])}: {cause}")


def _check_nodes(node: Elements) -> None:
    if not len(node.of_kind("source")):
        raise InputError("no node is a source")
    crossed = node["min_pressure_bar"] > node["max_pressure_bar"]
    _require(node, crossed, "min_pressure_bar is above max_pressure_bar")


def _check_links(link: Elements) -> None:
    if not len(link):
        raise InputError("there are no links")
    pipe = link["kind"] == "pipe"
    resistor = link["kind"] == "resistor"
    drag = ~np.isnan(link["drag_factor"])
    loss = ~np.isnan(link["pressure_loss_bar"])
    bore = link["diameter_mm"] >= 5
    _require(link, link["from"] == link["to"], "from and to are the same node")
    _require(link, pipe & ~(link["length_km"] > 0), "a pipe needs a length_km above 0")
    _require(link, pipe & ~bore, "a pipe needs a diameter_mm of 5 or more")
    _require(link, pipe & (link["friction_factor"] == 0), "friction_factor must be above 0")
    _require(
        link, pipe & (link["roughness_mm"] > 0.2 * link["diameter_mm"]), "too rough for its bore"
    )
    _require(link, resistor & (drag == loss), "give drag_factor or pressure_loss_bar, not both")
    _require(link, resistor & drag & ~bore, "a drag_factor needs a diameter_mm of 5 or more")
    for side in ("inlet", "outlet"):
        lacks_bore = (link[f"{side}_drag_factor"] > 0) & ~(link[f"{side}_drag_bore_mm"] >= 5)
        _require(
            link, lacks_bore, f"an {side}_drag_factor needs an {side}_drag_bore_mm of 5 or more"
        )
    _require(link, link["bypass"] % 1 > 0, "bypass must be 0 or 1")

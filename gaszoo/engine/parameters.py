"""From a network's attributes to the numbers that the laws read.

Only arithmetic is used, so torch tensors pass through as well as arrays, with their gradients.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gaszoo.elements import catalogue
from gaszoo.elements.kind import Given, Kind
from gaszoo.elements.pipe import PIPE, cell_coefficients
from gaszoo.network import schema
from gaszoo.network.network import Network


def node_attributes(network: Network) -> dict[str, np.ndarray]:
    """By column, a value for every node, with defaults in the blanks."""
    filled = _with_defaults(network.node, schema.NODES)
    # Nodes joined without a pipe share one height, or gravity would drive gas round loops.
    return filled | {"elevation_m": network.site_elevation_m.copy()}


def link_attributes(network: Network) -> dict[str, np.ndarray]:
    """By column, a value for every link, with defaults in the blanks."""
    return _with_defaults(network.link, schema.LINKS)


def _with_defaults(elements: Any, table: schema.Schema) -> dict[str, np.ndarray]:
    return {
        attribute.column: np.nan_to_num(
            elements[attribute.column], nan=attribute.default, posinf=attribute.default
        )
        for attribute in table.attributes
    }


def pipe_coefficients(
    network: Network, nodes: Given, links: Given, cells: Any, log10: Callable[[Any], Any]
) -> tuple[Any, ...]:
    """The coefficients of each pipe's cells, given how many `cells` each has."""
    pipes = network.link.of_kind(PIPE.name)
    given = {column: values[pipes] for column, values in links.items()}
    height_m = nodes["elevation_m"]
    given["rise_m"] = height_m[network.link_to[pipes]] - height_m[network.link_from[pipes]]
    given["cells"] = cells
    is_fully_rough = network.gas.friction == "nikuradse"
    return cell_coefficients(given, network.gas.viscosity_pa_s, is_fully_rough, log10)


def equipment_limits(
    network: Network, kind: Kind, nodes: Given, links: Given, air_bar: Any
) -> tuple[Any, ...]:
    """The limits of all equipment of one kind. `air_bar` is per node."""
    assert kind.limits is not None
    if kind in catalogue.TERMINALS:
        rows = inlets = network.node.of_kind(kind.name)
        table = nodes
    else:
        rows = network.link.of_kind(kind.name)
        inlets = network.link_from[rows]
        table = links
    given = {column: values[rows] for column, values in table.items()}
    return kind.limits(given | {"air_bar": air_bar[inlets]})

"""The temperatures in GasLib's files."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from gaszoo.errors import InputError, located
from gaszoo.files import PathLike
from gaszoo.formats.gaslib_xml import CELSIUS, Family, parse, value
from gaszoo.network.network import Network, require_network
from gaszoo.tables.units import Unit

_W_M2_K: Family = dict.fromkeys((None, "w_per_m_square_per_k"), Unit(1))
# By element: the flag that says that it has a cooler or preheater, and what that is set to.
_OUTLETS = {
    "compressorStation": ("gasCoolerExisting", "cooledOutputTemperature"),
    "controlValve": ("gasPreheaterExisting", "increasedOutputTemperature"),
}


def heat_of_node(element: Element) -> dict[str, float]:
    """Its columns that act where temperature is solved."""
    is_source = element.tag == "source"
    return {"gas_temperature_c": value(element, "gasTemperature", CELSIUS)} if is_source else {}


def heat_of_link(element: Element) -> dict[str, float]:
    """Its columns that act where temperature is solved."""
    if element.tag == "pipe":
        return {"heat_transfer_w_m2_k": value(element, "heatTransferCoefficient", _W_M2_K)}
    flag, setting = _OUTLETS.get(element.tag, ("", ""))
    if element.get(flag) in ("1", "true"):
        return {"outlet_temperature_c": value(element, setting, CELSIUS)}
    return {}


def with_gaslib_temperatures(network: Network, path: PathLike) -> Network:
    """The network with a GasLib scenario's temperatures, so that the gas's is solved.

    The soil's is the scenario's, unless a pipe has its own. A pipe with neither lies at the gas's
    `temperature_c`. An entry's `gasTemperature` takes the place of that in the .net file.

    Args:
        network: As `read_network` gives it.
        path: A .scn file.
    """
    network = require_network(network)
    nodes = network.nodes.set_index("id")
    links = network.links.set_index("id")
    with located(path):
        scenario = parse(Path(path)).find("scenario")
        if scenario is None or scenario.find(".//soilTemperature") is None:
            raise InputError("it has no soilTemperature; give the pipes a ground_temperature_c")
        soil_c = value(scenario, "soilTemperature", CELSIUS)
        links.loc[links["kind"] == "pipe", "ground_temperature_c"] = soil_c
        for tag, theirs, table, ours in (
            ("pipe", "soilTemperature", links, "ground_temperature_c"),
            ("node", "gasTemperature", nodes, "gas_temperature_c"),
        ):
            for element in scenario.findall(tag):
                celsius = value(element, theirs, CELSIUS)
                if math.isnan(celsius):
                    continue
                if element.get("id") not in table.index:
                    raise InputError(f"the network has no {tag} '{element.get('id')}'")
                table.loc[element.get("id"), ours] = celsius
        return network.replace(nodes.reset_index(), links.reset_index())

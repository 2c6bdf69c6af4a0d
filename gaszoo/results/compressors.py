"""What compressor stations did over a table of states, and where that lies on their maps."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gaszoo.elements import machine
from gaszoo.elements.station import AIR_K, share_of, task_of
from gaszoo.engine.density import DensityCurve, gas_at
from gaszoo.engine.duty import compressor_settings, duties_in
from gaszoo.errors import InputError, located, name_some, source_of, suggest
from gaszoo.files import PathLike
from gaszoo.intake.air import air_c
from gaszoo.intake.columns import to_slots
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.results.inlet_gas import inlet_density_factors
from gaszoo.tables.times import in_time_order
from gaszoo.tables.units import ZERO_CELSIUS_K

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNIT_COLUMNS = (
    *("time", "station", "unit", "flow_m3_s", "head_kj_kg", "speed_rpm", "efficiency"),
    *("shaft_power_mw", "available_power_mw", "fuel_mw", "recycle_kg_s", "surge_margin"),
    *("wanted_flow_m3_s", "wanted_head_kj_kg"),
)


def compressors(network: Network, states: pd.DataFrame) -> "Compressors":
    """Each compressor's speed, power, fuel and margins over a table of states.

    Args:
        network: The network that the states are of.
        states: Simulated, forecast or measured. A compressor needs its flow and the pressures at
            both of its ends. The air's `temperature_c` is read too, and the temperature and
            composition of the gas at its inlet.
    """
    network = require_network(network)
    with located(source_of(states, "states")):
        states = in_time_order(states)
        rows = to_slots(network, states)[:, : layout_of(network).states]
        factors = inlet_density_factors(network, states, rows[:, layout_of(network).pressure])
        air = air_c(network, states.index, record=states)
        found = Compressors(network, rows, states.index, air, factors)
        if found.table["shaft_power_mw"].isna().all():
            raise InputError(
                "it gives no compressor's flow together with the pressures at both of its ends"
            )
    return found


class Compressors:
    """The duty of a network's compressors over time.

    Args:
        network: Whose they are.
        rows: States [times, S] in our units.
        times: Of the rows.
        air_c: [times, compressors], NaN for a compressor's own `air_temperature_c`.
        density_factor: Of the gas at each inlet, over that of the network's own.
    """

    def __init__(
        self,
        network: Network,
        rows: np.ndarray,
        times: pd.Index,
        air_c: np.ndarray,
        density_factor: Any = 1.0,
    ) -> None:
        layout = layout_of(network)
        self.network = network
        self._rows = rows
        self._times = times
        self._air_c = air_c
        self._density_factor = np.broadcast_to(density_factor, air_c.shape)
        self._ids = pd.Index(layout.device_ids[layout.compressors], dtype=object)
        self._duties = duties_in(network, rows, air_c, density_factor)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row per time and station. Without a map it has no speed, margins or configuration."""
        index = pd.MultiIndex.from_product([self._times, self._ids], names=["time", "station"])
        columns = {name: values.ravel() for name, values in self._duties._asdict().items()}
        table = pd.DataFrame(columns, index).replace(np.inf, np.nan)
        names = dict(enumerate(self.network.stations.configuration_names))
        return table.assign(configuration=table["configuration"].map(names))

    @cached_property
    def units(self) -> pd.DataFrame:
        """A row per time and running unit, with its point on its map and what was wanted of it."""
        return self._units_of([name for name in self._ids if name in self.network.stations.by_id])

    def plot(self, station: str | None = None, path: PathLike | None = None) -> "Figure":
        """The map of each of a station's units, with the points that it ran at.

        Args:
            station: By default the one with a map that works hardest.
            path: Where to save the picture, if anywhere.
        """
        from gaszoo.results.compressor_map import station_figure
        from gaszoo.results.plots import save_figure

        mapped = self.network.stations.by_id
        if not mapped:
            raise InputError("no compressor of this network has a map")
        if station is None:
            work = self.table["shaft_power_mw"].groupby("station").sum()
            station = str(work[list(mapped)].idxmax())
        if station not in mapped:
            hint = suggest(station, mapped) or f" Those that have one are {name_some(mapped)}."
            raise InputError(f"'{station}' is not a compressor with a map.{hint}")
        points = self._units_of([station]).reset_index()
        return save_figure(station_figure(self.network.stations, station, points), path)

    def _units_of(self, stations: list[str]) -> pd.DataFrame:
        found = []
        for station in stations:
            number = self._ids.get_indexer(pd.Index([station]))[0]
            for row in np.flatnonzero(~np.isnan(self._duties.configuration[:, number])).tolist():
                found += [(self._times[row], station, *unit) for unit in self._points(row, number)]
        table = pd.DataFrame(found, columns=_UNIT_COLUMNS).replace(np.inf, np.nan)
        return table.set_index(["time", "station", "unit"]).sort_index()

    def _points(self, row: int, number: int) -> list[tuple[Any, ...]]:
        """Those of one station's running units at one time."""
        network = self.network
        layout = layout_of(network)
        link = layout.devices[number]
        state = self._rows[row]
        settings = compressor_settings(network)[number].copy()
        settings[AIR_K] = self._air_c[row, number] + ZERO_CELSIUS_K
        curve = DensityCurve(network.gas.density_polynomial, network.gas.fitted_up_to_bar)
        factor = self._density_factor[row, number]
        inlet = gas_at(curve, state[network.link_from[link]], factor)
        outlet = gas_at(curve, state[network.link_to[link]], factor)
        task = task_of(settings, inlet, outlet, state[layout.device_flow][number])

        machines = network.stations.machines
        is_running = machines[:, machine.CONFIGURATION] == self._duties.configuration[row, number]
        points = []
        for unit in machines[is_running]:
            own = share_of(unit, task)
            point = machine.point_of(unit, own)
            points.append(
                (
                    network.stations.unit_ids[int(unit[machine.UNIT])],
                    point.flow_m3_s,
                    point.head_kj_kg,
                    point.speed_rpm,
                    point.efficiency,
                    point.shaft_kw / 1e3,
                    point.available_kw / 1e3 if point.available_kw < 1e9 else np.nan,
                    point.fuel_kw / 1e3,
                    point.recycle_kg_s,
                    point.surge_margin,
                    own.flow_kg_s / own.density,
                    machine.head_j_kg(own.inlet_bar, own.ratio, own.density) / 1e3,
                )
            )
        return points

    def __repr__(self) -> str:
        by_station = self.table.groupby("station", sort=False)
        summary = by_station.agg(
            mean_power_mw=("shaft_power_mw", "mean"),
            mean_fuel_kg_s=("fuel_kg_s", "mean"),
            highest_load=("load", "max"),
            least_surge_margin=("surge_margin", "min"),
        )
        return summary.round(3).to_string()

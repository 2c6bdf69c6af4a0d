"""A surrogate's forecast as a torch function of its commands, its start and its network."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gaszoo.elements import catalogue
from gaszoo.elements.kind import CHANNELS, NO_LIMIT
from gaszoo.engine import parameters
from gaszoo.engine.carried.inlets import inlets_of
from gaszoo.engine.grid import build_grid, cell_counts
from gaszoo.engine.margins import compressor_energy_mwh
from gaszoo.engine.refusals import refuse_contradictions, refuse_runaway
from gaszoo.errors import InputError
from gaszoo.intake.columns import slots_of
from gaszoo.jit import pick
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.request import Request
from gaszoo.models.surrogate.window import HISTORY_ROWS
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network, require_network
from gaszoo.operations.fine import meter_correction


class Start(NamedTuple):
    """The state at the history's last four steps, on the model's cells.

    Args:
        pressure_bar: [4, places]: at each node, in the network's order, and then inside the pipes.
        flow_kg_s: [4, cells].
        imbalance_kg_s: Per cell, half of its inflow less its outflow at the last step.
        inventory_kg: [4, storage sites].
    """

    pressure_bar: Tensor
    flow_kg_s: Tensor
    imbalance_kg_s: Tensor
    inventory_kg: Tensor


class Outputs(NamedTuple):
    """Each is [times, elements], with the elements of its kind in the network's order.

    Args:
        pressure_bar: Per node.
        margin_bar: Per node, the room to its nearer pressure limit. Infinite if it has none.
        inflow_kg_s: Per pipe, at its from end.
        outflow_kg_s: Per pipe, at its to end.
        linepack_kg: Per pipe.
        flow_kg_s: Per link that is not a pipe.
        injection_kg_s: Per source.
        delivered_kg_s: Per user.
        compressor_energy_mwh: Per compressor, over the step that ends at each time.
        fuel_kg_s: Per compressor whose drives burn gas.
        inventory_kg: Per storage site.
    """

    pressure_bar: Tensor
    margin_bar: Tensor
    inflow_kg_s: Tensor
    outflow_kg_s: Tensor
    linepack_kg: Tensor
    flow_kg_s: Tensor
    injection_kg_s: Tensor
    delivered_kg_s: Tensor
    compressor_energy_mwh: Tensor
    fuel_kg_s: Tensor
    inventory_kg: Tensor


class Differentiable:
    """Call it to forecast from its tensors as they then are. Each of them requires a gradient.

    Args:
        model: A surrogate that solves the physics, such as `surrogate-6h`.
        history: What has been seen, as for `forecast`.
        future: The commands ahead, as for `forecast`.
        network: The network that they are of.

    Attributes:
        times: The rows of `future`, and as many between them as make steps of 30 min at most.
        commands: [times, columns]: the set points, in bar and kg/s.
        columns: The names of those columns. Switches have no gradient, and are not among them.
        start: The state that the history leaves.
        nodes: By column of the node table, a tensor with the solver's defaults in the blanks.
        links: The same for the link table.
    """

    def __init__(
        self,
        model: Surrogate,
        history: pd.DataFrame,
        future: pd.DataFrame | None = None,
        *,
        network: Network | None = None,
    ) -> None:
        self._network = network = require_network(network)
        if not isinstance(model, Surrogate) or model.physics() is not model.net:
            raise InputError("gradients need a surrogate that solves the physics: surrogate-6h")
        self._net = model.physics()
        request = Request(network, history, future, self._net, model.calibration)
        _, window = next(request.batches(request.plans([future], even_steps=False)))
        self._window = replace(window, is_exact=True)
        self._lead_s = window.seconds[HISTORY_ROWS - 1 :]
        self._correction = meter_correction(request, self._lead_s)
        last_reading = request.past.times[request.past.seen - 1]
        self.times = pd.DatetimeIndex(last_reading + pd.to_timedelta(self._lead_s[1:], "s"))

        slots = slots_of(network)
        ahead = window.setpoints[0, HISTORY_ROWS:].reshape(len(self.times), -1)
        is_named = np.isin(slots.setpoints.start + np.arange(ahead.shape[1]), list(slots.meaning))
        self._channels = np.flatnonzero(is_named & ~np.isnan(ahead).all(axis=0))
        self.columns = pd.Index([slots.name(slots.setpoints.start + at) for at in self._channels])
        self._signs = torch.tensor(np.where(self.columns.str.endswith(".demand_kg_s"), -1.0, 1.0))
        self.commands = _leaf(ahead[:, self._channels] * self._signs.numpy())

        with torch.no_grad():
            _, given = self._net.prepare(window)
        state = given.place_bar, given.cell_flow, given.imbalance, given.inventory_kg
        self.start = Start(*(_leaf(part[0].numpy()) for part in state))
        self.nodes = {name: _leaf(x) for name, x in parameters.node_attributes(network).items()}
        self.links = {name: _leaf(x) for name, x in parameters.link_attributes(network).items()}

    def __call__(self) -> Outputs:
        network = self._network
        layout = layout_of(network)
        varied = {
            "setpoints": self._setpoints(),
            "place_bar": self.start.pressure_bar[None],
            "cell_flow": self.start.flow_kg_s[None],
            "imbalance": self.start.imbalance_kg_s[None],
            "inventory_kg": self.start.inventory_kg[None],
            "coefficients": self._coefficients(),
            "settings": self._settings(),
        }
        rolled, gas = self._net.states_and_gas(replace(self._window, varied=varied))
        solved = rolled[0]
        refuse_contradictions(network, solved.detach().numpy(), self._lead_s, first_row=1)
        refuse_runaway(network, solved.detach().numpy(), self._lead_s, first_row=1)

        origin = torch.tensor(self._window.history[0, -1]).nan_to_num()
        origin[layout.pressure] = self.start.pressure_bar[-1, layout.pressure]
        rows = torch.cat([origin[None], solved]) + torch.from_numpy(self._correction)
        states = rows[1:]
        bar = states[:, layout.pressure]
        lowest_bar = self.nodes["min_pressure_bar"].nan_to_num(-torch.inf)
        highest_bar = self.nodes["max_pressure_bar"]
        highest_bar = highest_bar.masked_fill(highest_bar >= NO_LIMIT, torch.inf)
        efficiency = self.links["efficiency"][layout.devices[layout.compressors]]
        spans_s = torch.from_numpy(np.diff(self._lead_s))
        inlets = inlets_of(network, pick(gas, 0))
        return Outputs(
            pressure_bar=bar,
            margin_bar=torch.minimum(bar - lowest_bar, highest_bar - bar),
            inflow_kg_s=states[:, layout.inflow],
            outflow_kg_s=states[:, layout.outflow],
            linepack_kg=states[:, layout.linepack],
            flow_kg_s=states[:, layout.device_flow][:, np.argsort(layout.devices)],
            injection_kg_s=states[:, layout.terminal_flow][:, layout.sources],
            delivered_kg_s=-states[:, layout.terminal_flow][:, layout.users],
            compressor_energy_mwh=compressor_energy_mwh(network, spans_s, rows, efficiency, inlets),
            fuel_kg_s=states[:, layout.fuel],
            inventory_kg=states[:, layout.inventory],
        )

    def _setpoints(self) -> Tensor:
        setpoints = torch.tensor(self._window.setpoints)
        setpoints.flatten(2)[0, HISTORY_ROWS:, self._channels] = self.commands * self._signs
        return setpoints

    def _coefficients(self) -> Tensor:
        network = self._network
        cells = torch.from_numpy(cell_counts(network, self._net.cell_km))
        by_pipe = parameters.pipe_coefficients(network, self.nodes, self.links, cells, torch.log10)
        pipe_of_cell = build_grid(network, self._net.cell_km).lanes.pipe_of_cell
        return torch.stack(by_pipe)[:, pipe_of_cell.astype(np.int64)]

    def _settings(self) -> Tensor:
        network = self._network
        settings = torch.tensor(build_grid(network, self._net.cell_km).equipment.settings)
        air_bar = torch.tensor(network.air_bar)
        first = 0
        for kind in catalogue.EQUIPMENT:
            limits = parameters.equipment_limits(network, kind, self.nodes, self.links, air_bar)
            stop = first + len(limits[0])
            settings[first:stop, CHANNELS : CHANNELS + len(limits)] = torch.stack(limits, dim=1)
            first = stop
        return settings


def _leaf(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float64, requires_grad=True)

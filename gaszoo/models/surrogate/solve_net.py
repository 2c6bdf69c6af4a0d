"""`surrogate-6h`'s network: coarse physics with a learned correction inside the solve."""

import math

import numpy as np
import torch
from torch import Tensor

from gaszoo.elements.pipe import END_VOLUME_M3, FRICTION_ROWS, HEAT_W_M3_K
from gaszoo.engine import threads
from gaszoo.engine.carried.carrier import carrier_for
from gaszoo.engine.carried.transport import Seen, new_seen
from gaszoo.engine.grid import Grid, build_grid
from gaszoo.engine.reduction import system_for
from gaszoo.models.surrogate.batch import NetworkBatch
from gaszoo.models.surrogate.correction.commands import CommandEncoders
from gaszoo.models.surrogate.correction.corrector import Corrector, layers_of
from gaszoo.models.surrogate.correction.stations import stations_of
from gaszoo.models.surrogate.first_gas import sent_in, start_of
from gaszoo.models.surrogate.gate import gate_terms
from gaszoo.models.surrogate.net import SurrogateNet
from gaszoo.models.surrogate.rolling import (
    Batch,
    BatchGas,
    Given,
    roll_on_cores,
    roll_on_gpu,
    roll_with_gradient,
)
from gaszoo.models.surrogate.rollout import Case, Shared, Tolerances
from gaszoo.models.surrogate.window import HISTORY_ROWS, HORIZON_ROWS, Window
from gaszoo.network.layout import layout_of, no_leaks
from gaszoo.network.network import Network

_COMMAND_WIDTH = 8
# Steps shorter than this need no correction, and training has none.
_SHORTEST_CORRECTED_S = 240.0
_QUICK = Tolerances(predictor=0.1, final=0.01)
_EXACT = Tolerances(predictor=1e-13, final=1e-13)
# A GPU's thread is far slower than a core, so only thousands of them together can win.
FEWEST_CASES_ON_A_GPU = 2048
# The states of a batch's rows: what stays in a core's cache, and what a GPU is sent.
_STATES_PER_CORE = 500_000
_STATES_PER_GPU = 1_000_000_000


class SolveNet(SurrogateNet):
    """Coarse physics with a learned correction inside the solve. Its weights hold no topology.

    The solve is in double precision, on every core. On a CUDA device, a batch of thousands of
    cases that needs no gradient is solved there.

    Args:
        width: Of the corrector.
        cell_km: Pipes longer than this are cut into equal cells.
        learned: False leaves the physics alone, as a baseline.
    """

    solves_physics = True
    tuning_rate = 5e-4

    def __init__(self, width: int = 16, cell_km: float = 30.0, learned: bool = True) -> None:
        super().__init__()
        self.cell_km = cell_km
        self.learned = learned
        self.commands = CommandEncoders(_COMMAND_WIDTH)
        self.corrector = Corrector(_COMMAND_WIDTH, width)

    def forecast_and_loss(self, batch: NetworkBatch) -> tuple[Tensor, None]:
        return self(batch.window), None

    def states(self, window: Window) -> Tensor:
        return self(window)

    def forward(self, window: Window) -> Tensor:  # type: ignore[override]
        """States [B, T, S], on the CPU."""
        return self._rolled(window, *self.prepare(window))

    def states_and_gas(self, window: Window) -> tuple[Tensor, Seen]:
        """The states, and the gas [B, 1 + T] from the history's last row on."""
        batch, given = self.prepare(window)
        states = self._rolled(window, batch, given)
        nothing = new_seen(0, 0, 0, batch.size, 1 + batch.steps)
        return states, nothing if batch.gas is None else batch.gas.seen

    def _rolled(self, window: Window, batch: Batch, given: Given) -> Tensor:
        weights = self.corrector.weights(window.varied)
        if torch.is_grad_enabled() and any(part.requires_grad for part in (*given, *weights)):
            return roll_with_gradient(batch, given, weights)
        if batch.size >= FEWEST_CASES_ON_A_GPU and (device := self.gpu()) is not None:
            return torch.from_numpy(roll_on_gpu(batch, device))
        return torch.from_numpy(roll_on_cores(batch))

    def gpu(self) -> int | None:
        """The number of the GPU that the weights are on, if the kernels can run there."""
        device = self.corrector.decode.weight.device
        if device.type != "cuda":
            return None
        from gaszoo.engine.gpu import is_available

        return device.index if is_available() else None

    def cases_at_once(self, network: Network, cases: int) -> int:
        """How many of these forecasts make a good batch."""
        states = HORIZON_ROWS * layout_of(network).states
        on_a_gpu = min(cases, _STATES_PER_GPU // states)
        if on_a_gpu >= FEWEST_CASES_ON_A_GPU and self.gpu() is not None:
            return on_a_gpu
        return min(math.ceil(_STATES_PER_CORE / states), math.ceil(cases / threads.cores()))

    def grid(self, network: Network, log_factors: Tensor | None = None) -> Grid:
        """The network on this model's cells, with factors on each pipe's friction and volume."""
        grid = build_grid(network, self.cell_km)
        coefficients = _scaled(grid, torch.from_numpy(grid.coefficients), log_factors)
        return grid._replace(coefficients=_array(coefficients))

    def prepare(self, window: Window) -> tuple[Batch, Given]:
        """The window as the kernels take it, and the tensors whose values those are."""
        network = window.network
        varied = window.varied
        grid = build_grid(network, self.cell_km)
        stations = stations_of(network, self.cell_km)
        coefficients = varied.get("coefficients", torch.from_numpy(grid.coefficients))
        coefficients = _scaled(grid, coefficients, window.log_factors)
        settings = varied.get("settings", torch.from_numpy(grid.equipment.settings))
        equipment = grid.equipment._replace(settings=_array(settings))
        grid = grid._replace(coefficients=_array(coefficients), equipment=equipment)

        weights = self.corrector.weights(window.varied)
        dtype = torch.float64 if window.is_exact else torch.float32
        setpoints = varied.get("setpoints", torch.from_numpy(window.setpoints))
        codes = varied.get("codes")
        if codes is None:
            codes = self.commands(network, stations, setpoints, window.on, dtype)
        sent = sent_in(window, grid)
        history, last_rows = start_of(window, grid, sent)
        gas = _batch_gas(window, grid, sent)
        given = Given(
            setpoints=setpoints,
            codes=codes.to(dtype),
            place_bar=varied.get("place_bar", torch.from_numpy(history.place_bar)),
            cell_flow=varied.get("cell_flow", torch.from_numpy(history.cell_flow)),
            inventory_kg=varied.get("inventory_kg", torch.from_numpy(history.inventory_kg)),
            imbalance=varied.get(
                "imbalance", torch.from_numpy(_imbalance(network, grid, last_rows))
            ),
            coefficients=coefficients,
            settings=settings,
        )
        spans_s = np.diff(window.seconds[HISTORY_ROWS - 1 :])
        shared = Shared(
            system=system_for(network, grid, window.on[:, HISTORY_ROWS - 1 : -1]),
            stations=stations,
            layers=layers_of([_array(part.to(dtype)) for part in weights]),
            seconds=np.ascontiguousarray(window.seconds, float),
            is_corrected=(spans_s >= _SHORTEST_CORRECTED_S) & self.learned,
            tolerances=_EXACT if window.is_exact else _QUICK,
            gas_size=history.gas.shape[-1],
        )
        cases = Case(
            setpoints=_array(given.setpoints),
            on=np.ascontiguousarray(window.on),
            leaks=no_leaks(*window.on.shape[:2])
            if window.leaks is None
            else np.ascontiguousarray(window.leaks),
            codes=_array(given.codes),
            history=history._replace(
                place_bar=_array(given.place_bar),
                cell_flow=_array(given.cell_flow),
                inventory_kg=_array(given.inventory_kg),
            ),
            imbalance=_array(given.imbalance),
        )
        return Batch(network, shared, cases, gas), given

    def contributions(self, window: Window) -> Tensor:
        """Sizes [2, T, nodes + links] of the gate's history and command terms, for one case."""
        return torch.from_numpy(gate_terms(self.prepare(window)[0]))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()


def _scaled(grid: Grid, coefficients: Tensor, log_factors: Tensor | None) -> Tensor:
    if log_factors is None:
        return coefficients
    friction, volume, *heat = log_factors.exp()[:, grid.lanes.pipe_of_cell.astype(np.int64)]
    factors = torch.ones_like(coefficients)
    factors[FRICTION_ROWS] = friction
    factors[END_VOLUME_M3] = volume
    factors[HEAT_W_M3_K] = heat[0] if heat else 1.0
    return coefficients * factors


def _batch_gas(window: Window, grid: Grid, sent: np.ndarray) -> BatchGas | None:
    if not sent.size:
        return None
    carrier = carrier_for(window.network, grid.cell_km, sent.shape[-1])
    counted = np.zeros(0, np.int8) if window.counted is None else window.counted
    rows = len(window.seconds) - HISTORY_ROWS + 1
    return BatchGas(
        carrier,
        counted,
        sent,
        new_seen(grid.nodes, carrier.channels, len(counted), len(sent), rows),
    )


def _imbalance(network: Network, grid: Grid, last_rows: np.ndarray) -> np.ndarray:
    """Each pipe's inflow less its outflow at the last row, shared among its cell ends."""
    layout = layout_of(network)
    pipe = grid.lanes.pipe_of_cell
    gain = last_rows[:, layout.inflow] - last_rows[:, layout.outflow]
    per_end = gain / (2 * np.bincount(pipe, minlength=gain.shape[1]))
    return per_end.take(pipe, axis=1)

"""The state on the cells that a window starts from, with the gas that it carries."""

import numpy as np

from gaszoo.engine.carried.carrier import carrier_for, channels_in, complete_sent
from gaszoo.engine.carried.settle import on_other_grid, spots_of
from gaszoo.engine.carried.weights import in_masses
from gaszoo.engine.grid import Grid
from gaszoo.engine.run import with_gas
from gaszoo.engine.start import snapshots_from_rows
from gaszoo.engine.state import Snapshot
from gaszoo.models.surrogate.window import HISTORY_ROWS, Window
from gaszoo.network.tracers import channels_of


def sent_in(window: Window, grid: Grid) -> np.ndarray:
    """[B, H + T, actuators, channels] without blanks, with every channel that the run needs."""
    sent = np.zeros((*window.on.shape[:2], 0, 0)) if window.sent is None else window.sent
    held = channels_in(window.network, grid, _known_gas(window, grid))
    return complete_sent(window.network, sent, channels_of(window.network, sent.shape[-1], held))


def _known_gas(window: Window, grid: Grid) -> np.ndarray:
    if window.inside is not None:
        return window.inside.gas
    return np.zeros(0) if window.gas is None or window.gas_cell_km != grid.cell_km else window.gas


def start_of(window: Window, grid: Grid, sent: np.ndarray) -> tuple[Snapshot, np.ndarray]:
    """The history on the cells [B, H, n], and its last rows [B, S] with every flow as a mass."""
    cases = len(window.on)
    if not sent.size and window.inside is None:
        return snapshots_from_rows(window.network, grid, window.history), window.history[:, -1]
    if not sent.size and window.inside is not None:
        inside = window.inside._replace(gas=np.zeros((HISTORY_ROWS, 0)))
        repeated = (np.repeat(part[None], cases, axis=0) for part in inside)
        return Snapshot(*repeated), window.history[:, -1]

    starts = [_start_with_gas(window, grid, sent, 0)]
    for case in range(1, cases):
        is_alike = all(
            np.array_equal(part[case, :HISTORY_ROWS], part[case - 1, :HISTORY_ROWS], True)
            for part in (window.history, sent)
        )
        starts.append(starts[-1] if is_alike else _start_with_gas(window, grid, sent, case))
    snapshots, rows = zip(*starts, strict=True)
    return Snapshot(*map(np.stack, zip(*snapshots, strict=True))), np.stack(rows)


def _start_with_gas(
    window: Window, grid: Grid, sent: np.ndarray, case: int
) -> tuple[Snapshot, np.ndarray]:
    network = window.network
    carrier = carrier_for(network, grid.cell_km, sent.shape[-1])
    counted = np.zeros(0, np.int8) if window.counted is None else window.counted
    known = _known_gas(window, grid)
    known = known[case] if known.ndim == 3 else known
    held = channels_in(network, grid, known)
    rows = window.history[case]
    gas = known
    if held < carrier.channels:
        # The last row was reached under the switches of the one before.
        commands = window.commands(case).rows(slice(HISTORY_ROWS - 2, HISTORY_ROWS - 1))
        commands = commands._replace(sent=sent[case, HISTORY_ROWS - 1 : HISTORY_ROWS])
        spots = spots_of(network, grid, known[-1]) if held else None
        # Flows that count volume or energy become masses only once their gas is known.
        for _ in range(3 if len(counted) and window.inside is None else 1):
            last = snapshots_from_rows(network, grid, rows[-1])
            if window.inside is not None:
                last = Snapshot(*(part[-1] for part in window.inside._replace(gas=rows[:, :0])))
            found = with_gas(network, grid, last, commands, spots).gas
            rows = in_masses(network, grid, window.history[case], found, counted)
        gas = np.tile(found, (HISTORY_ROWS, 1))
    rows = in_masses(network, grid, window.history[case], gas[-1], counted)
    if window.inside is not None:
        return window.inside._replace(gas=gas), rows[-1]
    return snapshots_from_rows(network, grid, rows, gas), rows[-1]


def refined(window: Window, coarse: Grid, fine: Grid, row: int) -> Snapshot:
    """A row of the first case's history on the `fine` grid, with the gas of the `coarse` one."""
    network = window.network
    state = window.history[0, row]
    sent = sent_in(window, coarse)
    if not sent.size:
        return snapshots_from_rows(network, fine, state)
    gas = start_of(window, coarse, sent)[0].gas[0, row]
    spots = on_other_grid(network, spots_of(network, coarse, gas), coarse, fine)
    first = slice(row % HISTORY_ROWS, row % HISTORY_ROWS + 1)
    commands = window.commands(0).rows(first)._replace(sent=sent[0, first])
    gas = with_gas(network, fine, snapshots_from_rows(network, fine, state), commands, spots).gas
    return from_row(window, fine, state, gas)


def from_row(window: Window, grid: Grid, state: np.ndarray, gas: np.ndarray) -> Snapshot:
    """The snapshot of one row [S], whose flows count as the window's do, and of its `gas`."""
    counted = np.zeros(0, np.int8) if window.counted is None else window.counted
    masses = in_masses(window.network, grid, state[None], gas, counted)[0]
    return snapshots_from_rows(window.network, grid, masses, gas)

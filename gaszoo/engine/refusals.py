"""States that solve the equations, but that no network could be in."""

import numpy as np

from gaszoo.elements.node import HIGHEST_BAR
from gaszoo.errors import SolveError, name_some
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network

# Several times any country's demand. Only commands that fight each other reach it.
_IMPOSSIBLE_KG_S = 3e4


def has_contradiction(network: Network, states: np.ndarray) -> bool:
    """Whether rows of states hold a flow that only commands which fight each other give."""
    flows = states[:, layout_of(network).device_flow.start :]
    return bool(np.fmax.reduce(np.abs(flows), axis=None, initial=0) > _IMPOSSIBLE_KG_S)


def refuse_contradictions(
    network: Network, states: np.ndarray, seconds: np.ndarray, first_row: int = 0
) -> None:
    """`states` are at `seconds[first_row:]`."""
    if not has_contradiction(network, states):
        return
    layout = layout_of(network)
    flows = states[:, layout.device_flow.start :]
    is_wrong = np.abs(flows) > _IMPOSSIBLE_KG_S
    row = int(is_wrong.any(axis=1).argmax())
    names = name_some(np.r_[layout.device_ids, layout.terminal_ids][is_wrong[row]], 8)
    raise SolveError(
        f"the commands contradict each other {when(seconds, first_row + row)}: {names} join "
        "different set pressures with no pipe between them, as an open bypass round a running "
        "compressor does"
    )


def refuse_runaway(
    network: Network, states: np.ndarray, seconds: np.ndarray, first_row: int = 0
) -> None:
    """A commanded supply with nowhere to go, and no stated maximum to give way at."""
    layout = layout_of(network)
    is_wrong = states[:, layout.terminals] > 0.999 * HIGHEST_BAR
    if not is_wrong.any():
        return
    row = int(is_wrong.any(axis=1).argmax())
    is_wrong = is_wrong[row]
    is_source = is_wrong & (layout.terminal_sign > 0)
    names = name_some(layout.terminal_ids[is_source if is_source.any() else is_wrong])
    raise SolveError(
        f"the gas that enters at {names} has nowhere to go {when(seconds, first_row + row)}, and "
        "its pressure rises without bound; open a way out, lower the supply, or give that node a "
        "max_pressure_bar"
    )


def when(seconds: np.ndarray, row: int) -> str:
    hours = (seconds[row] - seconds[0]) / 3600
    return f"{hours:g} h after the start" if row else "at the start"

"""The paper's data reconstruction (section 3.1): a record completed by simulation."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.estimation.offtakes import claim_offtakes
from gaszoo.intake.columns import to_slots, with_states
from gaszoo.intake.readings import SHORTEST_STEP_S, read_readings
from gaszoo.intake.record import read_record
from gaszoo.models.surrogate.calibration import Calibration
from gaszoo.models.surrogate.drift import smoothed
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import in_time_order


def reconstruct(
    network: Network, table: pd.DataFrame, physics: SolveNet, calibration: Calibration
) -> pd.DataFrame:
    table, layout = in_time_order(table), layout_of(network)
    times, values, _ = read_readings(network, table, SHORTEST_STEP_S)
    if len(times) < 2:
        raise InputError("it must span 5 min or more")
    offtakes = claim_offtakes(network, values, calibration.offtakes)
    _, commands, readings = read_record(network, values, times)
    replay = Replay(network, physics, calibration, commands, readings, offtakes)
    states = replay.states + replay.spread(smoothed(replay.residuals, replay.seconds))
    asked_s = (table.index - times[0]).total_seconds().to_numpy()
    measured = to_slots(network, table)[:, : layout.states]
    measured[:, layout.pressure][measured[:, layout.pressure] <= 0] = np.nan
    filled = np.where(np.isnan(measured), rows_at(asked_s, replay.seconds, states), measured)
    return with_states(network, table, filled)

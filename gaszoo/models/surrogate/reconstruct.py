"""The paper's data reconstruction (section 3.1): a record completed by simulation."""

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.estimation.calibration import Calibration
from gaszoo.estimation.faults import OF_METERS
from gaszoo.estimation.offtakes import claim_offtakes
from gaszoo.estimation.vetting import vetted
from gaszoo.intake.account import Account, with_inputs
from gaszoo.intake.columns import fill_slots, with_cells, with_states
from gaszoo.intake.meanings import enter_table
from gaszoo.intake.readings import SHORTEST_STEP_S, thinned
from gaszoo.intake.record import read_record
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.drift import smoothed
from gaszoo.models.surrogate.estimator import Estimator
from gaszoo.models.surrogate.replay import Replay
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.network.layout import layout_of
from gaszoo.network.network import Network
from gaszoo.tables.resample import rows_at
from gaszoo.tables.times import in_time_order


def reconstruct(
    network: Network, table: pd.DataFrame, physics: SolveNet, calibration: Calibration
) -> pd.DataFrame:
    """Readings that are not believed give way to the simulation, as blanks do."""
    table = in_time_order(table)
    logged = vetted(network, table)
    times, values, row_of = thinned(network, logged, SHORTEST_STEP_S)
    if len(times) < 2:
        raise InputError("it must span 5 min or more")
    offtakes = claim_offtakes(network, values, calibration.offtakes)
    _, commands, readings = read_record(network, values, times)
    commands = with_sent(network, commands, times[0], table)
    estimator = Estimator(network, physics, calibration)
    faults = estimator.faults_in(table)
    epoch_s = times[0].timestamp()
    replay = Replay(network, physics, calibration, commands, readings, offtakes, epoch_s, faults)
    logged = replay.judged(logged, row_of)

    states = replay.states + replay.spread(smoothed(replay.residuals, replay.seconds))
    asked_s = (table.index - times[0]).total_seconds().to_numpy()
    believed = np.where(logged.causes > 0, np.nan, logged.values)
    measured = fill_slots(network, logged.binding.slot, believed)[:, : layout_of(network).states]
    for fault in (fault for fault in faults if fault.form in OF_METERS):
        measured[fault.shows_at(epoch_s + asked_s), fault.slot] = np.nan
    filled = np.where(np.isnan(measured), rows_at(asked_s, replay.seconds, states), measured)
    repaired = with_cells(network, table, logged.values, logged.causes > 0)
    account = Account()
    enter_table(account, "record", network, table, is_plan=False)
    logged.enter(account, "record")
    return with_inputs(with_states(network, repaired, filled), account.table())

"""`gaszoo.diagnose`: what was wrong with a network and its meters, over a whole record."""

import pandas as pd

from gaszoo.errors import InputError, located, source_of
from gaszoo.estimation.findings import findings_table
from gaszoo.intake.account import Account, with_inputs
from gaszoo.intake.meanings import enter_table
from gaszoo.models.surrogate.estimator import Estimator
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.past import checked_history, nothing_ahead
from gaszoo.network.network import Network, require_network


def diagnose(
    model: Surrogate, record: pd.DataFrame, *, network: Network | None = None
) -> pd.DataFrame:
    """The findings of a record: a row for each fault, and none if it is sound.

    Args:
        model: A surrogate. One that is tuned to the network finds slighter faults.
        record: Commands and readings, like a forecast's history.
        network: What the record is of.
    """
    estimator = estimator_of(model, network)
    with located(source_of(record, "record")):
        record = checked_history(estimator.network, record)
        ahead = nothing_ahead(estimator.network, record.index[-1])
        estimate = estimator.advanced(record, record.index[0], ahead, estimator.at_first)
    assert estimate.replay is not None
    if not estimate.replay.is_witness.any() and not estimate.faults:
        raise InputError(
            f"{source_of(record, 'record')}: it has no meter to hold the commands against; "
            "add measured pressures, or the flows of the sources"
        )
    account = Account()
    enter_table(account, "record", estimator.network, record, is_plan=False)
    estimate.past.logged.enter(account, "record")
    return with_inputs(findings_table(estimator.network, estimate.faults, record), account.table())


def estimator_of(model: Surrogate, network: Network | None) -> Estimator:
    """A user's model and network, checked."""
    if not isinstance(model, Surrogate):
        raise InputError("this needs a surrogate of pressures and flows, such as surrogate-6h")
    return Estimator(require_network(network), model.physics(), model.calibration)

"""`optimize`, as users call it."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pandas as pd

from gaszoo.errors import InputError, name_some
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.models.surrogate.request import Request
from gaszoo.network.network import Network, require_network
from gaszoo.operations.dispatch.chance import solve_with_probability
from gaszoo.operations.dispatch.course import Checker
from gaszoo.operations.dispatch.faults import stuck_actuators
from gaszoo.operations.dispatch.problem import Brief, Problem
from gaszoo.operations.dispatch.result import Dispatch
from gaszoo.operations.dispatch.rules import (
    PerElement,
    Rules,
    actuator_ids,
    moved_actuators,
    not_negative,
    per_actuator,
)
from gaszoo.operations.dispatch.solve import solve
from gaszoo.operations.dispatch.tariff import OBJECTIVES, Prices, tariff_of

MAX_HORIZON = pd.Timedelta(days=7)


def optimize(
    model: Surrogate,
    history: pd.DataFrame,
    future: pd.DataFrame | None = None,
    *,
    network: Network | None = None,
    minimize: str = "energy",
    prices: Prices = None,
    controls: Iterable[str] = ("compressors",),
    keep: Iterable[str] = (),
    linepack_t: float | None = None,
    max_ramp_bar_h: PerElement = None,
    min_run_h: PerElement = None,
    min_rest_h: PerElement = None,
    probability: float | None = None,
    interval_h: float = 0.5,
) -> Dispatch:
    """The cheapest schedule that keeps every limit, checked in the fine simulator.

    If there is none, the result says so, and holds the schedule with the least curtailment.

    Args:
        model: A surrogate. It estimates the state, and a tuned one brings its calibration.
        history: What has been seen, as for `forecast`.
        future: The plan, as for `forecast`. Its rows are the schedule's.
        network: The network that they are of.
        minimize: The compressors' "energy", their "fuel", or their "cost" at `prices`.
        prices: Per MWh, by time. One column serves every unit. Several are named `electricity`,
            `fuel` or by a compressor's id. By default, the future's column named "price...".
        controls: What may be moved: "compressors", "regulators", "sources", "storage", or ids.
        keep: Ids that stay as planned all the same, such as a unit that is out of service.
        linepack_t: The least line pack at the end. By default that at the start.
        max_ramp_bar_h: How fast a moved control's pressure may change: one number, or some by id.
        min_run_h: The least time from a compressor's start to its stop, likewise. By default 2.
        min_rest_h: The least time from its stop to its start, likewise. By default 2.
        probability: Keep each limit with this chance, by the forecast's intervals.
        interval_h: The least time from one chosen set point to the next. They ramp in between.
    """
    network = require_network(network)
    if not isinstance(model, Surrogate):
        raise InputError("optimize needs a surrogate, such as surrogate-6h")
    if minimize not in OBJECTIVES:
        raise InputError(f"minimize is '{minimize}', but must be one of {', '.join(OBJECTIVES)}")
    if probability is not None and not (isinstance(probability, Real) and 0.5 <= probability < 1):
        raise InputError(f"probability is {probability!r}, but must be from 0.5 to below 1")
    every_kind = "compressors", "regulators", "sources", "storage"
    rules = Rules(
        is_moved=moved_actuators(network, controls, keep),
        max_ramp_bar_h=per_actuator(network, "max_ramp_bar_h", max_ramp_bar_h, *every_kind),
        min_run_h=per_actuator(network, "min_run_h", min_run_h, "compressors"),
        min_rest_h=per_actuator(network, "min_rest_h", min_rest_h, "compressors"),
        linepack_t=None if linepack_t is None else not_negative("linepack_t", linepack_t),
    )
    interval_s = 3600 * not_negative("interval_h", interval_h)
    prices, notes = _prices(minimize, prices, future)

    request = Request(network, history, future, model.physics(), model.calibration)
    _refuse_long(request, future)
    stuck = [actuator for actuator in stuck_actuators(request) if rules.is_moved[actuator]]
    if stuck:
        rules.is_moved[stuck] = False
        names = name_some(actuator_ids(network)[stuck])
        notes.append(
            f"The history shows that {names} is not as it is logged, so it was left alone."
        )
    checker = Checker(request, future, interval_s)
    brief = Brief(rules, tariff_of(network, minimize, prices, checker.times))
    if probability is None:
        found = solve(checker, brief)
    else:
        found, brief = solve_with_probability(model, checker, brief, probability)
        notes.append(f"Each limit is held against the forecast's quantile at {probability:g}.")
    return Dispatch(Problem(checker, brief), found, minimize, notes)


def _prices(minimize: str, prices: Prices, future: object) -> tuple[Prices, list[str]]:
    """The prices to use, and a note if they came from the future."""
    if minimize != "cost":
        if prices is not None:
            raise InputError(f'prices are given, but minimize is "{minimize}"; set it to "cost"')
        return None, []
    if prices is not None:
        return prices, []
    if isinstance(future, pd.DataFrame):
        names = future.columns[
            np.char.startswith(np.char.lower(future.columns.to_numpy(str)), "price")
        ]
        if len(names) == 1:
            return future[names], [f"The prices are the future's column {names[0]}."]
    raise InputError(
        'minimize is "cost", which needs prices: a table of them by time, or one column of the '
        'future whose name starts with "price"'
    )


def _refuse_long(request: Request, future: object) -> None:
    times = getattr(getattr(future, "point", future), "index", None)
    if times is not None and times.max() - request.history.index[-1] > MAX_HORIZON:
        raise InputError(f"future: it ends over the limit of {MAX_HORIZON.days} days ahead")

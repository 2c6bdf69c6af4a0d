"""The screening of a panel, with what demand's response to the weather adds to it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.intake.account import Account
from gaszoo.intake.screening import ANY, DAY_S, WITHDRAWAL, Cause, screen
from gaszoo.models.demand.columns import Bound
from gaszoo.models.demand.degree_days import rough_fit
from gaszoo.models.demand.panel import DAILY, Panel

_SERIES_AT_ONCE = 96
_STOP_DAYS = 3
_SEASON_DAYS = 45
_WARM_C = 24.0
_IMPLAUSIBLE_JUMP_C = 15.0


def screen_in_place(panel: Panel, account: Account | None = None, role: str = "") -> None:
    """Blank the history's demand where it cannot be believed, and enter that in `account`."""
    times = panel.calendar.index[: panel.seen]
    seconds = np.arange(panel.seen) * panel.pace.step.total_seconds()
    is_daily = panel.pace is DAILY
    periods_s = (7 * DAY_S,) if is_daily else (DAY_S, 7 * DAY_S)
    for first in range(0, len(panel.names), _SERIES_AT_ONCE):
        some = slice(first, first + _SERIES_AT_ONCE)
        demand = panel.demand[: panel.seen, some]
        names = panel.names[some]
        # A cold snap or a holiday moves a day's load as far as a fault does.
        expected = rough_fit(panel.of(np.arange(first, first + len(names)))) if is_daily else None
        kept, causes = screen(demand, seconds, names, WITHDRAWAL, periods_s, expected)
        for at in np.flatnonzero(causes[-1]).tolist():
            stop = _real_stop(kept[:, at], causes[:, at], _STOP_DAYS * panel.pace.per_day)
            kept[stop, at] = demand[stop, at]
            causes[stop, at] = Cause.SOUND
        # The first reading has no past to be judged by, so any that the series takes again stands.
        for at in np.flatnonzero(causes[0] == Cause.SPIKE).tolist():
            if np.nanmin(kept[:, at]) <= demand[0, at] <= np.nanmax(kept[:, at]):
                kept[0, at] = demand[0, at]
                causes[0, at] = Cause.SOUND
        np.maximum(kept, 0, out=demand)
        if account is not None:
            for at in np.flatnonzero(causes.any(axis=0)).tolist():
                rows = np.flatnonzero(causes[:, at])
                account.screened(role, [names[at]], times[rows], causes[rows, at, None])
    _refuse_heating_in_the_heat(panel)


def _real_stop(kept: np.ndarray, causes: np.ndarray, longest_dropout: int) -> slice:
    """The last steps of one series, if what was taken for a dropout is rather a stop."""
    last = slice(len(causes) - int(np.argmax(causes[::-1] == Cause.SOUND)), None)
    is_dropout = causes[last] == Cause.DROPOUT
    # An idling user's meter ticks over now and then, which breaks its stop into short ones.
    is_idling = is_dropout.any() and len(is_dropout) > max(longest_dropout, 7)
    has_stopped_before = is_dropout.all() and np.count_nonzero(kept == 0) > longest_dropout
    is_metered = np.isin(causes[last], (Cause.DROPOUT, Cause.FROZEN)).all()
    return last if is_metered and (is_idling or has_stopped_before) else slice(0)


def screened(panel: Panel, account: Account | None = None, role: str = "") -> Panel:
    """As `screen_in_place`, on a copy. After the history, only sentinels are blanked."""
    panel = replace(panel, demand=panel.demand.copy(order="F"))
    screen_in_place(panel, account, role)
    later = panel.demand[panel.seen :]
    if not np.isnan(later).all():
        kept, causes = screen(later, np.arange(len(later), dtype=float), panel.names, ANY)
        np.maximum(kept, 0, out=later)
        if account is not None:
            account.screened(role, panel.names, panel.calendar.index[panel.seen :], causes)
    return panel


def _daily_means(values: np.ndarray, per_day: int) -> pd.DataFrame:
    """Of whole days, counted back from the last step."""
    return pd.DataFrame(values).groupby((np.arange(len(values)) - len(values)) // per_day).mean()


def _refuse_heating_in_the_heat(panel: Panel) -> None:
    """A winter in °F passes for a summer in °C, but for the way that demand follows it."""
    celsius = panel.temperature[: panel.seen]
    is_warm = (celsius > _WARM_C).sum(axis=0) > 3 * (celsius <= _WARM_C).sum(axis=0)
    for at in np.flatnonzero(is_warm).tolist():
        demand = panel.demand[: panel.seen]
        taken = np.nansum(demand, axis=1) if panel.shares_weather else demand[:, at]
        days = _daily_means(np.column_stack([celsius[:, at], taken]), panel.pace.per_day)
        days = days[days[0] > _WARM_C].dropna()
        if len(days) >= 14 and days[0].std() > 3 and days.corr().iloc[0, 1] < -0.75:
            raise InputError(
                f"{panel.names[at]} is heated at temperatures of about {days[0].mean():.0f}, which "
                "looks like Fahrenheit; convert them, or end their name in temperature_f"
            )


def refuse_other_scale_ahead(panel: Panel, known: Bound) -> None:
    """A first week unlike any of its season, which the other of °F and °C would explain."""
    per_day = panel.pace.per_day
    angle = panel.calendar["year_angle"].to_numpy()
    near = np.cos(angle[: panel.seen] - angle[panel.seen]) > np.cos(_SEASON_DAYS * 2 * np.pi / 365)
    if not near.any() or not any(known.temperatures):
        return
    days = _daily_means(panel.temperature[: panel.seen][near], per_day)
    usual = days.mean()
    week = pd.DataFrame(panel.temperature[panel.seen : panel.seen + 7 * per_day]).mean()
    jump = week - usual
    is_fahrenheit = (week > np.maximum(days.max() + 5, 10)) & (jump > _IMPLAUSIBLE_JUMP_C)
    is_fahrenheit &= ((week - 32) / 1.8 - usual).abs() < 0.75 * jump
    was_fahrenheit = (usual > _WARM_C) & (week < days.min() - 5) & (jump < -20)
    for at in np.flatnonzero(is_fahrenheit | was_fahrenheit).tolist():
        raise InputError(
            f"column {known.temperatures[at][0].column} is about {week[at]:.0f} °C, where the "
            f"history has {usual[at]:.0f} °C in this season; one of them looks like Fahrenheit. "
            "Convert it, or end its name in temperature_f"
        )

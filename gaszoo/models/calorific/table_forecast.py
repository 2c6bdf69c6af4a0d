"""Forecasts by a network that reads a table's columns by their names, and knows no gas network."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from gaszoo.errors import InputError, located, name_some, source_of
from gaszoo.intake.account import Account, Meaning
from gaszoo.intake.kinds import screen_by_name
from gaszoo.intake.names import refuse_unusable_future
from gaszoo.models.calorific.net import TableBatch
from gaszoo.models.calorific.outcome import Outlook, QualityForecast
from gaszoo.tables.resample import hourly_before

# Enough for a column's habits to show.
_SCREENED_SPAN = pd.Timedelta(days=14)
_INPUT = Meaning("an input, as it stands")


def from_table(net: Any, history: pd.DataFrame, future: pd.DataFrame) -> QualityForecast:
    """Both tables are in time order. Of `future`, only the times count."""
    account = Account()
    with located(source_of(future, "future")):
        if not future.columns.isin(history.columns).any():
            refuse_unusable_future(future.columns, "a column of the history")
    unread = [Meaning("", "this model reads no future")] * future.shape[1]
    with located(source_of(history, "history")):
        _require_columns(net, history)
        lead_s = (future.index[-1] - history.index[-1]).total_seconds()
        if lead_s > 3600 * net.horizon:
            raise InputError(f"this model forecasts at most {net.horizon} h past its end")
        own = set(net.columns)
        other = Meaning("", "these weights were not trained on it")
        account.read("history", history.columns, [_INPUT if c in own else other for c in history])
        account.read("future", future.columns, unread)
        inputs = hourly_before(_screened_end(net, history, account), net.lookback)
        blank = inputs.columns[inputs.isna().all()]
        for name in blank:
            account.remark("history", name, "it has no value, so its usual one is taken")
    window = torch.tensor(inputs.to_numpy())[None].to(next(net.parameters()))
    unknown = torch.empty(0)
    with torch.no_grad():
        hourly = net(TableBatch(window, unknown, unknown, net.columns, net.targets))[0]
    seconds = 3600.0 * np.arange(1, net.horizon + 1)
    outlook = Outlook(list(net.targets), seconds, hourly.double().cpu().numpy())
    return QualityForecast(history, future.index, outlook, account)


def _require_columns(net: Any, history: pd.DataFrame) -> None:
    if not net.columns:
        raise InputError("this model is untrained; run finetune on your table first")
    absent = [name for name in net.columns if name not in history]
    if absent:
        raise InputError(
            f"these weights read other columns, such as {name_some(absent, 3)} (the shipped ones "
            "fit gaszoo.calorific_case()); run finetune on your table first, or use calorific-15h"
        )


def _screened_end(net: Any, history: pd.DataFrame, account: Account) -> pd.DataFrame:
    """Older rows stay, for a column that is logged only when it changes."""
    table = history[list(net.columns)]
    end = table.index[-1]
    first = table.index.searchsorted(end - _SCREENED_SPAN)
    used = len(table) - int(table.index.searchsorted(end - pd.Timedelta(hours=net.lookback)))
    causes, refusals = screen_by_name(table.iloc[first:], used)
    for refusal in refusals:
        raise InputError(refusal)
    if not causes[-used:].any():
        return table
    account.screened("history", list(table), table.index[-used:], causes[-used:])
    return table.mask(np.pad(causes > 0, ((first, 0), (0, 0))))


def sound_numbers(table: pd.DataFrame, account: Account, role: str) -> pd.DataFrame:
    """The numeric columns, without the values that cannot be believed."""
    numbers = table.select_dtypes(["number", "bool"]).astype(float)
    kept = set(numbers.columns[numbers.notna().any()])
    other = Meaning("", "it holds no numbers")
    account.read(role, table.columns, [_INPUT if name in kept else other for name in table])
    causes, refusals = screen_by_name(numbers)
    for refusal in refusals:
        raise InputError(refusal)
    account.screened(role, list(numbers), numbers.index, causes)
    return numbers.mask(causes > 0)

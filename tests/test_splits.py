"""No input comes from after its origin, and no reported error from the split that chose a model.

test_demand_inputs.py checks the demand and load DataModules in the same way.
"""

import numpy as np
import pandas as pd
import pytest
import torch
from gaszoo.datamodules.calorific import CalorificData, Record, paper_record

import gaszoo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_inputs(one, other, truth):
    assert not torch.equal(getattr(one, truth)[0], getattr(other, truth)[0])
    for name in set(one._fields) - {truth}:
        if isinstance(getattr(one, name), torch.Tensor):
            first, second = getattr(one, name), getattr(other, name)
            torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("minutes", [60, 20])
@pytest.mark.parametrize("view", ["table", "transport"])
def test_calorific_data_after_an_origin_changes_no_input(view, minutes):
    network, table, _ = paper_record(400, 0)
    table = table[:200].resample(f"{minutes}min").interpolate()

    def first_case(given):
        data = CalorificData("yours", view=view, origins=4, batch_size=1)
        data.record = Record(network, given, given)
        data.setup("test")
        batches = data.batches("test")
        return batches[0], pd.Timestamp(batches.labels(0).cases[0]) - pd.Timedelta(hours=1)

    origin = first_case(table)[1]
    measured = table.filter(regex=r"calorific|demand|\.pressure").columns
    table.loc[origin - pd.Timedelta(hours=2) : origin, measured[::3]] = np.nan
    changed = table.copy()
    changed.loc[changed.index > origin, measured] *= 1.01
    assert_same_inputs(first_case(table)[0], first_case(changed)[0], "target")


@pytest.mark.parametrize("name", ["calorific-15h", "calorific-15h-paper"])
def test_a_calorific_fine_tune_is_scored_on_rows_that_chose_nothing(name):
    network, table, _ = paper_record(400, 0)
    table = table[:200]
    changed = table.copy()
    users = table.filter(regex="^user.*calorific").columns
    changed.loc[table.index[181:], users] += 0.02 * np.sin(np.arange(19))[:, None]
    one, other = (
        gaszoo.finetune(gaszoo.load(name), each, network=network, steps=4, progress=False)
        for each in (table, changed)
    )
    assert one.fitted() == other.fitted()
    torch.testing.assert_close(one.state_dict(), other.state_dict())
    assert (one.report.scores != other.report.scores).all(axis=None)

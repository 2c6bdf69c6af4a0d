"""The generated faults are what their answers say, and the logged commands hide them."""

import numpy as np
import pandas as pd
import pytest

import gaszoo
from gaszoo.scenarios.faults import WornNetwork


@pytest.fixture(scope="module")
def worn():
    return WornNetwork(0, gaszoo.demo_case(), clean_days=2, record_days=2)


def lost_kg(case):
    """What came in and neither reached a user nor stayed in the pipes, after the fault began."""
    truth = case.truth[case.truth.index >= case.record.index[-24]]
    net_kg_s = truth.filter(like=".injection_").sum(axis=1)
    net_kg_s -= truth.filter(like=".delivered_").sum(axis=1)
    packed_kg = truth.filter(like=".linepack_").sum(axis=1)
    return np.trapezoid(net_kg_s, dx=1800) - (packed_kg.iloc[-1] - packed_kg.iloc[0])


def test_a_leak_loses_its_stated_share_of_the_throughput(worn):
    leak = worn.case("leak", leak_share=0.05)
    assert leak.answer.size == pytest.approx(0.05 * worn.throughput_kg_s)
    lost_kg_s = (lost_kg(leak) - lost_kg(worn.case("none"))) / (23 * 1800)
    assert lost_kg_s == pytest.approx(leak.answer.size, rel=0.02)
    assert not any("leak" in name for name in [*leak.record, *leak.plan])


@pytest.mark.parametrize("name", ["leak", "trip", "set_point", "drift", "frozen", "stale"])
def test_a_fault_shows_only_in_the_meters_and_only_after_it_begins(worn, name):
    sound = worn.case("none")
    faulty = worn.case(name)
    before = sound.record.index < faulty.answer.since
    pd.testing.assert_frame_equal(faulty.record[before], sound.record[before])
    pd.testing.assert_frame_equal(faulty.plan, sound.plan)
    commands = r"\.(?:set_|open|running)"
    assert faulty.record.filter(regex=commands).equals(sound.record.filter(regex=commands))
    assert not faulty.record.equals(sound.record)


def test_a_tripped_unit_lifts_nothing_and_a_missed_set_point_is_a_bar_short(worn):
    tripped = worn.case("trip").truth.iloc[-1]
    assert tripped["discharge.pressure_bar"] == pytest.approx(tripped["suction.pressure_bar"])
    missed = worn.case("set_point")
    short = missed.truth["discharge.pressure_bar"] - missed.plan["station.set_outlet_pressure_bar"]
    assert short.iloc[-1] == pytest.approx(-1, abs=1e-3)


def test_a_seed_decides_the_record(worn):
    again = WornNetwork(0, gaszoo.demo_case(), clean_days=2, record_days=2)
    pd.testing.assert_frame_equal(again.case("drift").record, worn.case("drift").record)

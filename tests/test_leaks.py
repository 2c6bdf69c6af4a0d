import numpy as np
import pandas as pd
import pytest

import gaszoo


def leaking(schedule, node, kg_s, first_row):
    return schedule.assign(**{f"{node}.leak_kg_s": kg_s * (np.arange(len(schedule)) >= first_row)})


def line(middle_kind):
    nodes = {"id": ["s", "a", "b", "u"], "kind": ["source", "junction", middle_kind, "user"]}
    links = {
        "id": ["p", "v", "q"],
        "kind": ["pipe", "valve", "pipe"],
        "from": ["s", "a", "b"],
        "to": ["a", "b", "u"],
        "length_km": [40, None, 30],
        "diameter_mm": [600, None, 500],
    }
    return gaszoo.Network(pd.DataFrame(nodes), pd.DataFrame(links))


def steady_day(**columns):
    times = pd.date_range("2026-01-01", periods=25, freq="30min")
    return pd.DataFrame({"s.set_pressure_bar": 60.0, "u.demand_kg_s": 20.0, **columns}, times)


def test_a_leak_is_an_offtake_that_nobody_ordered():
    leaked = gaszoo.simulate(line("junction"), leaking(steady_day(), "b", 5.0, 0))
    taken = gaszoo.simulate(line("user"), steady_day(**{"b.demand_kg_s": 5.0}))
    for column in ("u.pressure_bar", "v.flow_kg_s", "s.injection_kg_s"):
        np.testing.assert_allclose(leaked[column], taken[column], rtol=1e-7)
    assert leaked["v.flow_kg_s"].iloc[-1] == pytest.approx(25.0, rel=1e-4)


def test_a_leak_empties_a_section_that_is_shut_off_and_no_more():
    day = steady_day(**{"u.demand_kg_s": 0.0, "v.open": np.arange(25) < 1})
    states = gaszoo.simulate(line("junction"), leaking(day, "b", 30.0, 2))
    assert states["b.pressure_bar"].iloc[2] == pytest.approx(60.0, abs=0.01)
    assert states["u.pressure_bar"].iloc[-1] == pytest.approx(1.013, abs=0.02)
    assert states["b.pressure_bar"].min() > 1.0


def test_the_surrogate_follows_a_leak_in_the_future(model):
    network = line("junction")
    schedule = leaking(steady_day(), "a", 15.0, 6)
    states = gaszoo.simulate(network, schedule)
    point = model.forecast(states[:4], schedule[4:16], network=network).point
    bar = states["u.pressure_bar"]
    drop_bar = bar.iloc[0] - bar.iloc[15]
    assert drop_bar > 0.5
    np.testing.assert_allclose(point["u.pressure_bar"], bar[4:16], atol=0.1 * drop_bar)
    assert point["u.pressure_bar"].iloc[-1] == pytest.approx(bar.iloc[15], abs=1e-3)


@pytest.mark.parametrize(("column", "kg_s"), [("b.leak_kg_s", -1.0), ("p.leak_kg_s", 1.0)])
def test_an_impossible_leak_is_refused(column, kg_s):
    with pytest.raises(gaszoo.InputError, match=column):
        gaszoo.simulate(line("junction"), steady_day(**{column: kg_s}))

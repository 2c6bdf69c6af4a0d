"""Line pack against closed forms, the simulator, and a network really drawn down."""

import numpy as np
import pandas as pd
import pytest

import gaszoo


@pytest.fixture(scope="module")
def demo():
    network, typical = gaszoo.demo_case()
    return network, typical, gaszoo.simulate(network, typical[:3])


def test_the_total_is_the_sum_of_the_pipes_and_pressures_alone_give_the_same(demo):
    network, _, states = demo
    total_t = states.filter(like=".linepack_kg").iloc[-1].sum() / 1e3
    assert gaszoo.linepack(network, states).total == pytest.approx(total_t, rel=1e-12)
    pressures = states.filter(like=".pressure_bar").iloc[-1]
    assert gaszoo.linepack(network, pressures).total == pytest.approx(total_t, rel=1e-3)


def test_controls_part_the_zones(demo):
    network, _, states = demo
    found = gaszoo.linepack(network, states)
    assert found.zone_of[["suction", "storage", "city"]].tolist() == [
        "terminal",
        "station",
        "reducer",
    ]
    assert found.zones["limited_by"].to_dict() == {
        "station": "highlands",
        "terminal": "harbour",
        "reducer": "city",
    }
    mains_t = states["mains.linepack_kg"].iloc[-1] / 1e3
    assert found.zones.loc["reducer", "linepack_t"] == pytest.approx(mains_t)
    assert found.over_time["usable_t"].iloc[-1] == pytest.approx(found.usable)


def test_usable_gas_is_what_the_simulator_gives_up_on_the_way_to_the_first_minimum(demo):
    network, typical, states = demo
    low_bar, high_bar = 55.0, 72.0
    for _ in range(20):
        set_bar = (low_bar + high_bar) / 2
        commands = typical[:1].assign(**{"station.set_outlet_pressure_bar": set_bar})
        # The suction side is lowered too, or the station could not hold so low a set point.
        lowered = gaszoo.simulate(network, commands.assign(**{"terminal.set_pressure_bar": 66}))
        if lowered["highlands.pressure_bar"].iloc[0] < 58:
            low_bar = set_bar
        else:
            high_bar = set_bar
    before = gaszoo.linepack(network, states).zones.loc["station"]
    after = gaszoo.linepack(network, lowered).zones.loc["station"]
    assert after["usable_t"] == pytest.approx(0, abs=0.1)
    assert before["usable_t"] == pytest.approx(before["linepack_t"] - after["linepack_t"], rel=0.06)


def resting_line(**limits):
    """A bypass valve lies beside the compressor."""
    nodes = pd.DataFrame({"id": [*"abcd"], "kind": ["source", "junction", "junction", "user"]})
    links = pd.DataFrame(
        {
            "id": ["p", "unit", "bypass", "q"],
            "kind": ["pipe", "compressor", "valve", "pipe"],
            "from": [*"abbc"],
            "to": [*"bccd"],
            "length_km": [10, None, None, 10],
            "diameter_mm": [1000, None, None, 1000],
        }
    )
    network = gaszoo.Network(
        nodes.assign(**limits), links, gaszoo.Gas(molar_mass_g_mol=17, compressibility=1.0)
    )
    return network, pd.Series([40.0, 40, 60, 60], nodes["id"] + ".pressure_bar")


def test_an_ideal_gas_at_rest_is_in_proportion_to_its_pressure():
    network, state = resting_line(min_pressure_bar=[None, None, None, 45], max_pressure_bar=66)
    zones = gaszoo.linepack(network, state, "kg").zones
    kg_per_bar = np.pi / 4 * 1e4 * 1e5 * network.gas.molar_mass_g_mol / 8314.46 / 288.15
    amounts = zones.loc["unit", ["linepack_kg", "usable_kg", "room_kg"]].to_numpy(float)
    assert amounts == pytest.approx(kg_per_bar * np.array([60, 15, 6]), rel=1e-4)
    assert np.isnan(zones.loc["a", "usable_kg"])


def test_with_no_stated_minimum_the_usable_gas_is_unknown():
    found = gaszoo.linepack(*resting_line())
    assert np.isnan(found.usable)
    assert "states no minimum" in str(found)


def test_a_record_of_meters_is_refused(demo):
    network, _, states = demo
    with pytest.raises(gaszoo.InputError, match="lacks the pressure at fork"):
        gaszoo.linepack(network, states.drop(columns="fork.pressure_bar"))

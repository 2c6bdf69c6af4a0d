"""Every column of a network's tables is bound, kept as a note, or refused."""

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from pytest import approx

import gaszoo
from gaszoo.tables import units
from gaszoo.tables.calendar import calendar_of


def line(user=None, first=None, second=None, source=None):
    """A pipe, then a link that is a valve unless `second` says otherwise."""
    links = pipe("p", "s", "j") | (first or {}), link("v", "valve", "j", "u") | (second or {})
    return network(*links, u=user or {}, s=source or {})


@pytest.mark.parametrize(
    ("header", "value", "ours", "expected"),
    [
        ("height_m", 120, "elevation_m", 120),
        ("Altitude (feet)", 1000, "elevation_m", 304.8),
        ("Minimum pressure [bar]", 30, "min_pressure_bar", 30),
        ("p_min_mpa", 3, "min_pressure_bar", 30),
        ("PressureMin_bar", 30, "min_pressure_bar", 30),
        ("MAOP (bar g)", 70, "max_pressure_bar", 71.01325),
    ],
)
def test_other_names_are_bound(header, value, ours, expected):
    assert line({header: value}).node[ours][-1] == approx(expected)


@pytest.mark.parametrize(
    ("where", "given", "message"),
    [
        ("user", {"min_presure_bar": 30}, "Did you mean 'min_pressure_bar'"),
        ("user", {"min_presure_bar": 30, "min_pressure_bar": 9}, "mean 'min_pressure_bar'"),
        ("user", {"mni_pressure_barg": 30}, "Did you mean 'min_pressure_bar'"),
        ("user", {"max_presure": 30}, "Did you mean 'max_pressure_bar'"),
        ("user", {"contract_min_pressure_bar": 30}, "Did you mean 'min_pressure_bar'"),
        ("user", {"min_pressure_atm": 30}, "needs a known unit, as in min_pressure_bar"),
        ("user", {"height": 30}, "needs a known unit, as in elevation_m"),
        ("user", {"hieght_m": 30}, "Did you mean 'elevation_m'"),
        ("user", {"height_m": 30, "elevation_m": 90}, "two columns"),
        ("user", {"priorty": 1}, "Did you mean 'priority'"),
        ("user", {"max_supply_kg_s": 5}, "does nothing on a user"),
        ("source", {"capacity_kg_s": 5}, "Did you mean 'max_supply_kg_s'"),
        ("first", {"roughnes_mm": 0.1}, "Did you mean 'roughness_mm'"),
        ("first", {"efficiency": 0.92}, "does nothing on a pipe"),
        ("first", {"max_outlet_pressure_bar": 40}, "does nothing on a pipe"),
        ("second", {"pressure_loss_bar": 1}, "does nothing on a valve; put a resistor"),
        ("second", {"length_km": 30}, "does nothing on a valve"),
        ("second", {"status": "Closed"}, "says that v is off"),
        ("second", {"kind": "regulator", "min_inlet_pressure_bar": 9}, "nothing on a regulator"),
        ("second", {"kind": "compressor", "max_pressure_bar": 70}, "max_outlet_pressure_bar"),
        ("second", {"kind": "compressor", "power_mw": 7}, "Did you mean 'max_power_mw'"),
    ],
)
def test_what_would_mislead_is_refused(where, given, message):
    with pytest.raises(gaszoo.InputError, match=message):
        line(**{where: given})


def test_notes_are_carried_and_change_nothing(tmp_path):
    user = {"population": 9000, "weight": 2, "mean_pressure_bar": 44, "capacity_kg_s": 3, "lat": 4}
    user |= {"note_min_pressure_bar": 30, "priority_reason": "hospital", "zone": 3, "year": 1990}
    first = {"outer_diameter_mm": 610, "wall_thickness_mm": 5, "depth_m": 1.2, "status": "active"}
    net = line(user, first | {"material": "X70", "strength_mpa": 485}, {"outer_diameter_mm": 610})
    gaszoo.write_network(net, tmp_path)
    again = gaszoo.read_network(tmp_path)
    assert again == line() == net.replace()
    assert set(user) <= set(again.nodes) and set(first) <= set(again.links)


def test_a_stored_short_pipe_with_fittings_keeps_their_drag():
    fitted = {"kind": "short_pipe", "length_km": 0, "diameter_mm": 100, "drag_factor": 8}
    assert line(second=fitted).link["kind"][-1] == "resistor"


def test_gauge_limits_are_over_the_air_at_the_nodes_height(tmp_path):
    net = network(
        pipe("p", "s", "j") | {"max_pressure_barg": 4},
        link("r", "regulator", "j", "u", max_outlet_pressure_mbarg=25),
        j={"elevation_m": 1000},
        u={"min_pressure_mbarg": 19},
    )
    air_bar = 0.89875  # the standard atmosphere's table, at 1,000 m
    assert net.node["min_pressure_bar"][2] == approx(air_bar + 0.019, abs=5e-5)
    assert net.link["max_outlet_pressure_bar"][1] == approx(air_bar + 0.025, abs=5e-5)
    assert net.node["max_pressure_bar"][:2] == approx([5.01325, air_bar + 4], abs=5e-5)
    assert net.replace() == net


def test_a_pipes_pressure_limit_is_reported():
    net = line(first={"max_pressure_bar": 55})
    states = gaszoo.simulate(net, schedule({"s.set_pressure_bar": 60, "u.demand_kg_s": 1}))
    assert set(gaszoo.find_violations(net, states)["element"]) == {"s", "j"}


def test_calorific_values_per_normal_cubic_metre():
    """ISO 6976 gives methane 37.78 MJ/m3 at 15/15 °C, and 39.87 when metered at 0 °C."""
    methane = gaszoo.Gas(composition={"methane": 1})
    assert 39.87 * methane.calorific_scale(units.CALORIFIC["mj_nm3"]) == approx(37.78, abs=0.01)
    assert methane.calorific_scale(units.CALORIFIC["kwh_sm3"]) == 3.6
    assert 1012 * methane.calorific_scale(units.CALORIFIC["btu_scf"]) == approx(37.78, abs=0.02)


@pytest.mark.parametrize(("g_mol", "kwh_nm3"), [(18.3, 9.7), (16.6, 10.1), (18.5, 12), (13, 9)])
def test_a_stated_calorific_value_holds_everywhere(g_mol, kwh_nm3):
    gas = gaszoo.Gas.from_settings({"molar_mass_g_mol": g_mol, "calorific_value_kwh_nm3": kwh_nm3})
    assert gas.gross_mj_kg * gas.reference_density_kg_m3("nm3") == approx(3.6 * kwh_nm3)
    assert gas.quality()["calorific_value_mj_m3"] == approx(gas.calorific_value_mj_m3)
    assert gaszoo.Gas.from_settings(gas.settings()) == gas


@pytest.mark.parametrize(
    ("country", "monday", "off"),
    [
        (None, "2025-02-03", ["Sat", "Sun"]),
        ("FR", "2025-02-03", ["Sat", "Sun"]),
        ("IL", "2025-02-03", ["Fri", "Sat"]),
        ("AE", "2021-02-01", ["Fri", "Sat"]),
        ("AE", "2025-02-03", ["Sat", "Sun"]),
    ],
)
def test_weekends_are_the_countrys_own(country, monday, off):
    week = calendar_of(pd.date_range(monday, periods=7), country)
    assert week.index[week["off"] == 1].strftime("%a").tolist() == off
    first_off = np.argmax(week["off"])
    assert week["friday"].iloc[first_off - 1] == week["saturday"].iloc[first_off] == 1
    assert week["sunday"].iloc[first_off + 1] == week["monday"].iloc[(first_off + 2) % 7] == 1

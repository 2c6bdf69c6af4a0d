"""Stations in GasLib's files and in the native tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from station_cases import line, turbine, vendor_map

import gaszoo
from gaszoo.elements import machine
from gaszoo.formats.gaslib_xml import CELSIUS, converted, parse


def unit_rows(net):
    rows = net.stations.machines
    return {net.stations.unit_ids[int(row[machine.UNIT])]: row for row in rows}


def numbers(measurement):
    return {child.tag: float(child.get("value")) for child in measurement}


def point_at(row, flow_m3_s, head_kj_kg):
    """Through the inverse of the head's formula, at 50 bar and 40 kg/m3."""
    ratio = (1 + head_kj_kg / 125 * 0.3 / 1.3) ** (1.3 / 0.3)
    return machine.point_of(row, machine.Task(50.0, 40.0, 40 * flow_m3_s, ratio, 15.0))


@pytest.mark.parametrize("size", [582, 4197])
def test_gaslibs_points_are_met_to_the_fits_own_residuals(data, size):
    path = data / f"networks/gaslib-{size}/GasLib-{size}.cs"
    rows = unit_rows(gaszoo.read_network(path.with_suffix(".net")))
    known = pd.read_csv(data / "references/compressors/fit-residuals.csv")
    known = known[known["gaslib"] == size].set_index("compressor")
    for unit in parse(path).iter("turboCompressor"):
        row = rows[unit.get("id")]
        points = pd.DataFrame(
            numbers(measurement) | {"efficiency": float(group.get("value"))}
            for group in unit.findall("characteristicDiagramMeasurements/*")
            for measurement in group
        ).query("adiabaticHead > 0")
        at = points["volumetricFlowrate"], points["speed"]
        head_miss = machine.biquadratic(row, machine.HEAD_FIT, *at) / points["adiabaticHead"] - 1
        miss = machine.biquadratic(row, machine.EFFICIENCY_FIT, *at) - points["efficiency"]
        residuals = known.loc[unit.get("id")]
        assert np.sqrt((head_miss**2).mean()) <= 1.06 * residuals["head_rel_rms"] + 1e-12
        assert np.sqrt((miss**2).mean()) <= 1.06 * residuals["efficiency_abs_rms"]
        if residuals["head_rel_rms"] < 1e-12:
            asked = points[["volumetricFlowrate", "adiabaticHead"]].to_numpy()
            speeds_rpm = [point_at(row, *task).speed_rpm for task in asked]
            assert speeds_rpm == approx(points["speed"], rel=1e-5)


def test_gaslibs_drives_have_their_listed_power_and_fuel(data):
    path = data / "networks/gaslib-4197/GasLib-4197.cs"
    rows = unit_rows(gaszoo.read_network(path.with_suffix(".net")))
    root = parse(path)
    turned = {unit.get("drive"): rows[unit.get("id")] for unit in root.iter("turboCompressor")}
    power_misses = []
    fuel_misses = []
    for drive in root.iter("gasTurbine"):
        row = turned[drive.get("id")]
        for air in drive.iter("ambientTemperature"):
            for given in map(numbers, air):
                air_c = converted(drive, air, CELSIUS)
                power_kw = machine.biquadratic(row, machine.POWER_FIT, air_c, given["speed"])
                power_misses.append(power_kw / given["maximalPower"] - 1)
        for given in map(numbers, drive.findall("specificEnergyConsumptionMeasurements/*")):
            fuel_kw = machine.quadratic(row, machine.FUEL_FIT, given["compressorPower"])
            fuel_misses.append(fuel_kw / given["fuelConsumption"] - 1)
    assert (len(power_misses), len(fuel_misses)) == (272, 41)
    assert np.abs(power_misses).max() < 0.0046
    assert np.abs(fuel_misses).max() < 6e-5


def test_gaslibs_losses_fuel_nodes_and_configurations(data):
    net = gaszoo.read_network(data / "networks/gaslib-24")
    station = net.links.set_index("id").loc["CS2"]
    assert station[["inlet_drag_factor", "inlet_drag_bore_mm"]].tolist() == approx([18, 900])
    assert station["outlet_pressure_loss_bar"] == 2
    assert net.stations.by_id["CS2"].fuel_node == "N09"
    assert len(net.stations.configuration_names) == 6


@pytest.mark.parametrize("name", ["net", "net.xlsx"])
def test_gaslibs_stations_come_back_from_the_native_form(data, tmp_path, name):
    net = gaszoo.read_network(data / "networks/gaslib-582")
    gaszoo.write_network(net, tmp_path / name)
    back = gaszoo.read_network(tmp_path / name)
    assert back.stations.by_id == net.stations.by_id
    assert back.stations.machines == approx(net.stations.machines, rel=1e-12)


def test_a_vendors_tables_come_back_and_leave_with_their_network(tmp_path):
    net = line({"maps": vendor_map(), "drives": turbine()}, inlet_pressure_loss_bar=1 / 3)
    gaszoo.write_network(net, tmp_path)
    assert gaszoo.read_network(tmp_path) == net
    assert "format_version: 2" in (tmp_path / "gas.yaml").read_text()
    gaszoo.write_network(line(), tmp_path)
    assert gaszoo.read_network(tmp_path) == line() != net
    assert "format_version: 1" in (tmp_path / "gas.yaml").read_text()


def test_a_users_own_table_of_the_same_name_is_left_alone(tmp_path):
    (tmp_path / "units.csv").write_text("quantity,unit\nflow,kg/s\n")
    gaszoo.write_network(line(), tmp_path)
    with pytest.warns(UserWarning, match="left out, as it has no column station"):
        assert gaszoo.read_network(tmp_path) == line()
    assert "quantity" in (tmp_path / "units.csv").read_text()


@pytest.mark.parametrize("text", ["", "unit,speed_rpm,flow_m3_s,head_kj_kg,efficiency\n"])
def test_a_failed_export_of_a_map_is_not_taken_for_no_map(tmp_path, text):
    gaszoo.write_network(line(), tmp_path)
    (tmp_path / "maps.csv").write_text(text)
    with pytest.raises(gaszoo.InputError, match=r"maps\.csv: .*(empty|no rows)"):
        gaszoo.read_network(tmp_path)


def test_a_sheet_as_a_vendor_saves_it(tmp_path):
    gaszoo.write_network(line(), tmp_path)
    points = vendor_map().sample(frac=1, random_state=0)
    sheet = {
        "Unit": points["unit"],
        "Speed (rpm)": points["speed_rpm"],
        "Inlet flow (m³/h)": 3600 * points["flow_m3_s"],
        "Isentropic head (m)": points["head_kj_kg"] / 9.80665e-3,
        "Efficiency (%)": 100 * points["efficiency"],
    }
    text = pd.DataFrame(sheet).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "Maps.csv").write_text(f"Test curves\n\n{text}", encoding="utf-8")
    expected = line({"maps": vendor_map()}).stations.machines
    assert gaszoo.read_network(tmp_path).stations.machines == approx(expected, rel=1e-6, abs=1e-9)


def test_one_speed_line_is_spread_by_the_fan_laws():
    units = pd.DataFrame([{"id": "c", "station": "c", "min_speed_rpm": 6000}])
    one = line({"units": units, "maps": vendor_map().query("speed_rpm == 10000")})
    expected = line({"maps": vendor_map()}).stations.machines
    assert one.stations.machines == approx(expected, rel=1e-6, abs=1e-8)


def test_a_compressor_that_is_taken_out_takes_its_map_along():
    net = line({"maps": vendor_map(), "drives": turbine()})
    assert net.replace(links=net.links).stations.by_id
    assert not net.replace(links=net.links.query("id != 'c'")).stations.by_id


def slipped():
    points = vendor_map()
    points.loc[5, "head_kj_kg"] *= 10
    return points


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"maps": vendor_map("p")}, "maps: 'p' is not a compressor"),
        ({"maps": vendor_map().assign(efficiency=80)}, "row 0: efficiency is 80, outside"),
        ({"maps": vendor_map().drop(columns="speed_rpm")}, "column speed_rpm is missing"),
        ({"maps": vendor_map()[2:]}, "the line at 6000 rpm needs 3 points"),
        ({"maps": slipped()}, "row 5: head_kj_kg is"),
        (
            {"maps": vendor_map().rename(columns={"flow_m3_s": "flow_nm3_h"})},
            "column flow_nm3_h is not one that gaszoo reads",
        ),
        ({"maps": vendor_map(), "drives": turbine("x")}, "drives: there is no unit x"),
        ({"units": pd.DataFrame([{"id": "k", "station": "c"}])}, "unit k: give it just one of"),
        ({"map": vendor_map()}, "Did you mean 'maps'"),
    ],
)
def test_bad_tables_are_named_with_place_and_cause(tables, message):
    with pytest.raises(gaszoo.InputError, match=message):
        line(tables)

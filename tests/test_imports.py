"""What GasLib, MATGAS and pandapipes files say is what gets simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe
from pytest import approx

import gaszoo
from gaszoo.cli.main import main

GASLIB = """<network><nodes>
<source id="s"><height value="0"/><pressureMax unit="bar" value="70"/>
<calorificValue value="34.9"/><normDensity value="0.82"/><molarMass value="18.3"/></source>
<innode id="j"><height value="1000"/></innode>
<sink id="u"><height value="1000"/><pressureMin value="20"/></sink>
</nodes><connections>
<pipe id="p" from="s" to="j"><length unit="km" value="20"/><diameter value="0.6"/>
<flowMin value="-900"/><flowMax value="360"/><pressureMax unit="bar" value="50"/></pipe>
<shortPipe id="t" from="j" to="u"/>
</connections></network>"""
MATGAS = """function mgc = line
mgc.temperature = 288.15;
mgc.gas_molar_mass = 0.018;
mgc.compressibility_factor = 0.8;
mgc.junction = [
1 3e6 7e6 6e6 1 1 'a line'
2 3e6 7e6 3e6 0 1 'a line'
];
mgc.pipe = [1 1 2 0.5 50000 0.01 3e6 7e6 1];
mgc.delivery = [1 2 0 40 40 0 1];
"""
PER_UNIT = """mgc.temperature = 288.15; mgc.gas_molar_mass = 0.018;
mgc.is_per_unit = 1; mgc.base_pressure = 2e6; mgc.base_length = 5000; mgc.base_flow = 80;
mgc.junction = [1, 1.5, 3.5, 3, 1, 1; 2, 1.5, 3.5, 1.5, 0, 1];
mgc.pipe = [1 1 2 0.5 10 0.01 ... the limits
1.5 3.5 1];
mgc.delivery = [1 2 0 0.5 0.5 0 1];
"""


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def nomination(tmp_path, amount, bounds="", more=""):
    nodes = f'<node type="entry" id="s">{amount}</node>'
    nodes += f'<node type="exit" id="u">{bounds}{amount}</node>{more}'
    return saved(tmp_path, "a.scn", f"<boundaryValue><scenario>{nodes}</scenario></boundaryValue>")


def pressures(path):
    net, commands = gaszoo.read_case(path)
    return gaszoo.simulate(net, commands).filter(like=".pressure_").iloc[0]


def test_gaslib_limits_and_calorific_value(tmp_path):
    net = gaszoo.read_network(saved(tmp_path, "a.net", GASLIB))
    assert net.node["max_pressure_bar"][:2].tolist() == [50, 50]
    assert net.node["min_pressure_bar"][2] == approx(20.8988, abs=1e-4)
    assert net.link["capacity_kg_s"][0] == approx(250 * 0.82)
    assert net.gas.gross_mj_kg == approx(34.9 / 0.82)


@pytest.mark.parametrize(
    "amount",
    [
        '<flow bound="both" value="50"/>',
        '<flow bound="both" unit="1000m_cube_per_hour" value="180"/>',
        '<power bound="both" value="1745000"/>',
        '<power bound="lower" unit="MW" value="1745"/><power bound="upper" unit="mW" '
        'value="1745e9"/>',
    ],
)
def test_nominations_in_any_unit(tmp_path, amount):
    net = gaszoo.read_network(saved(tmp_path, "a.net", GASLIB))
    plan = gaszoo.plan_nomination(net, nomination(tmp_path, amount))
    assert plan.schedule["u.demand_kg_s"].iloc[0] == approx(50 * 0.82)
    assert plan.schedule["s.set_pressure_bar"].iloc[0] <= 50
    assert plan.violations.empty and "as nominated" in plan.notes[-1]


@pytest.mark.parametrize(
    ("bounds", "more", "node"),
    [
        ('<pressure bound="lower" value="55"/>', "", "u"),
        ('<contractPressureMin value="55"/>', "", "u"),
        ("", '<innode id="j"><pressure bound="lower" value="55"/></innode>', "j"),
    ],
)
def test_plan_fails_when_a_nominated_bound_is_crossed(tmp_path, capsys, bounds, more, node):
    scenario = nomination(tmp_path, '<flow bound="both" value="50"/>', bounds, more)
    net, output = saved(tmp_path, "a.net", GASLIB), tmp_path / "plan.csv"
    with pytest.raises(SystemExit, match="limit"):
        main(["plan", str(net), str(scenario), "--output", str(output)])
    assert f"{node} below_min_pressure" in capsys.readouterr().err and output.exists()


def test_a_plan_says_by_how_much_each_flow_changed():
    net = network(pipe("p", "s", "u"))
    asked = pd.DataFrame({"inflow_nm3_s": [700, -900], "max_pressure_bar": 60}, ["s", "u"])
    plan = gaszoo.plan_nomination(net, asked)
    states = gaszoo.simulate(net, plan.schedule[:1]).iloc[0]
    flows = states[["u.delivered_kg_s", "s.injection_kg_s"]].to_numpy()
    assert plan.changes["planned_kg_s"].to_numpy() == approx(flows)
    assert f"({plan.scale - 1:+.1%})" in " ".join(plan.notes)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(
    "text",
    [
        MATGAS,
        PER_UNIT,
        MATGAS.replace("'a line'", "'Jo''s [north]; 50% = {ours}'"),
        MATGAS + "%column_names% id cost\nmgc.price_zone = [1 2.5];",
        MATGAS + "mgc.resistor = [1 1 2 5e14 1 1];",
        MATGAS + "%{\nmgc.valve = [1 1 2 1];\n%}\n% mgc.valve = [1 1 2 1];",
        MATGAS.replace("'\n]", "'\n3 3e6 7e6 3e6 0 0\n]") + "mgc.valve = [1 1 3 1];",
    ],
)
def test_matgas_against_the_textbook_pipe_of_an_ideal_gas(tmp_path, text):
    loss = 0.01 * 50e3 / 0.5 * 8.3145 * 288.15 / 0.018 * (40 / (np.pi * 0.25**2)) ** 2
    expected = np.sqrt(60**2 - loss / 1e10)
    assert pressures(saved(tmp_path, "a.m", text))["2.pressure_bar"] == approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MATGAS + "%column_names% id junction_id\nmgc.well = [1 2];", "cannot model well 1"),
        (MATGAS + "mgc.pipe(1, 5) = 9;", "is code"),
        (MATGAS[:-4], "delivery is not closed"),
        (MATGAS + "mgc.is_per_unit = 1;", "no mgc.base_pressure"),
    ],
)
def test_matgas_that_cannot_be_read_rightly(tmp_path, text, message):
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.read_network(saved(tmp_path, "a.m", text))


def pandapipes(tmp_path, options=None, **tables):
    """Junctions a, b and c, a grid at a, and a pipe from a to b. `tables` add rows."""
    line = {"length_km": 2, "diameter_m": 0.1, "k_mm": 0.1, "loss_coefficient": 0}
    net = {
        "junction": [{"name": name, "height_m": 0, "tfluid_k": 283} for name in "abc"],
        "ext_grid": [{"junction": 0, "p_bar": 10, "type": "pt"}],
        "pipe": [line | {"from_junction": 0, "to_junction": 1}],
    }
    for name, rows in tables.items():
        net[name] = net.get(name, []) + rows
    for name, rows in net.items():
        net[name] = {"_class": "DataFrame", "_object": pd.DataFrame(rows).to_json(orient="split")}
    laws = {"density": 0.8, "viscosity": 1e-5, "compressibility": 1, "hhv": 11.79}
    fluid = {"is_gas": True, "all_properties": {name: {"value": x} for name, x in laws.items()}}
    whole = net | {"fluid": fluid, "user_pf_options": options}
    return saved(tmp_path, "a.json", json.dumps({"_object": whole}))


B_TO_C = {"from_junction": 1, "to_junction": 2}
FITTING = {"diameter_m": 0.1, "loss_coefficient": 300}


def sink(kg_s):
    return {"junction": 2, "mdot_kg_per_s": kg_s, "scaling": 1}


@pytest.mark.parametrize(
    "link",
    [
        {"pipe": [B_TO_C | FITTING | {"length_km": 0}]},
        {"pipe": [B_TO_C | FITTING | {"length_km": 0, "loss_coefficient": 100, "sections": 3}]},
        {"valve": [B_TO_C | FITTING | {"opened": True}]},
        {"press_control": [B_TO_C | FITTING | {"control_active": False}]},
    ],
)
def test_pandapipes_losses_act_at_the_mean_pressure(tmp_path, link):
    _, inlet, outlet, *_ = 1e5 * pressures(pandapipes(tmp_path, sink=[sink(0.4)], **link))
    density = 0.8 * (inlet + outlet) / 2 / 101325 * 273.15 / 283
    assert inlet - outlet == approx(300 * (0.4 / (np.pi * 0.05**2)) ** 2 / 2 / density, rel=1e-3)


@pytest.mark.parametrize(("kg_s", "ratio"), [(0.2, 1.2), (-0.2, 1)])
def test_pandapipes_compressors_stand_open_to_reverse_flow(tmp_path, kg_s, ratio):
    unit = B_TO_C | {"pressure_ratio": 1.2}
    _, inlet, outlet = pressures(pandapipes(tmp_path, sink=[sink(kg_s)], compressor=[unit]))
    assert outlet / inlet == approx(ratio)


def test_pandapipes_options_and_oddities(tmp_path):
    path = pandapipes(
        tmp_path,
        {"friction_model": "Nikuradse()"},
        ext_grid=[{"junction": 0, "p_bar": 14, "type": "p"}],
        sink=[sink(None), sink(0.1)],
        press_control=[
            B_TO_C | {"control_active": True, "controlled_junction": 2, "controlled_p_bar": 20}
        ],
    )
    with pytest.warns(UserWarning) as caught:
        net, commands = gaszoo.read_case(path)
    said = " ".join(str(warning.message) for warning in caught)
    assert "mean, 12 barg" in said and "sink 0" in said and "cannot reach" in said
    assert commands.iloc[0, :2].tolist() == approx([13.01325, 0.1])
    assert net.gas.friction == "nikuradse" and net.gas.gross_mj_kg == approx(3.6 * 11.79)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("file", "bar"),
    [
        ("pp-hydrogen/net.json", 30.568),
        ("pp-losses-and-options/idle_press_control_loss.json", 3.4906),
        ("pp-losses-and-options/zero_pipe_loss.json", 3.8220),
        ("pp-losses-and-options/nikuradse_object.json", 3.7044),
    ],
)
def test_against_pandapipes_own_results(data, file, bar):
    """From version 0.18, with Colebrook's friction unless the file names another."""
    assert pressures(data / "failing" / file).iloc[-1] == approx(bar, abs=1e-3)

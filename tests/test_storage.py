"""Storage sites: in the simulator, in forecasts, in files and in supply assurance."""

import json

import numpy as np
import pandas as pd
import pytest
from builders import link, network, pipe, schedule
from pytest import approx

import gaszoo
from gaszoo.formats.read import read_file

pytestmark = pytest.mark.filterwarnings("ignore::gaszoo.CurtailmentWarning")
SITE = {"kind": "storage", "working_gas_t": 500, "inventory_t": 200}
SITE |= {"max_withdrawal_kg_s": 30, "max_injection_kg_s": 20}


def with_site(source=None, **site):
    return network(
        pipe("p", "s", "a"),
        pipe("q", "a", "u", km=10),
        link("t", "short_pipe", "store", "a"),
        store=SITE | site,
        s=source or {},
        u={"min_pressure_bar": 40},
    )


def day(net, commands, rows=13):
    plan = schedule({"s.set_pressure_bar": 60, "u.demand_kg_s": 50} | commands, rows, minutes=60)
    return gaszoo.simulate(net, plan)


def test_the_withdrawal_rate_falls_with_the_inventory():
    states = day(with_site(withdrawal_when_empty=0.3), {"store.supply_kg_s": 40}, rows=5)
    # d held / dt = -30 (0.3 + 0.7 held / working)
    offset_kg = 0.3 / 0.7 * 5e5
    held_kg = (2e5 + offset_kg) * np.exp(-30 * 0.7 / 5e5 * 3600 * np.arange(5)) - offset_kg
    assert states["store.inventory_kg"].to_numpy() == approx(held_kg, abs=300)
    assert states["store.injection_kg_s"].to_numpy() == approx(9 + 21 * held_kg / 5e5, rel=3e-3)


@pytest.mark.parametrize(
    ("command", "flow_kg_s", "last_kg"),
    [
        ({"store.supply_kg_s": 25}, 25, 0),
        ({"store.supply_kg_s": -50}, -20, 5e5),
        ({"store.set_pressure_bar": 70}, 30, 0),
        ({"store.set_pressure_bar": 20}, -20, 5e5),
    ],
)
def test_it_stops_when_it_is_empty_or_full(command, flow_kg_s, last_kg):
    states = day(with_site(), command)
    held_kg = (2e5 - flow_kg_s * 3600 * np.arange(13)).clip(0, 5e5)
    assert states["store.inventory_kg"].to_numpy() == approx(held_kg, abs=1)
    assert states["store.inventory_kg"].iloc[-1] == approx(last_kg, abs=1e-3)
    assert states["store.injection_kg_s"].iloc[[0, -1]].tolist() == approx([flow_kg_s, 0])


def test_a_run_goes_on_from_the_inventory_of_its_state():
    net = with_site()
    whole = day(net, {"store.supply_kg_s": 3})
    plan = whole.filter(regex="set_|demand|supply")[6:]
    rest = gaszoo.simulate(net, plan, state=whole)
    assert rest["store.inventory_kg"].to_numpy() == approx(whole["store.inventory_kg"][6:])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_forecast_starts_from_the_metered_inventory(model, is_sparse):
    truth = day(with_site(inventory_t=400), {"store.supply_kg_s": 12})
    commands = list(truth.filter(regex="set_|demand|supply"))
    history = truth[[*commands, "u.pressure_bar", "store.inventory_kg"]] if is_sparse else truth
    history = history[:7].rename(columns={"store.inventory_kg": "store.inventory_t"})
    history["store.inventory_t"] /= 1e3
    history.iloc[-1, history.columns.get_loc("store.inventory_t")] = -9999
    forecast = model.forecast(history, truth[commands][7:], network=with_site())
    held_t = truth["store.inventory_kg"][7:] / 1e3
    assert forecast.point["store.inventory_t"].to_numpy() == approx(held_t, abs=0.1)
    assert "supply_held_back" in forecast.violations["kind"].tolist()


def test_an_injection_is_no_command_for_a_site():
    with pytest.raises(gaszoo.InputError, match="could run either way"):
        day(with_site(), {"store.injection_kg_s": 5})


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"working_gas_t": None}, "store: a storage needs a working_gas_kg"),
        ({"inventory_t": None}, "store: a storage needs an inventory_kg"),
        ({"inventory_t": 600}, "no more inventory than its working gas"),
    ],
)
def test_a_bad_site_is_refused(site, message):
    with pytest.raises(gaszoo.InputError, match=message):
        with_site(**site)


def test_a_plain_source_keeps_a_stated_working_gas_as_a_note():
    with pytest.warns(UserWarning, match="no node has the kind storage: working_gas_gwh"):
        net = network(pipe("p", "s", "u"), s={"working_gas_gwh": 900})
    assert net.nodes["working_gas_gwh_note"][0] == 900
    with pytest.raises(gaszoo.InputError, match=r"s has working_gas_kg.*make its kind storage"):
        with_site(source={"working_gas_t": 900})


def test_a_site_comes_back_from_the_native_form(tmp_path):
    net = with_site(source={"max_injection_kg_s": 70}, intake_when_full=0.4)
    rates = net.nodes.set_index("id")[["max_supply_kg_s", "max_intake_kg_s"]].fillna(0)
    assert rates.loc[["s", "store"]].to_numpy().tolist() == [[70, 0], [30, 20]]
    gaszoo.write_network(net, tmp_path)
    assert "store,storage" in (tmp_path / "nodes.csv").read_text()
    assert gaszoo.read_network(tmp_path) == net


def test_matgas_storage_has_the_rate_of_its_well(data):
    net, plan = gaszoo.read_case(data / "networks/matgas/case-6-storage.m")
    site = net.nodes.set_index("id").loc["storage1"]
    assert site[["working_gas_kg", "inventory_kg"]].tolist() == approx([2.7e8, 1.46e8])
    assert plan["storage1.supply_kg_s"].item() == 0

    # The same well as a vertical pipe, from the full reservoir up to the least well-head pressure.
    nodes = pd.DataFrame({"id": ["s1", "s2"], "kind": "source", "elevation_m": [-3962.4, 0]})
    well = pd.DataFrame([pipe("well", "s1", "s2", 3.9624, 304.8, friction_factor=0.015)])
    pressures = schedule({"s1.set_pressure_bar": 94.1135, "s2.set_pressure_bar": 15}, rows=1)
    states = gaszoo.simulate(gaszoo.Network(nodes, well, net.gas), pressures, cell_km=0.02)
    assert site["max_supply_kg_s"] == approx(states["well.inflow_kg_s"].item(), rel=1e-3)


def test_a_bounded_mass_storage_of_pandapipes_is_a_site(data, tmp_path):
    saved = json.loads(
        (data / "networks/pandapipes/format-versions/example_0.14.0_gas.json").read_text()
    )
    table = saved["_object"]["mass_storage"]
    table["_object"] = table["_object"].replace("0.0,0.0,null", "300.0,100.0,900.0")
    saved["_object"] = {name: part for name, part in saved["_object"].items() if name != "pump"}
    (tmp_path / "net.json").write_text(json.dumps(saved))
    with pytest.warns(UserWarning, match="controller"):
        net, plan = read_file(tmp_path / "net.json")
    site = net.nodes.set_index("id").loc["storage0"]
    assert site[["kind", "working_gas_kg", "inventory_kg"]].tolist() == ["storage", 800, 200]
    assert plan["storage0.supply_kg_s"].item() == -0.07


@pytest.mark.parametrize(
    ("inventory_t", "lasting_kg_s", "is_short"), [(0, 0, True), (432, 5, True), (5000, 30, False)]
)
def test_supply_assurance_counts_what_a_site_can_keep_up(inventory_t, lasting_kg_s, is_short):
    source = {"max_supply_kg_s": 30, "max_pressure_bar": 60}
    net = with_site(source, working_gas_t=9000, inventory_t=inventory_t)
    found = gaszoo.assess(net, schedule({"u.demand_kg_s": 50}, rows=24, minutes=60))
    assert found.storage["lasting_rate_kg_s"].item() == approx(lasting_kg_s, abs=1e-6)
    assert found.satisfaction_before["u"].item() == approx(min((30 + lasting_kg_s) / 50, 1))
    assert found.verdict.chance_low_pressure == is_short

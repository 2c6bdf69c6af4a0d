"""Faults are put into the simulator, and must come back out of the meters' readings."""

import numpy as np
import pandas as pd
import pytest

import gaszoo
from gaszoo.scenarios.faults import WornNetwork

HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def worn():
    return WornNetwork(3, clean_days=6, record_days=3)


@pytest.fixture(scope="module")
def tuned(model, worn):
    return tune(model, worn.clean, worn.network)


def tune(model, record, network):
    return gaszoo.finetune(model, record, network=network, steps=80, progress=False)


def named(findings):
    return list(zip(findings["kind"], findings["element"], strict=True))


def pressure_error(model, worn, case, hours_after):
    row = case.record.index.get_loc(worn.since + hours_after * HOUR)
    history = pd.concat([worn.clean, case.record[:row]])
    forecast = model.forecast(history, case.plan[row : row + 12], network=worn.network)
    truth = case.truth.filter(like=".pressure_")[row : row + 12]
    return forecast, (forecast.point[truth.columns] / truth - 1).abs().mean(axis=None)


@pytest.mark.parametrize("name", ["none", "cold_spell", "glitches", "logged_valve", "logged_stop"])
def test_a_sound_record_has_no_findings(model, tuned, worn, name):
    for one in (model, tuned):
        findings = gaszoo.diagnose(one, worn.case(name).record, network=worn.network)
        assert findings.empty
    assert {"kind", "element", "since", "noticed", "size", "unit"} <= set(findings)


@pytest.mark.parametrize(
    "name", ["drift", "bias", "frozen", "valve", "trip", "set_point", "stale", "blank"]
)
def test_each_fault_is_named(tuned, worn, name):
    case = worn.case(name)
    findings = gaszoo.diagnose(tuned, case.record, network=worn.network)
    assert named(findings) == [(case.answer.kind, case.answer.element)]
    found = findings.iloc[0]
    assert abs(found["since"] - worn.since) <= (6 if name == "drift" else 1) * HOUR
    assert worn.since <= found["noticed"] <= worn.since + 12 * HOUR
    if name in ("drift", "bias", "set_point"):
        assert found["unit"] == case.answer.unit
        assert found["size"] == pytest.approx(case.answer.size, rel=0.2)


def test_gas_that_comes_from_nowhere_is_a_demand_meter_reading_high(tuned, worn):
    record = worn.case("none").record
    largest = record.filter(like=".demand_").mean().idxmax()
    record.loc[worn.since :, largest] *= 1.2
    (found,) = gaszoo.diagnose(tuned, record, network=worn.network).itertuples()
    assert (found.kind, f"{found.element}.demand_kg_s", found.unit) == ("meter", largest, "%")
    assert found.size == pytest.approx(20, abs=3)


def test_a_leak_is_found_in_time_and_sized_in_the_records_unit(tuned, worn):
    case = worn.case("leak")
    flows = case.record.filter(like="_kg_s").columns
    in_kg_h = case.record.assign(**{name: 3600 * case.record[name] for name in flows})
    in_kg_h = in_kg_h.rename(columns=lambda name: name.replace("_kg_s", "_kg_h"))
    early = gaszoo.diagnose(tuned, in_kg_h[: worn.since + 4 * HOUR], network=worn.network)
    assert early["kind"].tolist() == ["leak"]
    (found,) = gaszoo.diagnose(tuned, in_kg_h, network=worn.network).itertuples()
    assert found.unit == "kg_h"
    assert found.size == pytest.approx(3600 * case.answer.size, rel=0.15)


@pytest.mark.parametrize("name", ["leak", "trip", "set_point", "bias"])
def test_what_is_found_goes_into_the_forecast(tuned, worn, name):
    _, sound = pressure_error(tuned, worn, worn.case("none"), 12)
    forecast, faulty = pressure_error(tuned, worn, worn.case(name), 12)
    assert len(forecast.findings) == 1
    assert faulty < 2 * sound


def test_a_meter_that_comes_right_again_is_listed_as_ended(tuned, worn):
    record = worn.case("none").record
    meter = record.filter(like=".pressure_").columns[2]
    record.loc[worn.since : worn.since + 10 * HOUR, meter] += 0.6
    (found,) = gaszoo.diagnose(tuned, record, network=worn.network).itertuples()
    assert f"{found.element}.pressure_bar" == meter
    assert abs(found.until - worn.since - 10 * HOUR) <= HOUR


@pytest.mark.parametrize("gap", ["blank rows", "missing rows", "blank demand"])
def test_an_outage_is_no_fault_and_hides_none(tuned, worn, gap):
    for name, kinds in (("none", []), ("set_point", ["compressor"])):
        record = worn.case(name).record
        columns = record.filter(like=".demand_" if gap == "blank demand" else ".").columns
        record.loc[worn.since - 6 * HOUR : worn.since + 8 * HOUR, columns] = np.nan
        record = record.dropna(how="all") if gap == "missing rows" else record
        assert gaszoo.diagnose(tuned, record, network=worn.network)["kind"].tolist() == kinds


def test_two_faults_are_told_apart(tuned, worn):
    case = worn.case("set_point")
    meter = case.record.filter(like=".pressure_").columns[0]
    case.record.loc[worn.since + 9 * HOUR :, meter] -= 0.7
    findings = gaszoo.diagnose(tuned, case.record, network=worn.network)
    assert named(findings) == [("compressor", case.answer.element), ("meter", meter.split(".")[0])]


@pytest.fixture(scope="module")
def quiet_days():
    network, typical = gaszoo.demo_case()
    variation = gaszoo.Variation(hours=30, stop_chance=0.0, close_chance=0.0, flow_spread=0.1)
    (plan,) = gaszoo.random_schedules(network, typical, variation=variation, seed=2)
    return network, plan


def every_state(network, plan, true_commands):
    states = gaszoo.simulate(network, true_commands)
    return plan.join(states.drop(columns=true_commands.columns))


@pytest.mark.parametrize("rows", [4, 40])
@pytest.mark.parametrize("fault", ["trip", "rupture"])
def test_complete_states_do_not_hide_a_fault(model, quiet_days, fault, rows):
    network, plan = quiet_days
    is_faulty = np.arange(len(plan)) >= 34
    changed = {"station.running": 1.0 - is_faulty}
    if fault == "rupture":
        changed = {"highlands.leak_kg_s": 15.0 * is_faulty}
    record = every_state(network, plan, plan.assign(**changed))
    forecast = model.forecast(record[40 - rows : 40], plan[40:52], network=network)
    expected = ("compressor", "station") if fault == "trip" else ("leak", "highlands")
    assert named(forecast.findings) == [expected]
    truth = record.filter(like=".pressure_bar")[40:52]
    np.testing.assert_allclose(forecast.point[truth.columns], truth, rtol=5e-3)


def test_a_tripped_unit_stays_stopped_until_the_plan_starts_it(model, quiet_days):
    network, plan = quiet_days
    rows = np.arange(len(plan))
    logged = plan.assign(**{"station.running": 1.0 * (rows != 44)})
    true = plan.assign(**{"station.running": 1.0 * ((rows < 34) | (rows > 44))})
    record = every_state(network, logged, true)
    point = model.forecast(record[:40], logged[40:52], network=network).point
    truth = record.filter(like=".pressure_bar")[40:52]
    np.testing.assert_allclose(point[truth.columns], truth, rtol=0.01)


def test_a_set_point_beyond_reach_is_learned(model, quiet_days):
    network, plan = quiet_days
    name = "station.set_outlet_pressure_bar"
    asked = plan.assign(**{name: 72 + 3 * np.sin(np.arange(len(plan)) / 3)})
    record = every_state(network, asked, asked.assign(**{name: asked[name].clip(upper=70.5)}))
    higher = asked[48:60].assign(**{name: 78.0})
    forecast = model.forecast(record[:48], higher, network=network)
    assert named(forecast.findings) == [("compressor", "station")]
    outlet = network.links.set_index("id").loc["station", "to"]
    np.testing.assert_allclose(forecast.point[f"{outlet}.pressure_bar"], 70.5, atol=0.3)


def test_a_record_without_meters_is_refused(model, quiet_days):
    network, plan = quiet_days
    with pytest.raises(gaszoo.InputError, match="no meter"):
        gaszoo.diagnose(model, plan, network=network)


def test_fine_tuning_keeps_a_leak_apart_from_the_offsets(model, worn, tmp_path):
    case = worn.case("leak", leak_share=0.05)
    record = pd.concat([worn.clean[-96:], case.record])
    tune(model, record[:-12], worn.network).save(tmp_path / "model")
    leaking = gaszoo.load(tmp_path / "model")
    assert (leaking.report.tables["meters"]["percent"].abs() < 2).all()
    (found,) = leaking.forecast(record[-24:], network=worn.network).findings.itertuples()
    assert found.kind == "leak"
    assert found.size == pytest.approx(case.answer.size, rel=0.15)


def test_fine_tuning_names_a_pipe_whose_bore_is_wrong(model):
    worn = WornNetwork(0, gaszoo.demo_case(), clean_days=1, record_days=4)
    links = worn.network.links
    links.loc[links["id"] == "trunk", "diameter_mm"] *= 1.3
    states = gaszoo.simulate(worn.true_network, worn.case("none").plan)
    record = worn.case("none").plan.join(states.filter(like=".pressure_bar"))
    report = tune(model, record, worn.network.replace(links=links)).report
    assert [note.split()[0] for note in report.notes if "bore" in note] == ["trunk"]


@pytest.mark.parametrize("is_tuned", [False, True])
def test_the_measured_line_has_no_findings(model, data, is_tuned):
    network = gaszoo.read_network(data / "measured" / "network")
    record = gaszoo.read_table(data / "measured" / "scada.csv")
    model = tune(model, record[: 3 * 288], network) if is_tuned else model
    assert gaszoo.diagnose(model, record, network=network).empty

"""Fine-tuning the surrogate on a network whose file is wrong, and estimating its state."""

import numpy as np
import pandas as pd
import pytest
from builders import node_imbalance
from references import relative_errors

import gaszoo
from gaszoo.cli.main import main

SCORED = r"\.(?:pressure|inflow|outflow)_"
METERS = [
    f"{n}.pressure_bar"
    for n in ("harbour", "suction", "power_plant", "highlands", "steelworks", "city_gate")
]
FIT_ROWS = 6 * 48


@pytest.fixture(scope="module")
def plant():
    """The file, and 8 days on a network with 20% more friction, and twice that in `trunk`."""
    network, typical = gaszoo.demo_case()
    links = network.links.assign(friction_factor=0.01)
    true = links.assign(friction_factor=np.where(links["id"] == "trunk", 0.02, 0.012))
    variation = gaszoo.Variation(hours=192, stop_chance=0.0, flow_spread=0.3)
    (schedule,) = gaszoo.random_schedules(network, typical, variation=variation, seed=1)
    states = gaszoo.simulate(network.replace(links=true), schedule)
    noise = 1 + 1e-3 * np.random.default_rng(0).normal(size=(len(states), len(METERS)))
    return network.replace(links=links), schedule.join(states[METERS] * noise), states


@pytest.fixture(scope="module")
def tuned(model, plant):
    return tune(model, plant[1][:FIT_ROWS], plant[0], 160)


def tune(model, table, network, steps=80):
    return gaszoo.finetune(model, table, network=network, steps=steps, progress=False)


def medians(model, network, scada, states, origins=range(FIT_ROWS, 370, 9)):
    found = []
    for row in origins:
        future = scada[row : row + 12].filter(regex=r"\.(?:set_|demand|supply|open|running)")
        point = model.forecast(scada[:row], future, network=network).point
        found.append(relative_errors(point, states.loc[future.index].filter(regex=SCORED)))
    return [100 * np.median(np.concatenate(part)) for part in zip(*found, strict=True)]


def test_it_finds_the_worn_pipe_and_leaves_the_original_alone(model, tuned, plant):
    pressure, flow = medians(tuned, *plant)
    assert pressure < 0.02 and flow < 0.3 and medians(model, *plant)[0] > 5 * pressure
    pipes, scores = tuned.report.tables["pipes"], tuned.report.scores
    assert pipes.index[0] == "trunk" and pipes.iloc[0, 0] == pytest.approx(2, rel=0.03)
    assert scores["after"].item() < scores["before"].item() < scores["last_value"].item()
    assert not model.calibration.friction and model.report is None


def test_it_is_saved_whole_and_kept_by_id_on_a_changed_network(tuned, plant, tmp_path):
    network, scada, states = plant
    tuned.save(tmp_path)
    again = gaszoo.load(tmp_path)
    assert str(again.report) == str(tuned.report)
    assert medians(again, *plant) == medians(tuned, *plant)
    spur = {
        "id": "spur",
        "kind": "pipe",
        "from": "fork",
        "to": "end",
        "length_km": 0.1,
        "diameter_mm": 100,
    }
    changed = network.replace(
        pd.concat([pd.DataFrame([{"id": "end", "kind": "junction"}]), network.nodes]),
        pd.concat([pd.DataFrame([spur]), network.links[::-1]]),
    )
    assert medians(again, changed, scada, states)[0] < 0.02


def test_faulty_meters(model, plant):
    network, scada, states = plant
    faulty, rng = scada.copy(), np.random.default_rng(1)
    faulty[METERS] = faulty[METERS].mask(rng.random((len(scada), len(METERS))) < 0.2)
    faulty["suction.pressure_bar"] += 0.5
    faulty.loc[scada.index[60:130], "steelworks.pressure_bar"] = 66.6
    faulty.loc[scada.index[[40, 90, 200]], "highlands.pressure_bar"] = 0, 9999, 75
    faulty.loc[scada.index[150], "city.demand_kg_s"] = 30_000
    tuned = tune(model, faulty[:FIT_ROWS].drop(scada.index[170:173]), network, 160)
    assert medians(tuned, network, faulty, states)[0] < 0.04
    assert tuned.calibration.offsets["suction.pressure_bar"] == pytest.approx(0.5, abs=0.1)
    notes = " ".join(tuned.report.notes)
    assert "highlands.pressure_bar (3)" in notes and "steelworks.pressure_bar (7" in notes


@pytest.mark.parametrize("supply_is_metered", [True, False])
def test_an_unmetered_user_is_estimated(model, plant, supply_is_metered):
    network, scada, states = plant
    scada = scada.drop(columns="highlands.demand_kg_s")
    if supply_is_metered:
        scada = scada.join(states["terminal.injection_kg_s"])
    with pytest.raises(gaszoo.InputError, match=r"highlands.*finetune"):
        model.forecast(scada[:50], network=network)
    tuned = tune(model, scada[:FIT_ROWS], network)
    assert "highlands" in tuned.report.notes[0]
    offtake = tuned.reconstruct(scada, network=network)["highlands.delivered_kg_s"][20:]
    true = states["highlands.delivered_kg_s"][20:]
    assert offtake.mean() == pytest.approx(true.mean(), rel=0.03 if supply_is_metered else 0.25)
    assert not supply_is_metered or offtake.corr(true) > 0.8
    assert medians(tuned, network, scada, states)[0] < 0.4


def test_tags_sampled_at_their_own_uneven_times(model, plant):
    network, scada, states = plant
    rng, columns = np.random.default_rng(2), []
    for name in METERS:
        times = scada.index[0] + pd.to_timedelta(np.sort(rng.uniform(0, 6 * 86400, 3000)), "s")
        columns.append(states[name].reindex(states.index.union(times)).interpolate("time")[times])
    table = pd.concat([scada[:FIT_ROWS].drop(columns=METERS), *columns], axis=1, sort=True)
    assert medians(tune(model, table, network, 40), *plant)[0] < 0.05


def test_a_fit_that_validates_worse_is_not_returned(model, plant):
    network, scada, _ = plant
    table = scada[:FIT_ROWS].copy()
    table.loc[table.index[200:], METERS] = (
        gaszoo.simulate(network, table.drop(columns=METERS))[METERS] + 1e-3
    )
    tuned = tune(model, table, network, 40)
    assert "unchanged" in tuned.report.notes[-1] and not tuned.calibration.friction


def test_intervals_cover_later_readings(tuned, plant):
    network, scada, _ = plant
    inside = []
    for row in range(FIT_ROWS, 370, 5):
        future = scada[row : row + 12]
        forecast = tuned.forecast(scada[:row], future.drop(columns=METERS), network=network)
        low, high = forecast.with_meter_noise().interval(0.9)
        assert (low <= high).all(axis=None)
        inside.append((low[METERS] <= future[METERS]) & (future[METERS] <= high[METERS]))
    assert 0.84 < np.mean(inside) < 0.96


def test_the_latest_readings_count_but_a_lone_spike_does_not(tuned, plant):
    network, scada, _ = plant
    name = "highlands.pressure_bar"

    def next_bar(rows):
        history = scada[:300].copy()
        history.loc[history.index[300 - rows :], name] -= 1
        return tuned.forecast(history, network=network).point[name].iloc[0]

    assert next_bar(3) - next_bar(0) == pytest.approx(-1, abs=0.2)
    assert next_bar(1) == pytest.approx(next_bar(0), abs=0.1)


def test_a_flow_meter_corrects_flows_and_mass_still_balances(model, plant):
    network, scada, states = plant
    history = scada[:200].join(states["north.inflow_kg_s"] + 2)
    plain, corrected = (model.forecast(h, network=network).point for h in (scada[:200], history))
    assert (corrected - plain)["north.inflow_kg_s"].iloc[0] == pytest.approx(2, abs=0.6)
    assert node_imbalance(network, corrected) < 1e-3


def test_reconstruction_keeps_measurements_and_fills_the_rest(tuned, plant):
    network, scada, states = plant
    record = tuned.reconstruct(scada, network=network)
    pd.testing.assert_frame_equal(record[scada.columns], scada)
    assert record.notna().all(axis=None)
    assert np.median(relative_errors(record, states.filter(regex=SCORED))[0]) < 0.06e-2


@pytest.mark.parametrize("has_commands", [True, False])
def test_without_measurements_it_trains_on_scenarios(model, has_commands):
    network, typical = gaszoo.demo_case()
    tuned = tune(model, typical if has_commands else None, network, 20)
    scores = tuned.report.scores
    assert "simulated" in tuned.report.title and (scores["after"] < scores["last_value"] / 50).all()


def test_mistakes(model, plant):
    network, scada, _ = plant
    for table, message in (
        (scada[:10], r"harbour.pressure_bar.*too few"),
        (scada.rename(columns={METERS[0]: "harbor.pressure_bar"}), "Did you mean 'harbour'"),
        (scada.assign(**{METERS[1]: scada[METERS[1]] / 10}), r"suction.pressure_bar.*unit"),
        (scada.assign(**{METERS[1]: scada[METERS[1]] * 100}), r"suction.pressure_bar.*unit"),
        (scada.assign(**{"city.demand_kg_s": 1e5}), r"city.demand_kg_s.*units"),
        (scada.drop(columns="terminal.set_pressure_bar"), "no command for terminal"),
    ):
        with pytest.raises(gaszoo.InputError, match=message):
            tune(model, table, network)


def test_the_command_line(plant, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(plant[0], "net")
    gaszoo.write_table(plant[1][:100], "scada.csv")
    for command in (
        "finetune surrogate-6h --data scada.csv --network net --output mine --steps 40",
        "reconstruct mine --data scada.csv --network net --output all.csv",
        "forecast mine --history scada.csv --network net --output f.csv --quantiles 0.05 0.95",
    ):
        main(command.split())
    assert "trunk" in capsys.readouterr().out and len(gaszoo.read_table("all.csv")) == 100
    assert (gaszoo.read_table("f-q0.95.csv") >= gaszoo.read_table("f.csv")).all(axis=None)


def test_the_worn_network(model, data):
    folder = data / "examples" / "worn"
    network = gaszoo.read_network(folder / "network")
    scada, true = (gaszoo.read_table(folder / name) for name in ("scada.csv", "true-states.csv"))
    tuned = tune(model, scada[: 14 * 48], network, None)
    pressure, flow = medians(tuned, network, scada, true, range(14 * 48 + 1, 800, 7))
    assert pressure < 0.02 and flow < 0.3


def test_the_measured_line(model, data):
    network = gaszoo.read_network(data / "measured" / "network")
    scada = gaszoo.read_table(data / "measured" / "scada.csv")
    tuned, bar = tune(model, scada[: 4 * 288], network, None), scada["outlet.pressure_bar"]
    ours, held = [], []
    for row in range(4 * 288, len(scada) - 72, 24):
        future = scada[row : row + 72][["inlet.set_pressure_bar", "outlet.demand_kg_s"]]
        point = tuned.forecast(scada[:row], future, network=network).point[bar.name]
        ours.append(point / bar[future.index] - 1)
        held.append(bar.iloc[row - 1] / bar[future.index] - 1)
    assert 10 * np.median(np.abs(ours)) < np.median(np.abs(held))

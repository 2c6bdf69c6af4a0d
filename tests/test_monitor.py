import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import gaszoo
from gaszoo.scenarios.faults import WornNetwork

HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def worn():
    return WornNetwork(0, gaszoo.demo_case(), clean_days=4, record_days=2)


@pytest.fixture(scope="module")
def sound(worn):
    return pd.concat([worn.clean, worn.case("none").record])


def fed(model, network, rows):
    monitor = gaszoo.Monitor(model, network=network)
    monitor.update(rows)
    return monitor


def test_row_by_row_it_forecasts_as_the_model_does(model, worn, sound):
    monitor = fed(model, worn.network, sound[:180])
    for row in range(180, 200):
        monitor.update(sound[row : row + 1] if row % 2 else sound.iloc[row])
    future = worn.case("none").plan[sound.index[200] :][:12]
    whole = model.forecast(sound[:200], future, network=worn.network)
    pressures = whole.point.filter(like=".pressure_")
    np.testing.assert_allclose(monitor.forecast(future).point[pressures.columns], pressures, 2e-4)
    np.testing.assert_allclose(
        monitor.state[pressures.columns], whole.state[pressures.columns], 2e-4
    )
    assert monitor.time == monitor.last_reading == monitor.state.name == sound.index[199]
    assert monitor.findings.empty


def test_it_notices_a_trip_as_it_happens_and_resumes_with_it(model, worn, tmp_path):
    case = worn.case("trip")
    since = case.answer.since
    monitor = fed(model, worn.network, pd.concat([worn.clean, case.record[:since]]))
    assert monitor.findings.empty
    for time in case.record[since : since + 3 * HOUR].index:
        monitor.update(case.record[time:time])
    (found,) = monitor.findings.itertuples()
    assert (found.kind, found.element) == ("compressor", case.answer.element)
    assert since < found.noticed <= since + HOUR

    monitor.save(tmp_path / "monitor")
    resumed = gaszoo.Monitor.resume(tmp_path / "monitor", model, network=worn.network)
    for one in (monitor, resumed):
        one.update(case.record[: since + 5 * HOUR])
    pd.testing.assert_frame_equal(resumed.findings, monitor.findings)
    np.testing.assert_allclose(resumed.state, monitor.state, rtol=1e-4, atol=0.02)
    true = case.truth.filter(like=".pressure_").loc[monitor.time]
    np.testing.assert_allclose(monitor.state[true.index], true, rtol=0.01)


def test_what_it_keeps_does_not_grow(model, worn, sound, tmp_path):
    step = sound.index[1] - sound.index[0]
    commands = sound.iloc[np.zeros(48 * 20, int)].filter(regex=r"\.(set_|demand|supply|open|run)")
    commands.index = sound.index[0] + step * np.arange(len(commands))
    monitor = fed(model, worn.network, commands[: 48 * 16])
    kept = []
    for rows in (48 * 17, 48 * 20):
        monitor.update(commands[:rows])
        monitor.save(tmp_path / "monitor")
        kept.append(pq.read_metadata(tmp_path / "monitor").num_rows)
    assert kept[0] == kept[1] < 48 * 16


def test_refused_rows_leave_it_as_it_was(model, worn, sound):
    monitor = fed(model, worn.network, sound[:20])
    state = monitor.state
    with pytest.raises(gaszoo.InputError, match="nowhere"):
        monitor.update(sound[20:22].assign(**{"nowhere.pressure_bar": 50.0}))
    with pytest.raises(gaszoo.InputError, match="time zone"):
        monitor.update(sound[20:22].tz_localize(None))
    pd.testing.assert_series_equal(monitor.state, state)
    monitor.update(sound[20:22])
    assert monitor.time == sound.index[21]


def test_it_says_when_it_has_too_few_rows(model, worn, sound):
    monitor = fed(model, worn.network, sound[:2])
    with pytest.raises(gaszoo.InputError, match="2 rows"):
        monitor.forecast()
    monitor.update(sound[2:4])
    assert len(monitor.forecast().point) == 12


def test_a_damaged_or_newer_file_is_refused(model, worn, sound, tmp_path):
    path = tmp_path / "monitor"
    fed(model, worn.network, sound[:20]).save(path)
    table = pq.read_table(path)
    newer = {b"gaszoo.monitor": b'{"format_version": 2}'}
    pq.write_table(table.replace_schema_metadata(newer), path)
    with pytest.raises(gaszoo.InputError, match="version 2"):
        gaszoo.Monitor.resume(path, model, network=worn.network)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(gaszoo.InputError, match="damaged"):
        gaszoo.Monitor.resume(path, model, network=worn.network)


def test_fewer_meters_see_only_larger_leaks(model, worn, sound):
    everything = fed(model, worn.network, sound).detectable_leaks()
    few = sound.drop(columns=sound.filter(regex=r"\.(injection|pressure)_").columns[:-1])
    little = fed(model, worn.network, few).detectable_leaks()
    assert everything.name == "kg_s"
    assert everything.median() < 0.05 * worn.throughput_kg_s
    assert little.median() > 1.5 * everything.median()


def test_ordinary_rows_are_not_searched_and_give_the_same_state(model, worn, sound, monkeypatch):
    quick = fed(model, worn.network, sound[:180])
    full = fed(model, worn.network, sound[:180])
    monkeypatch.setattr(full._estimator, "extended", lambda *_: None)
    unsearched = 0
    for row in range(180, 196):
        for monitor in (quick, full):
            monitor.update(sound[row : row + 1])
        unsearched += quick._estimate.lookout is not None
        np.testing.assert_allclose(quick.state, full.state, rtol=1e-4, atol=0.02)
    pd.testing.assert_frame_equal(quick.meters(), full.meters(), rtol=1e-4, atol=0.02)
    assert 8 <= unsearched < 16


@pytest.mark.parametrize("quantity", ["pressure", "demand"])
def test_a_spike_among_ordinary_rows_is_left_out(model, worn, sound, quantity):
    rows = sound[:185].copy()
    column = rows.filter(like=f".{quantity}_").columns[-1]
    rows.loc[rows.index[182], column] *= 4
    monitor = fed(model, worn.network, rows[:180])
    for row in range(180, 185):
        monitor.update(rows[row : row + 1])
    at_once = fed(model, worn.network, rows)
    pd.testing.assert_frame_equal(monitor.inputs, at_once.inputs)
    assert "spike" in monitor.inputs.to_string()

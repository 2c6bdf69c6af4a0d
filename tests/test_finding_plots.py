"""What the pictures of a diagnosis say, and where."""

import numpy as np
import pandas as pd
import pytest

import gaszoo
from gaszoo.results.map_layout import positions

TIMES = pd.date_range("2026-01-05", periods=96, freq="30min")
FINDINGS = pd.DataFrame(
    {
        "kind": ["leak", "valve", "meter", "stale"],
        "element": ["fork", "tie", "harbour", ""],
        "since": TIMES[40],
        "until": [pd.NaT, TIMES[60], pd.NaT, pd.NaT],
        "size": [1234.5, np.nan, np.nan, np.nan],
        "unit": ["nm3_h", "", "", ""],
    }
)


def test_findings_are_named_at_their_places():
    figure = gaszoo.plot_findings(gaszoo.demo_case().network, FINDINGS)
    places = {text.get_text(): tuple(text.xy) for text in figure.axes[0].texts}
    assert places["leak near fork: 1230 nm3/h"] == (160, 10)
    assert places["valve tie is not as logged (ended)"] == (248.5, 6)
    assert places["meter harbour is faulty"] == (40, -10)


def test_a_faulty_meter_comes_first_and_then_the_furthest_from_the_model():
    noise = np.random.default_rng(0).normal(0, 0.02, len(TIMES))
    offsets = {"city.pressure_bar": 0.0, "ring.pressure_bar": 0.5, "harbour.pressure_bar": 0.0}
    measured = pd.DataFrame({name: 50 + noise + bar for name, bar in offsets.items()}, TIMES)
    meters = pd.concat({"measured": measured, "modelled": 0 * measured + 50}, axis=1)
    figure = gaszoo.plot_meters(meters.swaplevel(axis=1), findings=FINDINGS)
    titles = [axes.get_title() for axes in figure.axes]
    assert [title.split(".")[0] for title in titles] == ["harbour", "ring", "city"]
    assert "+0.5" in titles[1]


@pytest.mark.parametrize("blind", [1, 13])
def test_blind_nodes_are_marked(tmp_path, blind):
    network = gaszoo.demo_case().network
    sizes = pd.Series(np.r_[[np.inf] * blind, np.ones(13 - blind)], network.node["id"])
    figure = gaszoo.plot_detectable_leaks(network, sizes, tmp_path / "map.png")
    (marks,) = (dots for dots in figure.axes[0].collections if dots.get_label() == "blind")
    assert np.array_equal(marks.get_offsets(), positions(network)[:blind])


def test_without_coordinates_no_two_nodes_are_drawn_on_one_spot():
    network = gaszoo.random_case(3).network
    place = positions(network.replace(nodes=network.nodes.drop(columns=["x", "y"])))
    apart = np.hypot(*(place[:, None] - place).T) + np.diag(np.full(len(place), np.inf))
    assert apart.min() > 1e-3 * np.ptp(place)

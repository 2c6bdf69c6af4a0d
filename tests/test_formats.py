"""Other programs' networks, and damaged files."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from builders import network, pipe, schedule
from hypothesis import given, settings
from hypothesis import strategies as st
from references import morgen

import gaszoo
from gaszoo.cli.main import main
from gaszoo.formats.pandapipes import read_tables
from gaszoo.tables.units import air_pressure_bar

MORGEN = "# type, in, out\nP,1,2,9000,0.6,50,0.00001\nC,2,3\nP,3,4,8000,0.5,-20,0.00001\n"
MATGAS = """function mgc = line
mgc.temperature = 288.15;
mgc.compressibility_factor = 0.9;
mgc.units = 'si';
mgc.junction = [
1 3e6 7e6 6e6 1 1 'a line'
2 3e6 7e6 3e6 0 1 'a line'
];
mgc.pipe = [
1 1 2 0.6 50000 0.01 3e6 7e6 1
];
mgc.delivery = [
1 2 0 10 10 0 1
2 2 0 5 5 0 1
];
"""


def pandapipes_text():
    def frame(**columns):
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        split = {"columns": list(columns), "index": list(range(len(rows))), "data": rows}
        return {"_module": "no.such.module", "_class": "DataFrame", "_object": json.dumps(split)}

    laws = {
        name: {"value": x}
        for name, x in (("density", 0.8), ("viscosity", 1e-5), ("compressibility", 1))
    }
    net = {
        "junction": frame(name=["a", "b"], height_m=[0, 0], tfluid_k=[283, 283]),
        "pipe": frame(
            from_junction=[0],
            to_junction=[1],
            length_km=[1],
            diameter_m=[0.1],
            k_mm=[0.1],
            loss_coefficient=[0],
        ),
        "ext_grid": frame(junction=[0], p_bar=[0.05], type=["pt"]),
        "sink": frame(junction=[1, 0], mdot_kg_per_s=[0.01, 0.02], scaling=[2, 1]),
        "fluid": {"is_gas": True, "all_properties": laws},
    }
    return json.dumps({"_object": net})


SAMPLES = {
    "n.net": MORGEN,
    "n.m": MATGAS,
    "n.json": pandapipes_text(),
    "t.csv": "time,tag,value\n2026-01-13 06:00,a,1.5\n2026-01-13 06:00,b,2\n2026-01-13 07:00,a,3\n",
    "w.csv": "time;a;b\n13.01.2026 06:00;1,5;2\n13.01.2026 07:00;2,5;3\n",
}


def test_small_files_of_each_format(tmp_path):
    for name in ("n.net", "n.m", "n.json"):
        (tmp_path / name).write_text(SAMPLES[name])
    nodes = gaszoo.read_network(tmp_path / "n.net").nodes
    assert nodes["kind"].tolist() == ["source", "junction", "junction", "user"]
    np.testing.assert_allclose(np.diff(nodes["elevation_m"]), [50, 0, -20], atol=0.01)
    assert gaszoo.read_case(tmp_path / "n.m").schedule.iloc[0].to_dict() == {
        "1.set_pressure_bar": 60,
        "2.demand_kg_s": 15,
    }
    expected = {"a.set_pressure_bar": 1.06325, "b.demand_kg_s": 0.02, "a_demand.demand_kg_s": 0.02}
    assert gaszoo.read_case(tmp_path / "n.json").schedule.iloc[0].to_dict() == pytest.approx(
        expected
    )


@pytest.mark.filterwarnings("ignore")
def test_every_sample_loads_or_names_what_cannot_be_modelled(data):
    patterns, refused = ("pandapipes/**/*.json", "morgen/*.net", "morgen/*/*.ini", "matgas/*.m"), []
    for path in (path for pattern in patterns for path in (data / "networks").glob(pattern)):
        try:
            net, commands = gaszoo.read_case(path)
        except gaszoo.InputError as error:
            refused.append(str(error).rpartition(": ")[2])
        else:
            assert commands is None or gaszoo.simulate(net, commands[:1]).notna().all(axis=None)
    assert sorted(refused) == ["cannot model pump 0"] * 3


def test_steady_results_match_stanet(data):
    paths = [
        p
        for p in data.glob("networks/pandapipes/stanet/*/*.json")
        if not read_tables(p)[0].get("pump")
    ]
    assert len(paths) == 19
    for path in paths:
        net, commands = gaszoo.read_case(path)
        if path.stem.endswith("_N"):
            net = net.replace(
                gas=gaszoo.Gas.from_settings(net.gas.settings() | {"friction": "nikuradse"})
            )
        bar = gaszoo.simulate(net, commands).filter(like=".pressure_").iloc[0]
        for ours, theirs in zip(bar, read_tables(path)[0]["junction"].values(), strict=False):
            if theirs["p_stanet"]:
                assert ours - air_pressure_bar(theirs["height_m"]) == pytest.approx(
                    theirs["p_stanet"], rel=1e-4
                )


@pytest.mark.parametrize(
    ("name", "case"), [("DeWS00/training", "belgium"), ("PamDB16/period", "triangle")]
)
def test_morgens_inputs_land_on_the_nodes_that_morgen_uses(data, name, case):
    ours, theirs = (
        gaszoo.read_case(data / "networks" / "morgen" / f"{name}.ini").schedule,
        morgen(case)[1],
    )
    assert list(ours) == list(theirs)


@pytest.mark.parametrize("target", ["folder", "book.xlsx"])
def test_convert_then_check_and_simulate(tmp_path, monkeypatch, capsys, target):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "n.m").write_text(MATGAS.replace("50000", "5000000"))
    main(["convert", "n.m", "--output", target])
    assert gaszoo.read_network(target).links["length_km"].item() == 5000
    main(["check", target, "--plot", "n.png"])
    assert "as if given in metres: pipe1" in capsys.readouterr().out
    main(["simulate", "n.m", "--output", "s.csv"])
    main(["check", "s.csv", "--network", target, "--plot", "s.png"])
    assert "Nothing looks wrong" in capsys.readouterr().out


def test_a_workbook_keeps_the_gas_and_ids_as_text(tmp_path):
    net = network(
        pipe("=1+1", "s", "u"), gas=gaszoo.Gas(composition={"methane": 0.9, "ethane": 0.1})
    )
    gaszoo.write_network(net, tmp_path / "n.xlsx")
    assert gaszoo.read_network(tmp_path / "n.xlsx") == net
    assert pd.read_excel(tmp_path / "n.xlsx", "links")["id"].item() == "'=1+1"


def test_check_finds_faults_in_a_table():
    table = schedule(
        {
            "s.set_pressure_bar": 50,
            "u.pressure_bar": 49,
            "x": [1] * 20 + [900] + [1] * 19,
            "u.demand_kg_s": np.nan,
        }
    )
    found = str(gaszoo.check(table.drop(table.index[30:35]), network(pipe("p", "s", "u"))))
    for text in (
        "stuck: u.pressure_bar",
        "spikes: x",
        "Empty: u.demand",
        "Gaps",
        "network: x",
        "no command for u",
    ):
        assert text in found


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,kind\n" + "a,user\n" * 1_100_000)
    with pytest.raises(gaszoo.InputError, match="limit of 1,000,000"):
        gaszoo.read_network(tmp_path)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("originals"), network(pipe("p", "s", "u"))
    gaszoo.write_network(net, folder)
    gaszoo.write_network(net, folder / "n.xlsx")
    for ending in ("xlsx", "parquet"):
        gaszoo.write_table(schedule({"a": [1, 2]}), folder / f"t.{ending}")
    return {path.name: path.read_bytes() for path in folder.iterdir()} | {
        name: text.encode() for name, text in SAMPLES.items()
    }


@settings(max_examples=400)
@given(st.integers(0, 10**9))
def test_damaged_files_raise_only_input_error(originals, tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("damaged")
    name = rng.choice(sorted(originals))
    content, native = bytearray(originals[name]), ("nodes.csv", "links.csv", "gas.yaml")
    for at in rng.integers(len(content), size=rng.integers(1, 4)):
        content[at : at + rng.choice([0, 1, 5, 10**6])] = rng.choice(
            [b"", b",", b"\n", b"-", b'"', b"e99", b"nan", b"[", b"0", b"\xff"]
        )
    for file in native:
        (folder / file).write_bytes(originals[file])
    (folder / name).write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            is_table = name[0] in "tw"
            found = (
                gaszoo.read_table(folder / name)
                if is_table
                else gaszoo.read_network(folder if name in native else folder / name)
            )
    except gaszoo.InputError as error:
        assert str(folder) in str(error)
    else:
        assert found.index.is_monotonic_increasing if is_table else len(found.link)

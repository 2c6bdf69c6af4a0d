import pickle
import re

import numpy as np
import pytest
from builders import link, network, pipe
from pytest import approx

import gaszoo

LINKS = "id,kind,from,to,length_km,diameter_mm\np,pipe,a,b,12.5,500\n"
NODES = "id,kind\na,source\nb,user\n"


def folder(path, nodes=NODES, links=LINKS, gas=None):
    for name, text in (("nodes.csv", nodes), ("links.csv", links), ("gas.yaml", gas)):
        if text is not None:
            (path / name).write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "links",
    [
        "Pipes of 2026\n\nID;Kind;From;To;Length (km);Diameter [mm]\r\n"
        ";;;;;\r\np; Pipe ;a;b;12,5;500\r\n",
        "\ufeffto\tfrom\tkind\tid\tdiameter_m\tlength_m\towner\nb\ta\tpipe\tp\t0.5\t12500\tus\n",
        'id,kind,from,to,length_m,diameter_mm\np,pipe,a,b,"12,500.0",500\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, links):
    assert gaszoo.read_network(folder(tmp_path)) == gaszoo.read_network(
        folder(tmp_path, links=links)
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES + "a,user\n"}, "nodes.csv: id a appears twice"),
        ({"nodes": NODES.replace("user", "usr")}, "b has kind 'usr'.*Did you mean 'user'"),
        ({"nodes": NODES.replace("source", "user")}, "no node is a source"),
        ({"nodes": NODES.replace("user", "user\0")}, "b has kind"),
        ({"nodes": None}, "nodes.csv: cannot read"),
        ({"nodes": ""}, "nodes.csv: the file is empty"),
        ({"links": LINKS.replace(",b,", ",c,")}, "links.csv: p runs to 'c', which is not a node"),
        ({"links": LINKS.replace("12.5", "long")}, "links.csv: line 2, column length_km: 'long'"),
        ({"links": LINKS.replace("12.5", "")}, "p: a pipe needs a length_km"),
        ({"links": LINKS.replace("500", "0.5")}, "p: a pipe needs a diameter_mm"),
        ({"links": LINKS.replace("length_km", "length")}, "column length needs a known unit"),
        (
            {"links": LINKS.replace(",", ";").replace("12.5", "1.250")},
            "decimal mark or a thousands",
        ),
        ({"gas": "temperature_c: 288"}, "gas.yaml: temperature_c is '288'"),
        ({"gas": "temprature_c: 5"}, "Did you mean 'temperature_c'"),
        ({"gas": "composition: {methane: 0.9}"}, "sum to 0.9000"),
        ({"gas": "composition: {metane: 1}"}, "unknown component 'metane'"),
        ({"gas": "format_version: 3"}, "newer gaszoo"),
        ({"gas": "a: [1"}, "not valid YAML"),
    ],
)
def test_bad_files_are_named_with_place_and_cause(tmp_path, files, message):
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.read_network(folder(tmp_path, **files))


def test_a_network_cannot_be_changed():
    net = network(pipe("p", "s", "u"))
    links = net.links
    links.loc[0, "length_km"] = 1
    assert net.links["length_km"][0] == 50 and net.replace(links=links) != net
    with pytest.raises(AttributeError):
        net.gas = gaszoo.Gas()
    with pytest.raises(ValueError, match="read-only"):
        net.link["length_km"][0] = 1


def test_a_written_network_reads_back_and_its_ids_stay_text(tmp_path):
    gas = gaszoo.Gas(composition={"methane": 0.9, "hydrogen": 0.1})
    net = network(pipe("=1+1", "s", "007"), link("v", "valve", "007", "u"), gas=gas)
    gaszoo.write_network(net, tmp_path)
    assert "\n'=1+1," in (tmp_path / "links.csv").read_text()
    assert gaszoo.read_network(tmp_path) == net == pickle.loads(pickle.dumps(net))


def test_real_gas_against_published_values():
    """Methane at 300 K and 10 MPa has a density of 75.18 kg/m3 (Setzmann and Wagner)."""
    for gas in (gaszoo.Gas(26.85, composition={"methane": 1}), gaszoo.Gas(26.85, 16.043)):
        assert 100 * np.polyval(gas.density_polynomial[::-1], 100) == approx(75.18, rel=2e-3)
        assert gas.reference_density_kg_m3("nm3") == approx(0.7175, rel=1e-3)
        assert gas.reference_density_kg_m3("sm3") == approx(0.6798, rel=1e-3)
    for name in ("aga8", "papay", "cnga"):
        assert gaszoo.Gas(compressibility=name).z(60) == approx(gaszoo.Gas().z(60), rel=0.025)


@pytest.mark.parametrize(
    "name", ["11", "24", "40", "134", "135", "582", "2607", "4197", "integration"]
)
def test_gaslib_counts(data, name):
    path = data / "networks" / f"gaslib-{name}"
    counts = dict(re.findall(r"'(\w+)': (\d+)", (path / "SOURCE.md").read_text()))
    net = gaszoo.read_network(path)
    assert len(net.node) + len(net.link) == sum(map(int, counts.values()))
    assert len(net.node.of_kind("user")) == int(counts["sink"])
    assert len(net.link.of_kind("regulator")) == int(counts.get("controlValve", 0))


def test_gaslib_mixed_units(data):
    net = gaszoo.read_network(data / "networks" / "gaslib-24" / "GasLib-24.net")
    pipes = net.links.query("kind == 'pipe'")
    assert (pipes["length_km"].min(), pipes["length_km"].max()) == approx((0.01, 100))
    assert (pipes["diameter_mm"].min(), pipes["diameter_mm"].max()) == approx((500, 2100))
    greek = gaszoo.read_network(data / "networks" / "gaslib-134")
    assert greek.gas.temperature_c == approx(16) and greek.links["roughness_mm"].max() == approx(
        0.008
    )
    assert greek.nodes["max_supply_kg_s"][0] == approx(178.707 / 3.6 * 0.7433)


def test_xml_entities_are_not_expanded(tmp_path):
    (tmp_path / "a.net").write_text('<!DOCTYPE n [<!ENTITY a "b">]><network>&a;</network>')
    with pytest.raises(gaszoo.InputError, match="not GasLib XML"):
        gaszoo.read_network(tmp_path / "a.net")


def test_the_paper_network_has_the_papers_counts():
    net, typical = gaszoo.paper_case()
    counts = net.nodes["kind"].value_counts().to_dict() | net.links["kind"].value_counts().to_dict()
    assert counts == {
        "source": 23, "user": 507, "junction": 1701, "short_pipe": 530,
        "pipe": 752, "valve": 1079, "regulator": 30, "compressor": 79,
    }  # fmt: skip
    assert typical.filter(like=".set_pressure_").shape[1] == 7
    assert gaszoo.find_violations(net, gaszoo.simulate(net, typical[:1], cell_km=20)).empty


def test_the_random_family_is_wide():
    cases = [gaszoo.random_case(seed) for seed in range(60)]
    lengths = np.concatenate([case.network.link["length_km"] for case in cases])
    pressures = [case.schedule["source0.set_pressure_bar"].iloc[0] for case in cases]
    loops = [len(case.network.link) - len(case.network.node) + 1 for case in cases]
    assert len({kind for case in cases for kind in case.network.link["kind"]}) == 6
    assert np.nanmin(lengths) < 0.02 and np.nanmax(lengths) > 300
    assert min(pressures) < 15 and max(pressures) > 130 and min(loops) == 0 and max(loops) > 10
    assert gaszoo.random_case(5).network == cases[5].network

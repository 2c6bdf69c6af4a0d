"""Architectures from outside: each trains, saves, loads and fine-tunes with no edit to gaszoo."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gaszoo.datamodules.surrogate import SurrogateData
from lightning import Trainer
from lightning.pytorch.utilities import move_data_to_device
from lightning_utilities import apply_to_collection
from test_contract import example, tiny
from torch import nn

import gaszoo
from gaszoo.cli.main import main
from gaszoo.models.surrogate.batch import joined_states
from gaszoo.models.surrogate.module import Surrogate
from gaszoo.training import architecture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "6-your-own-architecture.ipynb"
QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(architecture, "_REGISTERED", [])
    yield
    sys.modules.pop("their_nets", None)


def write_the_notebooks_network(edit=lambda code: code):
    cells = json.loads(NOTEBOOK.read_text())["cells"]
    code = next("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    Path("their_nets.py").write_text(edit(code))


def fit_through_the_command_line(name="SmallGraphNet", *options):
    recipe = {
        "model": {
            "class_path": "gaszoo.models.surrogate.module.Surrogate",
            "init_args": {"net": {"class_path": f"their_nets.{name}"}},
        },
        "data": {"class_path": "gaszoo.datamodules.surrogate.SurrogateData"},
    }
    Path("theirs.yaml").write_text(json.dumps(recipe))
    main(["fit", "--config=theirs.yaml", *tiny("surrogate-6h")[1:], *options])


@pytest.mark.slow
def test_a_graph_network_trains_saves_loads_fine_tunes_and_is_scored_beside_ours(model, day):
    write_the_notebooks_network()
    sized = ["--data.networks=12", "--data.scenarios=12", "--trainer.max_steps=90"]
    fit_through_the_command_line("SmallGraphNet", *sized, "--model.net.rounds=2")
    theirs = gaszoo.load("runs/version_0/model")
    assert theirs.net.settings == {"width": 16, "rounds": 2}

    network, schedule, states = day
    tuned = gaszoo.finetune(theirs, schedule[:1], network=network, steps=60, progress=False)
    tuned.save("tuned")
    data, trainer = SurrogateData("demo", scenarios=20, seed=5), Trainer(**QUIET)
    ours, before, after = (
        trainer.test(rival, data, verbose=False)[0]
        for rival in (model, theirs, gaszoo.load("tuned"))
    )
    assert ours["test/loss"] < after["test/loss"] < before["test/loss"]
    assert after["test/flow_median_pct"] < after["test/last_value_flow_median_pct"]

    # On a record with few meters, and from a history with as few.
    metered = states[[*schedule, *states.filter(like=".pressure").columns[::4]]]
    measured = gaszoo.finetune(theirs, metered, network=network, steps=8, progress=False)
    forecast = measured.forecast(metered[:12], schedule[12:24], network=network)
    pressures = forecast.point.filter(like=".pressure")
    assert (pressures / states[12:24][pressures.columns] - 1).abs().median(axis=None) < 0.05


def test_a_plugin_brings_the_architecture_of_a_saved_model(monkeypatch):
    write_the_notebooks_network()
    Surrogate(__import__("their_nets").SmallGraphNet(8)).save("model")
    architecture._REGISTERED.clear()
    del sys.modules["their_nets"]
    with pytest.raises(gaszoo.InputError, match="'SmallGraphNet' is unknown; import the code"):
        gaszoo.load("model")
    plugin = gaszoo.Plugin({}, architectures=["their_nets"])
    monkeypatch.setattr("gaszoo.zoo.registry.plugins", lambda: [plugin])
    assert gaszoo.load("model").net.encode.out_features == 8


@pytest.mark.parametrize(
    ("old", "new", "name", "message"),
    [
        ("@gaszoo.register", "", "SmallGraphNet", "decorate it with @gaszoo.register"),
        ("SmallGraphNet", "PaperNet", "PaperNet", "has that name"),
    ],
)
def test_a_network_that_could_not_be_saved_is_refused_before_it_trains(old, new, name, message):
    fails_if_run = "    def forward(self, batch):\n        raise AssertionError\n"
    write_the_notebooks_network(lambda code: f"{code.replace(old, new)}\n{fails_if_run}")
    with pytest.raises(SystemExit, match=message):
        fit_through_the_command_line(name)


def test_a_network_must_keep_its_tasks_contract():
    with pytest.raises(gaszoo.InputError, match=r"subclass of gaszoo\.SurrogateNet"):
        Surrogate(nn.Linear(1, 1))


class Shifted(gaszoo.CalorificNet):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(1, 2)

    def forward(self, batch):
        shift, scale = self.head(batch.features[..., :1]).unbind(-1)
        return batch.carried + 1e-3 * shift, 0.01 * scale.exp()


class Widened(gaszoo.DemandNet):
    def __init__(self):
        super().__init__()
        self.width = nn.Parameter(torch.ones(()))

    def forward(self, batch):
        scores = torch.special.ndtri(batch.base.new_tensor(self.levels)) * self.width.abs()
        return (batch.base[..., None] + batch.spread[..., None] * scores).clamp(min=0)


@pytest.mark.parametrize(
    ("name", "net"), [("calorific-15h", Shifted), ("demand-72h", Widened), ("load-40d", Widened)]
)
def test_the_other_tasks_take_a_network_with_only_forward(name, net, day):
    ours, (data, table, keywords) = gaszoo.load(name), example(name, day)
    theirs = type(ours)(gaszoo.register(net)())
    Trainer(max_steps=2, **QUIET).fit(theirs, data)
    gaszoo.finetune(theirs, table, steps=2, progress=False, **keywords).save("model")
    found, expected = (m.forecast(table, **keywords).point for m in (gaszoo.load("model"), ours))
    assert (found / expected - 1).abs().median(axis=None) < 0.2


def test_the_surrogates_batch_holds_what_the_tables_do_and_moves():
    data = SurrogateData("demo", scenarios=3, batch_size=1)
    data.setup("test")
    batch = data.batches("test")[0]
    network, window = batch.window.network, batch.window
    start, end = batch.edge_index
    # Each node's links carry away what it injects.
    flows = batch.truth.flow_kg_s[0, -1]
    leaving = torch.zeros(len(batch.nodes)).index_add(0, start, flows[:, 0])
    leaving = leaving.index_add(0, end, -flows[:, 1])
    set_bar, injection = batch.node_commands[0, -1].T
    np.testing.assert_allclose(leaving[set_bar == 0], injection[set_bar == 0], atol=0.01)
    np.testing.assert_allclose(
        batch.truth.pressure_bar[0, -1][set_bar > 0], set_bar[set_bar > 0], 1e-5
    )
    assert batch.links[:, 6].sum() == pytest.approx(network.links["length_km"].sum())
    joined = joined_states(network, batch.truth).numpy()
    np.testing.assert_allclose(joined[~np.isnan(joined)], window.truth[~np.isnan(joined)])

    devices = set()
    apply_to_collection(
        move_data_to_device(batch, "meta"), torch.Tensor, lambda x: devices.add(x.device.type)
    )
    assert devices == {"meta"}


def test_surrogate_states_after_an_origin_change_no_input():
    data = SurrogateData("demo", scenarios=3, batch_size=1)
    data.setup("test")
    windows = data.batches("test")
    before = windows[0]
    (scenario, row), *_ = windows.batches[0]
    scenario.states[row + 4 :] *= 2
    after = windows[0]
    assert not before.truth.pressure_bar.equal(after.truth.pressure_bar)
    torch.testing.assert_close(before[:7], after[:7], rtol=0, atol=0)

"""Downloads from a local server, plugins, stored formats, and many processes."""

import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from gaszoo.datamodules.surrogate import SurrogateData
from test_contract import tiny

import gaszoo
from gaszoo.cli.main import main
from gaszoo.training.saved import read_saved, write_saved
from gaszoo.zoo import download

ROOT, FIXTURES = Path(__file__).parents[1], Path(__file__).with_name("fixtures")


def command(*words, path=ROOT, **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(path)])}
    return subprocess.Popen(
        [sys.executable, *words],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def output_of(*words, **options):
    process = command(*words, **options)
    printed = process.communicate(timeout=300)[0]
    assert process.returncode == 0, printed
    return printed


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        status = self.server.outage(self.path)
        if status is None:
            return super().do_GET()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(b"<html>Please sign in</html>")

    def copyfile(self, source, output):
        self.server.asked.append(self.path)
        content = source.read()
        output.write(self.server.damage(content) if self.path.endswith("safetensors") else content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalogue")
    main(["catalogue", "--output", str(folder)])
    main(["catalogue", f"ours={FIXTURES / 'model-v1'}", "--output", str(folder)])
    return folder


@pytest.fixture
def server(hosted, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "cache_folder", lambda: tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=hosted)
    ) as server:
        server.asked, server.damage, server.url = (
            [],
            bytes,
            f"http://127.0.0.1:{server.server_port}",
        )
        server.outage = lambda path: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_one_setting_downloads_by_name_once_and_then_works_offline(server, monkeypatch, capsys):
    gaszoo.load("surrogate-6h")
    assert not server.asked
    monkeypatch.setenv("GASZOO_CATALOGUE", server.url)
    for name in [*gaszoo.list_models(), "ours", "ours"]:
        assert gaszoo.load(name).card["recipe"] == name.replace("ours", "surrogate-6h")
    assert sum(path.endswith("safetensors") for path in server.asked) == 9
    main(["list"])
    assert "ours " in capsys.readouterr().out
    with pytest.raises(gaszoo.InputError, match="Did you mean 'ours'"):
        gaszoo.load("our")
    server.shutdown()
    server.server_close()
    with pytest.warns(UserWarning, match="last copy"):
        assert gaszoo.load("ours").calibration.friction


@pytest.mark.parametrize(
    ("damage", "message"), [(lambda b: b[:999], "failed"), (lambda b: b[::-1], "checksum")]
)
def test_a_cut_or_corrupt_download_leaves_nothing_behind(server, tmp_path, damage, message):
    server.damage = damage
    with pytest.raises(gaszoo.InputError, match=message):
        gaszoo.load(f"{server.url}/ours")
    assert not list(tmp_path.glob("models/*/*"))
    server.damage = bytes
    assert gaszoo.load(f"{server.url}/ours/model.json").task == "surrogate"


@pytest.mark.parametrize("status", [200, 403, 503])
def test_a_sign_in_page_or_a_failing_server_blocks_no_model_that_is_here(server, status):
    server.outage = lambda path: status
    with pytest.warns(UserWarning, match="load-40d on this machine"):
        assert gaszoo.load("load-40d", catalogue=server.url).task == "load"
    with pytest.raises(gaszoo.InputError, match=r"catalogue\.json"):
        gaszoo.load("ours", catalogue=server.url)
    server.outage = lambda path: None
    gaszoo.load("ours", catalogue=server.url)
    server.outage = lambda path: status
    for model in ("ours", "ours", f"{server.url}/ours"):
        with pytest.warns(UserWarning, match="last copy"):
            assert gaszoo.load(model, catalogue=server.url).calibration.friction
    server.outage = lambda path: status if path.endswith("safetensors") else None
    with pytest.warns(UserWarning, match="load-40d on this machine"):
        assert gaszoo.load("load-40d", catalogue=server.url).task == "load"


def test_a_cut_cache_is_refilled_and_one_that_cannot_be_written_is_done_without(
    server, tmp_path, monkeypatch
):
    gaszoo.load("ours", catalogue=server.url)
    for path in tmp_path.glob("models/*/*"):
        path.write_bytes(path.read_bytes()[:50])
    assert gaszoo.load("ours", catalogue=server.url).calibration.friction
    (tmp_path / "file").touch()
    for module in ("zoo.download", "scenarios.store"):
        monkeypatch.setattr(f"gaszoo.{module}.cache_folder", lambda: tmp_path / "file" / "cache")
    assert gaszoo.load("ours", catalogue=server.url).calibration.friction
    data = SurrogateData("demo", scenarios=10)
    data.setup("test")
    assert data.kept["test"]


def test_a_damaged_description_gets_a_message(tmp_path):
    shutil.copytree(FIXTURES / "model-v1", tmp_path, dirs_exist_ok=True)
    text = (tmp_path / "model.json").read_text()
    sound = json.loads(text)
    damaged = [sound | {name: wrong} for name in sound for wrong in (None, [1])]
    damaged += [[], sound | {"fitted": dict.fromkeys(sound["fitted"], "x")}]
    settings = sound["architecture_settings"] | {"cell_km": "x"}
    damaged.append(sound | {"architecture_settings": settings})
    for content in [text[:200], *map(json.dumps, damaged)]:
        (tmp_path / "model.json").write_text(content)
        with pytest.raises(gaszoo.InputError, match=r"model\.json"):
            gaszoo.load(tmp_path)


def test_downloads_at_the_same_time(server):
    server.damage = lambda content: time.sleep(0.2) or content
    with ThreadPoolExecutor() as pool:
        folders = list(pool.map(download.fetch_model, [f"{server.url}/load-40d"] * 4))
    assert (
        len(set(folders)) == 1
        and len(list(folders[0].iterdir())) == 2
        and gaszoo.load(folders[0]).task == "load"
    )


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("/ours@v2", "v2"),
        ("@v2/ours", "v2"),
        ("@refs/pr/1/ours", "refs/pr/1"),
        ("@a%2Fb/ours", "a/b"),
    ],
)
def test_a_hugging_face_repository(hosted, monkeypatch, ending, wanted):
    def snapshot_download(repository, revision, allow_patterns):
        assert (repository, revision) == ("acme/zoo", wanted)
        assert "ours/model.json" in allow_patterns
        return hosted

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert gaszoo.load(f"hf://acme/zoo{ending}").calibration.friction


def test_a_model_and_a_network_of_format_version_1_open_whole():
    model, network = (
        gaszoo.load(FIXTURES / "model-v1"),
        gaszoo.read_network(FIXTURES / "network-v1"),
    )
    history, expected = (
        gaszoo.read_table(FIXTURES / f"{name}-v1.csv") for name in ("history", "forecast")
    )
    assert json.loads((FIXTURES / "model-v1" / "model.json").read_text())["format_version"] == 1
    np.testing.assert_allclose(
        model.forecast(history, network=network).point[expected.columns], expected, rtol=1e-3
    )
    assert "trunk" in model.report.tables["pipes"].index


@pytest.mark.slow
def test_an_installed_plugin_appears_in_list_load_and_fit(tmp_path):
    shutil.copytree(FIXTURES / "plugin", tmp_path / "source")
    site = tmp_path / "site"
    output_of("-m", "pip", "install", "--no-deps", "--target", str(site), str(tmp_path / "source"))
    assert "drift-1d " in output_of("-m", "gaszoo", "list", path=site)
    output_of("-m", "gaszoo", "fit", "--config", "drift-1d", path=site, cwd=tmp_path)
    code = (
        "import gaszoo; print(*(round(gaszoo.load(m).net.step.item()) for m in ('drift-1d', "
        "'runs/version_0/model')))"
    )
    assert output_of("-c", code, path=site, cwd=tmp_path).split()[-2:] == ["1", "2"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["surrogate-6h", "load-40d"])
def test_two_processes_score_as_one_does(name, tmp_path):
    two = ["--trainer.devices=2", "--trainer.strategy=ddp", "--trainer.accelerator=cpu"]
    common = [*tiny(name), "--data.batch_size=12", f"--trainer.default_root_dir={tmp_path}"]
    main(["test", *common])
    printed = output_of("-m", "gaszoo", "test", *common, *two)
    assert printed.count("simulated scenarios") <= 1
    one, both = (pd.read_csv(tmp_path / f"version_{n}" / "metrics.csv").iloc[-1] for n in (0, 1))
    pd.testing.assert_series_equal(one, both, rtol=1e-5)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / f"version_{n}" / "errors_by_lead.csv") for n in (0, 1))
    )


@pytest.mark.slow
def test_training_across_two_nodes_under_torchrun(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nnodes=2 --master-addr=127.0.0.1 --master-port={port}".split()
    )
    fit = [
        *tiny("surrogate-6h-paper"),
        "--trainer.num_nodes=2",
        "--trainer.devices=1",
        "--trainer.strategy=ddp",
    ]
    nodes = [
        command(
            *launch,
            f"--node-rank={rank}",
            "-m",
            "gaszoo",
            "fit",
            *fit,
            "--trainer.accelerator=cpu",
            cwd=tmp_path,
        )
        for rank in (0, 1)
    ]
    printed = [node.communicate(timeout=300)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], printed
    assert gaszoo.load(tmp_path / "runs/surrogate-6h-paper/version_0/model").card["steps"] == 2


@pytest.mark.slow
def test_a_killed_fit_resumes(tmp_path):
    fit = [
        "fit",
        *tiny("surrogate-6h"),
        f"--trainer.default_root_dir={tmp_path}",
        "--trainer.max_steps=240",
        "--trainer.max_epochs=-1",
    ]
    process = command("-m", "gaszoo", *fit, "--checkpoint_minutes=0.005")
    while process.poll() is None and not list(tmp_path.glob("**/latest.ckpt")):
        time.sleep(0.05)
    time.sleep(1)
    process.kill()
    process.communicate()
    main([*fit, "--resume"])
    steps = pd.read_csv(tmp_path / "version_1" / "metrics.csv")["step"]
    assert steps.min() > 3 and steps.max() in (239, 240)


@pytest.mark.slow
def test_scenarios_on_a_cluster_equal_local_ones(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    found = []
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        for address in (cluster.scheduler_address, None):
            monkeypatch.setattr(
                "gaszoo.scenarios.store.cache_folder", lambda: tmp_path / str(len(found))
            )
            data = SurrogateData("demo", scenarios=20, cluster=address)
            data.setup("test")
            found.append([scenario.states for scenario in data.kept["test"]])
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_array_equal(*found)


def test_layers_that_share_a_tensor_are_saved(tmp_path):
    saved = read_saved(Path(gaszoo.__file__).parent / "weights" / "surrogate-6h")
    shared = torch.arange(4.0)
    write_saved(saved._replace(tensors={"a": shared, "b": shared}), tmp_path)
    assert read_saved(tmp_path).tensors["b"].tolist() == [0, 1, 2, 3]

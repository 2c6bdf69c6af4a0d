import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gaszoo
from gaszoo.cli.main import main

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


@pytest.fixture
def files(day, tmp_path, monkeypatch):
    network, schedule, _ = day
    monkeypatch.chdir(tmp_path)
    gaszoo.write_network(network, "net")
    gaszoo.write_table(schedule[:8], "past.csv")
    gaszoo.write_table(schedule[8:20], "future.csv")


def test_simulate_then_forecast(files, day, model):
    network, schedule, states = day
    main(["simulate", "net", "past.csv", "--output", "history.csv"])
    options = "--history history.csv --future future.csv --network net --output f.csv --plot f.png"
    main(["forecast", "surrogate-6h", *options.split()])
    expected = model.forecast(states[:8], schedule[8:20], network=network).point
    pd.testing.assert_frame_equal(
        gaszoo.read_table("f.csv"), expected, atol=1e-3, check_index_type=False, check_freq=False
    )
    assert Path("f.png").exists()


def test_plan(data, tmp_path, capsys):
    folder = data / "networks" / "gaslib-11"
    main(["plan", str(folder), str(folder / "GasLib-11.scn"), "--output", str(tmp_path / "s.csv")])
    assert "hold pressure" in capsys.readouterr().out
    assert len(gaszoo.read_table(tmp_path / "s.csv")) == 49


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("simulate nowhere past.csv --output o.csv", "nowhere: there is no such"),
        ("simulate net none.csv --output o.csv", "none.csv: cannot read it"),
        ("simulate net wrong.csv --output o.csv", "wrong.csv: column town.demand_kg_s"),
        ("simulate net past.csv --output past.csv/o.csv", "cannot write it"),
        ("forecast surrogate-6h --history past.csv --output o.csv", "network"),
        ("forecast surrogate --history past.csv --output o.csv", "Did you mean"),
        ("fit --config surogate-6h", "Did you mean"),
    ],
)
def test_a_mistake_exits_with_one_message(files, command, message):
    Path("wrong.csv").write_text(Path("past.csv").read_text().replace("city.", "town."))
    with pytest.raises(SystemExit, match=message):
        main(command.split())
    assert not Path("o.csv").exists()


def test_the_demo(tmp_path, capsys):
    main(["demo", "--output", str(tmp_path / "demo.png")])
    printed = capsys.readouterr().out
    ours, held = (
        float(re.search(rf"{name} +(\S+)", printed)[1])
        for name in ("surrogate-6h", "last value held")
    )
    assert ours < 0.02 and held > 1 and "highlands is below min pressure" in printed
    assert re.findall(r"Found at 05:30, since 05:00: (.*)", printed) == [
        "station is stopped, but is logged as running."
    ]
    assert printed.count("Found") == 1
    assert (tmp_path / "demo.png").stat().st_size > 20_000


def test_listing_models_imports_nothing_heavy():
    code = "import sys; from gaszoo.cli.main import main; main(['list']); print(*sys.modules)"
    printed = python("-c", code, cwd=ROOT).stdout.split()
    assert "surrogate-6h" in printed and not {"torch", "pandas", "numpy", "numba"} & set(printed)


@pytest.mark.slow
def test_an_installed_wheel_has_its_weights_and_recipes(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    python("-m", "pip", "install", "--no-deps", "--target", str(site), str(source), check=True)
    for folder in ("gaszoo", "datamodules", "recipes"):
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and path.suffix != ".pyc":
                assert (
                    site
                    / "gaszoo"
                    / path.relative_to(ROOT / "gaszoo" if folder == "gaszoo" else ROOT)
                ).exists()
    command = "test --config surrogate-6h --data.networks 3 --data.scenarios 3"
    assert (
        "pressure_median_pct"
        in python("-m", "gaszoo", *command.split(), cwd=site, check=True).stdout
    )


PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]


def code_in(path):
    if path.suffix == ".md":
        return "\n".join(re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL))
    cells = json.loads(path.read_text())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


@pytest.mark.slow
@pytest.mark.parametrize("path", list(filter(code_in, PAGES)), ids=lambda path: path.name)
def test_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_in(path), names)
    results = [v.point if isinstance(v, gaszoo.Forecast) else v for v in names.values()]
    assert any(isinstance(v, pd.DataFrame) and v.notna().all(axis=None) for v in results)

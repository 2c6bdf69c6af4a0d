"""A run never writes over its inputs, and a saved model with a wrong type in it does not open."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
from test_lightning import QUICK

import gaszoo
from gaszoo.cli.main import main
from gaszoo.models.demand.blend import Tuning
from gaszoo.models.demand.weather_error import USUAL
from gaszoo.tables.io import write_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HERE = [*QUICK, "--trainer.max_steps=1", "--trainer.default_root_dir=.", "--trainer.logger=false"]
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_refused_and_kept(path, *arguments):
    before = Path(path).read_bytes()
    with pytest.raises(SystemExit, match="overwrite the input"):
        main(arguments)
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("command", ["fit", "test"])
def test_a_users_own_config_is_kept(command):
    Path("config.yaml").write_text("threads: 1  # mine\n")
    assert_refused_and_kept("config.yaml", command, *HERE, "--config=config.yaml")


@pytest.mark.parametrize(
    ("command", "name", "more"),
    [
        ("test", "errors_by_lead.csv", []),
        ("predict", "predictions.parquet", []),
        ("fit", "metrics.csv", ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=."]),
    ],
)
def test_a_table_of_demand_is_kept(command, name, more):
    write_table(gaszoo.demand_case(27, 60).schedule, name)
    more = more and [*more, "--trainer.logger.name=", "--trainer.logger.version=."]
    assert_refused_and_kept(name, command, *HERE, *more, f"--data.tables=[{{path: {name}}}]")


def leaves(value, path=()):
    """The way to each part of some JSON, taking only the first of a list or of many."""
    parts = value if isinstance(value, dict) else dict(enumerate(value[:1]))
    for key in list(parts)[: 1 if len(parts) > 8 else None]:
        yield (*path, key)
        if isinstance(parts[key], dict | list):
            yield from leaves(parts[key], (*path, key))


def tuned_load_model():
    model = gaszoo.load("load-40d")
    model.calendar = {"country": "FR", "timezone": "Europe/Paris", "start_hour": 6}
    model.capacity = {"city.demand_mw": 40.0}
    model.tunings = {"city.demand_mw": Tuning({"last months": 0.2}, [1.0, 1.1])}
    model.weather_error = USUAL
    return model


def tuned_calorific_model():
    model = gaszoo.load("calorific-15h")
    model.restore({"volumes": {"trunk": 1.1}})
    return model


@pytest.mark.parametrize(
    "make", [tuned_load_model, tuned_calorific_model, lambda: gaszoo.load(FIXTURES / "model-v1")]
)
def test_a_wrong_type_anywhere_in_what_was_fitted_is_refused(make):
    make().save("model")
    file = Path("model/model.json")
    sound = json.loads(file.read_text())
    assert gaszoo.load("model").fitted().keys() == sound["fitted"].keys()
    for path in [*leaves(sound["fitted"], ("fitted",)), ("module_settings", "learning_rate")]:
        damaged = part = deepcopy(sound)
        for key in path[:-1]:
            part = part[key]
        part[path[-1]] = 1.5 if isinstance(part[path[-1]], str) else "1.5"
        file.write_text(json.dumps(damaged))
        name = next(key for key in reversed(path) if isinstance(key, str))
        with pytest.raises(gaszoo.InputError, match=rf"model\.json is damaged: its .*{name}"):
            gaszoo.load("model")

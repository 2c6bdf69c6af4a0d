import matplotlib
import pytest
from hypothesis import settings
from references import DATA

import gaszoo

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public test data is not at {DATA}; see docs/development.md")
    return DATA


@pytest.fixture(scope="session")
def model():
    return gaszoo.load("surrogate-6h")


@pytest.fixture(scope="session")
def day():
    """The demo network, a day's schedule with switching, and its states."""
    network, typical = gaszoo.demo_case()
    schedule = gaszoo.random_schedules(network, typical, seed=3)[0]
    return network, schedule, gaszoo.simulate(network, schedule)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")

"""Results must not depend on which library gives the equation of state."""

import subprocess
import sys

import numpy as np
import pytest

import gaszoo
from gaszoo.network import real_gas
from gaszoo.network.iso6976 import COMPONENTS


@pytest.fixture
def without_pyaga8(monkeypatch, tmp_path):
    monkeypatch.setenv("GASZOO_CACHE", str(tmp_path))
    real_gas._from_disk.cache_clear()
    return lambda: monkeypatch.setattr(real_gas, "_has_pyaga8", lambda: False)


def test_both_libraries_give_the_same_density(without_pyaga8):
    pytest.importorskip("pyaga8")
    rng = np.random.default_rng(0)
    settings = [{"molar_mass_g_mol": mass} for mass in (2.1, 10, 17.4, 22)]
    for _ in range(20):
        traces = rng.exponential(size=len(COMPONENTS)) * (rng.random(len(COMPONENTS)) < 0.7)
        fractions = dict(zip(COMPONENTS, 0.002 * traces, strict=True))
        fractions["hydrogen"] += rng.choice([0, 0.2])
        fractions["methane"] += 1 - sum(fractions.values())
        settings.append({"composition": fractions, "temperature_c": rng.uniform(0, 50)})

    def densities():
        gases = [gaszoo.Gas(**each) for each in settings]
        per_bar = [np.polyval(gas.density_polynomial[::-1], [1, 60, 200]) for gas in gases]
        return np.column_stack([per_bar, [gas.reference_density_kg_m3("nm3") for gas in gases]])

    expected = densities()
    without_pyaga8()
    for _ in ("computed", "remembered"):
        np.testing.assert_allclose(densities(), expected, rtol=1e-9)
        real_gas._from_disk.cache_clear()


def test_aga8_falls_back_with_a_warning(without_pyaga8):
    without_pyaga8()
    with pytest.warns(UserWarning, match="pip install pyaga8"):
        assert gaszoo.Gas(compressibility="aga8").z(60) == gaszoo.Gas().z(60)


@pytest.mark.slow
def test_a_second_run_does_not_import_coolprop(without_pyaga8):
    code = (
        "import sys, gaszoo, gaszoo.network.real_gas as r; r._has_pyaga8 = lambda: False; "
        "gas = gaszoo.Gas(); gas.density_polynomial, gas.reference_density_kg_m3('sm3'); "
        "print('CoolProp' in sys.modules)"
    )
    without_pyaga8()
    gas = gaszoo.Gas()
    assert gas.density_polynomial and gas.reference_density_kg_m3("sm3")
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

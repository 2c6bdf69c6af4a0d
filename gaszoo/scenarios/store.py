"""Simulating scenarios in parallel, with a cache that lets a killed run resume."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from gaszoo.errors import SolveError
from gaszoo.files import cache_folder, replacing
from gaszoo.network.layout import FLOW, Commands
from gaszoo.network.network import Network
from gaszoo.physics.grid import build_grid
from gaszoo.physics.jit import source_digest
from gaszoo.physics.run import DEFAULT_CELL_KM, DEFAULT_STEP_S, run
from gaszoo.physics.violations import shortfalls_kg_s


class Scenario(NamedTuple):
    network: Network
    commands: Commands
    states: np.ndarray  # [rows, states], in single precision


class Scenarios(NamedTuple):
    """`results` follows the order of the jobs, with None where a case failed."""

    results: list[Scenario | None]

    @property
    def kept(self) -> list[Scenario]:
        return [scenario for scenario in self.results if scenario is not None]

    @property
    def dropped(self) -> int:
        return len(self.results) - len(self.kept)


def simulate_scenarios(
    jobs: Sequence[tuple[Network, Commands]],
    cell_km: float = DEFAULT_CELL_KM,
    step_s: float = DEFAULT_STEP_S,
    workers: int = -1,
    progress: bool = True,
) -> Scenarios:
    """Simulate each job, dropping those that cannot be solved or that curtail a user.

    The kernels release the GIL, so the workers are threads unless a joblib context says otherwise.
    """
    tasks = (delayed(_cached_states)(*job, cell_km, step_s) for job in jobs)
    finished = Parallel(workers, prefer="threads", return_as="generator")(tasks)
    counted = tqdm(finished, "Scenarios", len(jobs), disable=None if progress else True)
    return Scenarios(
        [
            Scenario(*job, states) if states.size else None
            for job, states in zip(jobs, counted, strict=True)
        ]
    )


def _cached_states(
    network: Network, commands: Commands, cell_km: float, step_s: float
) -> np.ndarray:
    path = _cache_path(network, commands, cell_km, step_s)
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):
        states = _states(network, commands, cell_km, step_s)
    with replacing(path) as scratch:
        np.save(scratch, states)
    return states


def _cache_path(network: Network, commands: Commands, cell_km: float, step_s: float) -> Path:
    digest = hashlib.sha256(f"{source_digest()} {network.fingerprint} {cell_km} {step_s}".encode())
    for array in commands:
        digest.update(array.tobytes())
    return cache_folder() / "scenarios" / f"{digest.hexdigest()[:32]}.npy"


def _states(network: Network, commands: Commands, cell_km: float, step_s: float) -> np.ndarray:
    """Empty if the case fails."""
    try:
        states = run(network, build_grid(network, cell_km), commands, step_s).states
    except SolveError:
        return np.empty(0, np.float32)
    short = shortfalls_kg_s(network, commands.in_force().setpoints, states)
    withdrawing = commands.setpoints[:, : short.shape[1], FLOW] < 0
    return np.empty(0, np.float32) if (short * withdrawing).any() else states.astype(np.float32)

"""Simulating scenarios in parallel, with a cache that lets a killed run resume."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed, parallel_config
from tqdm.auto import tqdm

from gaszoo.elements.kind import FLOW
from gaszoo.engine.grid import build_grid
from gaszoo.engine.run import DEFAULT_CELL_KM, DEFAULT_STEP_S, run
from gaszoo.engine.violations import shortfalls_kg_s
from gaszoo.errors import InputError, SolveError
from gaszoo.files import cache_folder, replacing
from gaszoo.jit import source_digest
from gaszoo.network.layout import Commands
from gaszoo.network.network import Network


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
    paths = [_cache_path(*job, cell_km, step_s) for job in jobs]
    states = [_cached(path) for path in paths]
    due = [number for number, found in enumerate(states) if found is None]
    tasks = (delayed(_states)(*jobs[number], cell_km, step_s) for number in due)
    finished = Parallel(workers, prefer="threads", return_as="generator")(tasks)
    for number, found in zip(
        due, tqdm(finished, "Scenarios", len(due), disable=None if progress else True), strict=True
    ):
        states[number] = found
        # A cache that is read-only or full costs time, and nothing else.
        with suppress(InputError), replacing(paths[number], durable=False) as scratch:
            np.save(scratch, found)
    return Scenarios(
        [
            Scenario(*job, s) if s is not None and s.size else None
            for job, s in zip(jobs, states, strict=True)
        ]
    )


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to a Dask scheduler, whose workers need gaszoo installed."""
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address)
    except ImportError:
        raise InputError("a cluster needs the extra: pip install '.[cluster]'") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    with client, parallel_config(backend="dask"):
        yield


def _cached(path: Path) -> np.ndarray | None:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError, TokenError):
        return None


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

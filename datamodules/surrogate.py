"""Simulated scenarios for the surrogate, on the random family or on one network."""

import logging
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from gaszoo.engine.run import DEFAULT_CELL_KM, DEFAULT_STEP_S
from gaszoo.errors import InputError
from gaszoo.formats.draft import START
from gaszoo.formats.read import read_network
from gaszoo.intake.columns import slots_of
from gaszoo.intake.sent import with_sent
from gaszoo.models.surrogate.batch import NetworkBatch, batch_of
from gaszoo.models.surrogate.solve_net import SolveNet
from gaszoo.models.surrogate.stepping import Stepper
from gaszoo.models.surrogate.window import HISTORY_ROWS, HORIZON_ROWS, Window
from gaszoo.network.layout import Commands, layout_of
from gaszoo.network.network import Network
from gaszoo.network.tracers import channels_of
from gaszoo.scenarios.builtin import demo_case, paper_case, random_case
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.nomination import plan_nomination
from gaszoo.scenarios.physics import some_features, with_features, with_sent_gas
from gaszoo.scenarios.schedules import Variation, draw_commands, row_times
from gaszoo.scenarios.store import Scenario, Scenarios, on_cluster, simulate_scenarios
from gaszoo.tables.io import read_table
from gaszoo.training.data import SPLITS, Labels, ZooData, share_of

_log = logging.getLogger("lightning.pytorch")
_BUILT_IN = {"demo": demo_case, "paper": paper_case}
# A trial run needs some to spare, since a scenario that curtails a user is dropped.
_FEWEST = 3


@cache
def _physics() -> SolveNet:
    with torch.random.fork_rng(devices=[]):
        return SolveNet(learned=False)


class Windows(Dataset[NetworkBatch]):
    """Every stretch of history plus horizon, in batches that keep to one network."""

    def __init__(self, scenarios: list[Scenario], steps: int, batch_size: int, seed: int) -> None:
        self.rows = HISTORY_ROWS + steps
        rng = np.random.default_rng(seed)
        self._numbers = {id(scenario): number for number, scenario in enumerate(scenarios)}
        self._gas: dict[int, np.ndarray] = {}
        groups: dict[Network, list[tuple[Scenario, int]]] = {}
        for scenario in scenarios:
            starts = range(len(scenario.states) - self.rows + 1)
            groups.setdefault(scenario.network, []).extend((scenario, row) for row in starts)
        self.batches = [
            [group[i] for i in batch]
            for group in filter(None, groups.values())
            for batch in np.array_split(rng.permutation(len(group)), -(-len(group) // batch_size))
        ]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> NetworkBatch:
        return batch_of(self.window(index))

    def window(self, index: int) -> Window:
        batch = [(scenario, slice(row, row + self.rows)) for scenario, row in self.batches[index]]
        states = [scenario.states[rows] for scenario, rows in batch]
        window = Window.stack(
            batch[0][0].network,
            [scenario.commands.rows(rows) for scenario, rows in batch],
            [rows[:HISTORY_ROWS] for rows in states],
            [rows[HISTORY_ROWS:] for rows in states],
        )
        if not channels_of(window.network, batch[0][0].commands.sent.shape[-1]):
            return window
        gas = [self._gas_of(scenario)[rows][:HISTORY_ROWS] for scenario, rows in batch]
        return replace(window, gas=np.stack(gas), gas_cell_km=_physics().cell_km)

    def _gas_of(self, scenario: Scenario) -> np.ndarray:
        """No row shows the gas inside the pipes, so the physics carries it there."""
        if id(scenario) not in self._gas:
            stepper = Stepper(scenario.network, _physics(), None)
            self._gas[id(scenario)] = stepper.gas_along(scenario.commands, scenario.states[0])
        return self._gas[id(scenario)]

    def labels(self, index: int) -> Labels:
        batch = self.batches[index]
        cases = [
            f"scenario {self._numbers[id(scenario)]}, from row {row + HISTORY_ROWS}"
            for scenario, row in batch
        ]
        network = batch[0][0].network
        slots = slots_of(network)
        return Labels(cases, [slots.name(state) for state in range(layout_of(network).states)])


class SurrogateData(ZooData):
    """Scenarios split 8:1:1, by network for the random family and by scenario for one network.

    Args:
        network: `random`, `demo`, `paper`, or the path of a network.
        schedule: For a path, its typical commands: a table's first row, or a GasLib .scn file.
        networks: How many random networks.
        scenarios: How many scenarios in all. The random family shares them out evenly.
        variation: How the scenarios depart from the typical commands.
        varied_training: Give some random training networks other styles and row spacings.
        steps: Rows to forecast in each window.
        batch_size: Windows per batch.
        cell_km: The simulator's longest cell.
        step_s: The simulator's longest time step.
        workers: Parallel simulations; -1 uses every core.
        cluster: The address of a Dask scheduler to simulate on.
        seed: Decides the networks, the scenarios and the batches.
        physics: The chance that a random network has each of gas temperature, a hydrogen blend,
            compressor maps and storage.
    """

    def __init__(
        self,
        network: str = "random",
        schedule: str | None = None,
        networks: int = 1000,
        scenarios: int = 3000,
        variation: Variation = Variation(),  # noqa: B008 - frozen
        varied_training: bool = True,
        steps: int = HORIZON_ROWS,
        batch_size: int = 8,
        cell_km: float = DEFAULT_CELL_KM,
        step_s: float = DEFAULT_STEP_S,
        workers: int = -1,
        cluster: str | None = None,
        seed: int = 0,
        physics: float = 0.0,
    ) -> None:
        super().__init__()
        if (networks if network == "random" else scenarios) < 3:
            raise InputError("at least 3 networks, or 3 scenarios of one, are needed to split them")
        self.network, self.schedule, self.variation = network, schedule, variation
        self.networks, self.scenarios, self.varied_training = networks, scenarios, varied_training
        self.steps, self.batch_size, self.seed = steps, batch_size, seed
        self.cell_km, self.step_s, self.workers = cell_km, step_s, workers
        self.cluster = cluster
        self.physics = physics
        self.case: Case | None = None
        self.kept: dict[str, list[Scenario]] = {}
        self.dropped: dict[str, int] = {}

    def setup(self, stage: str) -> None:
        for split in SPLITS[stage]:
            if split not in self.kept:
                done = self.once(partial(self._simulate, split))
                if not done.kept:
                    raise InputError(
                        f"every {split} scenario failed or curtailed a user; "
                        "lower the schedule's demand or the variation's spreads and chances"
                    )
                self.kept[split], self.dropped[split] = done.kept, done.dropped

    def forget(self) -> None:
        self.kept.clear()
        self.dropped.clear()

    def _simulate(self, split: str) -> Scenarios:
        with on_cluster(self.cluster):
            done = simulate_scenarios(self._jobs(split), self.cell_km, self.step_s, self.workers)
        _log.info(f"{split}: {len(done.kept)} simulated scenarios, {done.dropped} dropped")
        return done

    def describe(self) -> dict[str, object]:
        return {
            "kind": "simulated",
            "network": Path(self.network).name,
            "scenarios": {split: len(kept) for split, kept in self.kept.items()},
            "dropped": self.dropped,
        }

    def _jobs(self, split: str) -> list[tuple[Network, Commands]]:
        if self.network != "random":
            case = self.case or self._case()
            count = self.needed(self.scenarios, each_batch=10, least=10 * _FEWEST)
            drawn = self._draw(case, count, self.variation, self.seed)
            numbers = share_of(count, split)
            return [drawn[i] for i in numbers[: self.needed(len(numbers), least=_FEWEST)]]
        jobs = []
        numbers = share_of(self.networks, split)
        needed = self.needed(len(numbers), least=_FEWEST)
        for number in tqdm(numbers[:needed], "Networks", disable=None):
            seed = self.seed * 1_000_000 + number
            variation = self._training_variation(number) if split == "train" else self.variation
            each = max(self.scenarios // self.networks, 1)
            jobs += self._random_jobs(each, variation, seed)
        return jobs

    def _random_jobs(
        self, count: int, variation: Variation, seed: int
    ) -> list[tuple[Network, Commands]]:
        features = some_features(seed, self.physics)
        jobs = self._draw(with_features(random_case(seed), features, seed), count, variation, seed)
        for number, (network, commands) in enumerate(jobs if features else ()):
            blank = pd.DataFrame(index=row_times(START, commands))
            sent = with_sent_gas(network, blank, features, [seed, number])
            jobs[number] = network, with_sent(network, commands, START, plan=sent)
        return jobs

    @staticmethod
    def _draw(
        case: Case, count: int, variation: Variation, seed: int
    ) -> list[tuple[Network, Commands]]:
        drawn = draw_commands(case.network, case.typical_commands(), count, variation, seed)
        return [(case.network, commands) for commands in drawn]

    def _training_variation(self, number: int) -> Variation:
        if not self.varied_training:
            return self.variation
        match number % 10:
            case 0 | 1:
                return replace(self.variation, style="anytime")
            case 2:
                return replace(self.variation, style="daily")
            case 3:
                minutes = (5, 10, 15)[number // 10 % 3]
                return replace(
                    self.variation,
                    step_minutes=minutes,
                    hours=0.8 * minutes,
                    hold_hours=minutes / 5,
                )
        return self.variation

    def _case(self) -> Case:
        if self.network in _BUILT_IN:
            return _BUILT_IN[self.network]()
        network = read_network(self.network)
        if self.schedule is None:
            raise InputError(
                "--data.network needs --data.schedule: a table of commands or a .scn file"
            )
        if Path(self.schedule).suffix.lower() == ".scn":
            return Case(network, plan_nomination(network, self.schedule).schedule)
        return Case(network, read_table(self.schedule))

    def batches(self, split: str) -> Windows:
        windows = Windows(self.kept[split], self.steps, self.batch_size, self.seed)
        if not len(windows):
            raise InputError(f"scenarios need {windows.rows} rows or more; raise variation.hours")
        return windows

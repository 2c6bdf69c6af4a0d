"""Temperature, blends, compressor maps and storage for the networks of the random family."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
import pandas as pd

from gaszoo.errors import InputError
from gaszoo.network.network import Network
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.equipment import with_stations, with_storage

Feature = Literal["temperature", "blend", "maps", "storage"]
FEATURES: tuple[Feature, ...] = get_args(Feature)

_CHANGES_PER_DAY = 2
_MOST_HYDROGEN = 0.2


def some_features(seed: int, share: float) -> list[Feature]:
    """Those of one network: each with the chance `share`."""
    if not 0 <= share <= 1:
        raise InputError(f"physics is {share}, but must be from 0 to 1")
    drawn = np.random.default_rng([seed, 16]).random(len(FEATURES))
    return [feature for feature, chance in zip(FEATURES, drawn, strict=True) if chance < share]


def with_features(case: Case, features: Collection[Feature], seed: int) -> Case:
    """The case with what these features need of its network. `with_sent_gas` does the rest."""
    rng = np.random.default_rng([seed, 17])
    if "temperature" in features:
        case = Case(_buried(case.network, rng), case.schedule)
    if "maps" in features:
        case = with_stations(case, rng)
    return with_storage(case, rng) if "storage" in features else case


def _buried(network: Network, rng: np.random.Generator) -> Network:
    """In one climate, with a cooler or preheater at half of the stations."""
    links = network.links
    count = len(links)
    has_one = rng.random(count) < 0.5
    is_pipe = links["kind"] == "pipe"
    ground_c = rng.uniform(0, 22) + rng.uniform(-2, 2, count)
    links["ground_temperature_c"] = np.where(is_pipe, ground_c, np.nan)
    links["heat_transfer_w_m2_k"] = np.where(is_pipe, rng.lognormal(0.7, 0.6, count), np.nan)
    for kind, low_c, high_c in (("compressor", 25, 50), ("regulator", 2, 10)):
        chosen = has_one & (links["kind"] == kind)
        links.loc[chosen, "outlet_temperature_c"] = rng.uniform(low_c, high_c, chosen.sum())
    return network.replace(links=links)


def with_sent_gas(
    network: Network, schedule: pd.DataFrame, features: Collection[Feature], seed: int | list[int]
) -> pd.DataFrame:
    """The schedule with the sources' temperatures and hydrogen, which change about twice a day."""
    rng = np.random.default_rng([*np.atleast_1d(seed), 18])
    days = (schedule.index - schedule.index[0]).total_seconds().to_numpy() / 86400
    chance = _CHANGES_PER_DAY * np.diff(days, prepend=0.0)

    def levels(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, len(days) + 1)[np.cumsum(rng.random(len(days)) < chance)]

    columns = {}
    sources = network.node["id"][network.node.of_kind("source")]
    for source in sources if "temperature" in features else ():
        columns[f"{source}.set_gas_temperature_c"] = rng.uniform(8, 35) + levels(-4, 4)
    if "blend" in features:
        for source in rng.choice(sources, rng.integers(1, len(sources) + 1), replace=False):
            columns[f"{source}.set_hydrogen_fraction"] = levels(0, _MOST_HYDROGEN)
    return schedule.assign(**columns)

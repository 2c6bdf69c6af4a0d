"""The demand paper's two networks, with generated demand. Its figures give no geometry."""

import numpy as np
import pandas as pd

from gaszoo.network.network import Network
from gaszoo.scenarios.case import Case
from gaszoo.scenarios.demand import generate_demand

# The paper's Table 2, in 10,000 sm3/d. Pipe n leads to user n.
BASELINE = (
    192.44,
    273.10,
    242.48,
    223.81,
    161.84,
    161.84,
    148.13,
    261.26,
    224.16,
    239.13,
    142.88,
    275.79,
    256.54,
    169.73,
)
_CAPACITY = (
    4857.14,
    1200,
    1200,
    1200,
    1200,
    4857.14,
    1200,
    1200,
    4857.14,
    4857.14,
    4857.14,
    1200,
    2685.71,
    2685.71,
)
# Chosen to fit its text: users 7 to 14 lie behind pipe 6, and 5, 8 and 11 end their branches.
_UPSTREAM = (0, 1, 2, 3, 4, 1, 6, 7, 6, 9, 10, 14, 14, 9)
_LENGTH_KM = (60, 25, 20, 20, 30, 50, 20, 12, 40, 35, 60, 25, 10, 30)
_BORE_MM = {4857.14: 1016, 2685.71: 813, 1200: 610}
_LOWEST_PRIORITY = {11: 4, 8: 3, 5: 2}
_SOURCE_BAR, _MINIMUM_BAR = 70.0, 40.0


def supply_network(users: int = 14, backup: bool = False) -> Network:
    """`backup` adds pipe 15, from user 10 to user 13. Users past 14 hang on the trunk."""
    extra = range(15, users + 1)
    upstream = [*_UPSTREAM, *((1, 6, 9, 10)[n % 4] if n < 23 else n - 8 for n in extra)]
    capacity, km = [*_CAPACITY, *[1200] * len(extra)], [*_LENGTH_KM, *[15] * len(extra)]
    links = [
        (f"pipe{n}", f"user{up}" if up else "source", f"user{n}", km[n - 1], capacity[n - 1])
        for n, up in enumerate(upstream, 1)
    ] + [("backup", "user10", "user13", 30, 2685.71)] * backup
    table = pd.DataFrame(links, columns=["id", "from", "to", "length_km", "capacity_sm3_d"])
    table = table.assign(kind="pipe", diameter_mm=table["capacity_sm3_d"].map(_BORE_MM))
    table["capacity_sm3_d"] *= 1e4
    source = {
        "id": "source",
        "kind": "source",
        "max_pressure_bar": _SOURCE_BAR,
        "max_supply_sm3_d": 1e4 * sum(BASELINE),
    }
    nodes = [
        {
            "id": f"user{n}",
            "kind": "user",
            "min_pressure_bar": _MINIMUM_BAR,
            "priority": _LOWEST_PRIORITY.get(n, 1),
        }
        for n in range(1, users + 1)
    ]
    return Network(pd.DataFrame([source, *nodes]), table)


def demand_case(users: int = 14, days: int = 730, seed: int = 0) -> Case:
    """The supply network, and hourly demand with weather whose last week has the paper's total."""
    rng = np.random.default_rng([seed, users])
    times = pd.date_range(
        end="2026-01-31 23:00", periods=24 * days, freq="h", tz="UTC", name="time"
    )
    kinds = [("town", "industry", "industry")[n % 3] for n in range(users)]
    demand, temperature, wind = generate_demand(kinds, times, times.day_of_week == 6, rng, calm=0.4)
    sizes = np.resize(BASELINE, users) * 1e4 * 14 / users / demand[-168:].mean(axis=0)
    names = [f"user{n}.demand_sm3_d" for n in range(1, users + 1)]
    table = pd.DataFrame(demand * sizes, times, names).assign(
        temperature_c=temperature, wind_m_s=wind
    )
    return Case(supply_network(users), table)

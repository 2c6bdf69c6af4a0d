"""MATGAS's storage, a reservoir behind one well, as a site with curves of its rates."""

import math
from typing import Any

import numpy as np

from gaszoo.errors import InputError

_GRAVITY_M_S2 = 9.80665
_FILLS = np.linspace(0, 1, 201)
_COLUMNS = (
    *("well_diameter", "well_depth", "well_friction_factor", "reservoir_p_max"),
    *("base_gas_capacity", "total_field_capacity", "initial_field_capacity_percent"),
    *("reduction_factor_max", "c_ratio_max"),
)


def storage_attributes(row: dict[str, Any], line_pa: float, sound_m_s: float) -> dict[str, float]:
    """Our columns for a row in SI units, with the line at this pressure.

    The reservoir's pressure is in proportion to its gas. The line's pressure lies between
    `reduction_factor_max` and `c_ratio_max` times the well head's.
    """
    given = {name: float(row[name]) for name in _COLUMNS}
    total_kg = given["total_field_capacity"]
    cushion_kg = given["base_gas_capacity"]
    start_kg = given["initial_field_capacity_percent"] * total_kg
    if not cushion_kg <= start_kg <= total_kg:
        raise InputError(
            f"storage {row['id']} must start between its base gas and its total capacity; "
            "initial_field_capacity_percent is a share from 0 to 1"
        )
    reservoir_pa = given["reservoir_p_max"] * (cushion_kg + _FILLS * (total_kg - cushion_kg))
    reservoir_pa /= total_kg

    # The steady isothermal well: reservoir^2 - lift * head^2 = resistance * upward flow^2.
    lift = math.exp(2 * _GRAVITY_M_S2 * given["well_depth"] / sound_m_s**2)
    area_m2 = math.pi / 4 * given["well_diameter"] ** 2
    effective_m = (lift - 1) * sound_m_s**2 / (2 * _GRAVITY_M_S2)
    resistance = given["well_friction_factor"] * effective_m * sound_m_s**2
    resistance = max(resistance / (given["well_diameter"] * area_m2**2), 1.0)
    lowest_head_pa = line_pa / given["c_ratio_max"]
    highest_head_pa = line_pa / max(given["reduction_factor_max"], 1e-3)
    out_kg_s = np.sqrt((reservoir_pa**2 - lift * lowest_head_pa**2).clip(0) / resistance)
    in_kg_s = np.sqrt((lift * highest_head_pa**2 - reservoir_pa**2).clip(0) / resistance)

    out_kg_s = out_kg_s.clip(max=float(row.get("flow_withdrawal_rate_max", math.inf)))
    in_kg_s = in_kg_s.clip(max=float(row.get("flow_injection_rate_max", math.inf)))
    return {
        "working_gas_kg": total_kg - cushion_kg,
        "inventory_kg": start_kg - cushion_kg,
        "max_supply_kg_s": out_kg_s[-1],
        "withdrawal_when_empty": out_kg_s[0] / max(out_kg_s[-1], 1e-9),
        "withdrawal_falls_below": _FILLS[out_kg_s == out_kg_s[-1]][0],
        "max_intake_kg_s": in_kg_s[0],
        "intake_when_full": in_kg_s[-1] / max(in_kg_s[0], 1e-9),
        "intake_falls_above": _FILLS[in_kg_s == in_kg_s[0]][-1],
    }

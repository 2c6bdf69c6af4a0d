"""The equipment's laws of `physics.laws`. A piece is [4, B, n]: slack, flow, a and b."""

from typing import Any

import torch
from torch import Tensor

from gaszoo.engine import laws
from gaszoo.network.layout import FLOW, PRESSURE, RATIO


def _piece(parts: tuple[Any, ...]) -> Tensor:
    return torch.stack([torch.zeros_like(parts[0]) + part for part in parts])


def _holding(gap_bar: Tensor, per_from: Any, per_to: Any, q: Tensor) -> Tensor:
    return _piece(laws.holding(gap_bar, per_from, per_to, q))  # type: ignore[arg-type]


def _passing(flow: Any, q: Tensor) -> Tensor:
    return _piece(laws.passing(flow, q))  # type: ignore[arg-type]


def _lesser(one: Tensor, *others: Tensor) -> Tensor:
    for other in others:
        one = torch.where(other[0] < one[0], other, one)
    return one


def _greater(one: Tensor, other: Tensor) -> Tensor:
    return torch.where(other[0] > one[0], other, one)


def terminals(limits: Any, p: Tensor, q: Tensor, setpoints: Tensor) -> Tensor:
    set_bar, flow, most = setpoints[..., PRESSURE], setpoints[..., FLOW], limits.max_supply_kg_s
    held = _lesser(_holding(set_bar - p, 0, 1, q), _passing(most, q))
    free = _holding(torch.where(flow > 0, limits.top_bar, laws.LOWEST_BAR) - p, 0, 1, q)
    bounded = _lesser(free, _passing(flow.minimum(most).clamp(min=0), q))
    return torch.where(set_bar.isnan(), _greater(bounded, _passing(flow.clamp(max=0), q)), held)


def devices(
    limits: Any,
    p_from: Tensor,
    p_to: Tensor,
    rho_from: Tensor,
    rho_to: Tensor,
    q: Tensor,
    setpoints: Tensor,
    on: Tensor,
) -> Tensor:
    """Every law is evaluated on every device, and each device keeps its own."""
    drop, number = p_from - p_to, torch.arange(q.shape[1], device=q.device)
    setpoints = torch.nn.functional.pad(
        setpoints, (0, 0, 0, q.shape[1] - setpoints.shape[1]), value=torch.nan
    )
    wide_open, shut = _holding(drop, 1, 1, q), _passing(0, q)
    at_set = _holding(setpoints[..., PRESSURE].fmin(limits.max_outlet_bar) - p_to, 0, 1, q)
    at_most = _passing(setpoints[..., FLOW].fmin(limits.capacity_kg_s), q)
    regulator = _greater(_lesser(wide_open, at_set, at_most), shut)

    ratio, raised = setpoints[..., RATIO].fmin(limits.max_ratio), p_to.maximum(p_from)
    work = 1e5 * p_from / rho_from
    head = work * ((raised / p_from) ** laws.HEAD_EXPONENT - 1) / laws.HEAD_EXPONENT
    watts_per_bar = q * (head * laws.HEAD_EXPONENT + work) / raised
    slack = ((limits.gas_power_w - q * head) / watts_per_bar + raised - p_to).where(
        q > 0, torch.nan
    )
    b = 1 / (head / watts_per_bar + 1 / laws.OPEN_KG_S_PER_BAR)
    at_power, at_ratio = (
        _piece((slack, q + b * slack, b * raised / p_from, b)),
        _holding(ratio * p_from - p_to, ratio, 1, q),
    )
    compressor = _lesser(
        _holding(p_from - limits.min_inlet_bar, 1, 0, q), at_set, at_ratio, at_most, at_power
    )
    compressor = _greater(
        torch.where(drop > -1e-9, _greater(compressor, wide_open), compressor), shut
    )

    per_flow_squared = limits.drag / torch.where(q >= 0, rho_from, rho_to)
    near = q.clamp(-(raised / per_flow_squared).sqrt(), (raised / per_flow_squared).sqrt())
    conductance = 1 / (2 * per_flow_squared * near.abs() + 1 / laws.OPEN_KG_S_PER_BAR)
    slack = drop - per_flow_squared * q * q.abs() - q / laws.OPEN_KG_S_PER_BAR
    dragged = _piece(
        (
            slack,
            conductance * (drop + per_flow_squared * near * near.abs()),
            conductance,
            conductance,
        )
    )
    forward = _greater(_holding(drop - limits.loss_bar, 1, 1, q), shut)
    backward = _lesser(_holding(drop + limits.loss_bar, 1, 1, q), shut)
    fixed = torch.where(
        limits.loss_bar == 0,
        wide_open,
        torch.where((drop > 0) | (drop == 0) & (q >= 0), forward, backward),
    )

    is_compressor = number < limits.compressors_end
    running = torch.where(
        number < limits.resistors_end, torch.where(limits.drag > 0, dragged, fixed), wide_open
    )
    running = torch.where(
        is_compressor, compressor, torch.where(number < limits.regulators_end, regulator, running)
    )
    return torch.where(on, running, torch.where(is_compressor & limits.bypass, wide_open, shut))

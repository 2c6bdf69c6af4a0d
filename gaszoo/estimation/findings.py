"""Faults as the table that a control room reads, in the record's own names and units."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gaszoo.estimation.faults import EVERY_METER, OF_METERS, Fault, Form
from gaszoo.intake.columns import bind, slots_of
from gaszoo.intake.header import column_names
from gaszoo.network.network import Network
from gaszoo.tables import units

COLUMNS = ["kind", "element", "since", "noticed", "size", "unit", "until", "detail"]


def findings_table(network: Network, faults: Iterable[Fault], record: pd.DataFrame) -> pd.DataFrame:
    """A row per fault, the earliest first. `record` gives the units and the time zone."""
    words = _Words(network, record)
    zone = pd.DatetimeIndex(record.index).tz
    table = pd.DataFrame([words.row(fault) for fault in faults], columns=COLUMNS)
    for column in ("since", "noticed", "until"):
        # A fault that is older than its record begins a second before the first row.
        times = pd.to_datetime(table[column].to_numpy(float).round(), unit="s", utc=True)
        table[column] = times.tz_convert(zone)
    table = table.astype({"size": float})
    return table.sort_values(["since", "noticed"], kind="stable", ignore_index=True)


def flow_unit(network: Network, record: pd.DataFrame) -> tuple[str, float]:
    """The unit that most of a record's flows are in, and the kg/s in one of it."""
    used = [unit for unit in bind(network, column_names(record)).unit if unit in units.FLOW]
    name = max(sorted(set(used)), key=used.count, default="kg_s")
    return name, network.gas.scale(units.FLOW[name])


class _Words:
    def __init__(self, network: Network, record: pd.DataFrame) -> None:
        self._network = network
        self._record = record
        self._slots = slots_of(network)

    def row(self, fault: Fault) -> tuple[object, ...]:
        size, unit = self._size(fault)
        detail = self._detail(fault, size, unit)
        if fault.rivals:
            rivals = dict.fromkeys(self._short(form, slot) for form, slot in fault.rivals)
            rivals.pop(self._short(*fault.place), None)
            detail += f" It could also be {', or '.join(rivals)}." if rivals else ""
        until_s = math.nan if fault.is_open else fault.until_s
        kind = self._kind(*fault.place)
        element = self._element(fault.slot)
        return kind, element, fault.since_s, fault.noticed_s, size, unit, until_s, detail

    def _element(self, slot: int) -> str:
        return "" if slot == EVERY_METER else self._slots.meaning[slot][0]

    def _kind(self, form: Form, slot: int) -> str:
        if form in (Form.LEAK, Form.STALE):
            return form.value
        if form in OF_METERS or form in (Form.DEMAND, Form.FROZEN):
            return "meter"
        link = self._network.link
        if self._slots.meaning[slot][1] == "set_pressure":
            # A source's pressure is held by a regulator, unless it is only measured.
            return "regulator" if self._column(slot) else "meter"
        return str(link["kind"][link["id"] == self._element(slot)][0])

    def _column(self, slot: int) -> tuple[str, str, float] | None:
        """The record's name for a slot, its unit, and one of those in ours."""
        binding = bind(self._network, column_names(self._record))
        for at in np.flatnonzero(binding.slot == slot):
            name = str(self._record.columns[binding.position[at]])
            return name, binding.unit[at], float(binding.scale[at])
        return None

    def _name(self, slot: int) -> str:
        column = self._column(slot)
        return column[0] if column else self._slots.name(slot)

    def _size(self, fault: Fault) -> tuple[float, str]:
        form = fault.form
        if form is Form.LEAK:
            unit, scale = flow_unit(self._network, self._record)
            return fault.size / scale, unit
        if form is Form.GAIN:
            return 100 * fault.size, "%"
        if form is Form.DEMAND:
            return 100 * (1 / max(1 + fault.size, 1e-3) - 1), "%"
        if form is Form.STALE:
            return fault.size, "h"
        if form in (Form.SWITCH, Form.FROZEN):
            return math.nan, ""
        if form is Form.RATIO:
            return fault.size, "ratio"
        if form is Form.CEILING:
            return fault.size, "bar"
        ours = "kg_s" if self._slots.name(fault.slot).endswith("kg_s") else "bar"
        _, unit, scale = self._column(fault.slot) or ("", ours, 1.0)
        # A difference of gauge pressures is no gauge pressure.
        unit = {"barg": "bar", "psig": "psi", "psia": "psi", "": "ratio"}.get(unit, unit)
        return fault.size / scale, f"{unit}/day" if form is Form.DRIFT else unit

    def _detail(self, fault: Fault, size: float, unit: str) -> str:
        form = fault.form
        element = self._element(fault.slot)
        amount = f"{_rounded(abs(size))} {unit.replace('_', '/')}".replace(" %", "%")
        if form is Form.LEAK:
            is_user = self._network.node["kind"][fault.slot] == "user"
            also = ", or is taken there unmetered" if is_user else ""
            return f"{amount} escapes near {element}{also}."
        if form is Form.SWITCH:
            is_unit = self._slots.meaning[fault.slot][1] == "running"
            states = ("stopped", "running") if is_unit else ("shut", "open")
            actual = int(fault.size)
            return f"{element} is {states[actual]}, but is logged as {states[1 - actual]}."
        if form is Form.OFFSET:
            return f"{element} holds {amount} {'above' if size > 0 else 'below'} its set point."
        if form is Form.CEILING:
            return f"{element} reaches no more than {amount}, whatever its set point."
        if form is Form.RATIO:
            return f"{element} reaches a ratio of no more than {size:.3f}, whatever its set point."
        if form is Form.STALE:
            what = (
                "No meter has" if fault.slot == EVERY_METER else f"{self._name(fault.slot)} has not"
            )
            return f"{what} given a new reading for {amount}."
        if form is Form.FROZEN:
            return f"{self._name(fault.slot)} repeats one value."
        if form is Form.DRIFT:
            return f"{self._name(fault.slot)} drifts {'up' if size > 0 else 'down'} by {amount}."
        return f"{self._name(fault.slot)} reads {amount} too {'high' if size > 0 else 'low'}."

    def _short(self, form: Form, slot: int) -> str:
        kind = self._kind(form, slot)
        if kind == "leak":
            return f"a leak near {self._element(slot)}"
        return (
            f"the meter {self._name(slot)}" if kind == "meter" else f"{kind} {self._element(slot)}"
        )


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")

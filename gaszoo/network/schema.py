"""The columns of the node and link tables."""

import math
import re
import unicodedata
from typing import NamedTuple

from gaszoo.tables import units

NODE_KINDS = ("source", "user", "junction")
LINK_KINDS = ("pipe", "compressor", "regulator", "resistor", "valve", "short_pipe")
_COMPRESSOR = ("compressor",)
_PASSIVE = ("pipe", "resistor", "valve", "short_pipe")
_SHARE = units.NO_UNIT | dict.fromkeys(("%", "pct", "percent"), units.Unit(0.01))


class Attribute(NamedTuple):
    """One numeric column.

    Args:
        quantity: Its name, without the unit.
        unit: Ours, which is one of `family`.
        low: The least value that is accepted, in our unit.
        high: The greatest.
        kinds: The kinds of element that may have it. Empty for all.
        harmless: The range of values that mislead nobody on any other kind.
        advice: What to do about another value on such a kind.
        synonyms: Other names that can mean nothing else. The order of their words is free.
        lookalikes: Names that may mean this, or may not.
    """

    quantity: str
    unit: str = ""
    family: dict[str, units.Unit] = units.NO_UNIT
    low: float = -math.inf
    high: float = math.inf
    kinds: tuple[str, ...] = ()
    harmless: tuple[float, float] = (0.0, 0.0)
    advice: str = "leave it blank"
    synonyms: tuple[str, ...] = ()
    lookalikes: tuple[str, ...] = ()

    @property
    def column(self) -> str:
        """Its name in our tables."""
        return f"{self.quantity}_{self.unit}" if self.unit else self.quantity


class Schema(NamedTuple):
    """One table: its columns of text, the kinds of its rows, and its columns of numbers."""

    labels: tuple[str, ...]
    kinds: tuple[str, ...]
    attributes: tuple[Attribute, ...]


_MIN_PRESSURE = Attribute(
    "min_pressure",
    "bar",
    units.PRESSURE,
    0,
    1e4,
    synonyms=("min_operating_pressure", "min_pressure_limit", "min_delivery_pressure"),
    lookalikes=("pressure_limit", "contract_pressure", "required_pressure", "low_pressure"),
)
_MAX_PRESSURE = Attribute(
    "max_pressure",
    "bar",
    units.PRESSURE,
    0.5,
    synonyms=("max_operating_pressure", "max_pressure_limit", "mop", "maop"),
    lookalikes=("high_pressure",),
)
_AS_RESISTOR = "put a resistor in series with it"

NODES = Schema(
    ("id", "kind"),
    NODE_KINDS,
    (
        Attribute(
            "elevation",
            "m",
            units.LENGTH,
            -11_000,
            20_000,
            synonyms=("height", "altitude", "z", "geodetic_height", "height_above_sea_level"),
            lookalikes=("level", "ground_level", "ground_height", "node_height", "h"),
        ),
        _MIN_PRESSURE,
        _MAX_PRESSURE,
        Attribute("priority", low=0),
        Attribute(
            "max_supply",
            "kg_s",
            units.FLOW,
            0,
            kinds=("source",),
            advice="give the link that feeds it a capacity_kg_s",
            synonyms=("max_injection", "supply_capacity", "supply_limit"),
            lookalikes=("capacity", "max_flow"),
        ),
        Attribute("x"),
        Attribute("y"),
    ),
)
LINKS = Schema(
    ("id", "kind", "from", "to"),
    LINK_KINDS,
    (
        Attribute(
            "length",
            "km",
            units.LENGTH,
            0,
            1e4,
            kinds=("pipe",),
            harmless=(0, 1),
            advice="give that length to a pipe beside it",
            synonyms=("pipe_length",),
        ),
        Attribute(
            "diameter",
            "mm",
            units.LENGTH,
            0,
            1e4,
            synonyms=("inner_diameter", "internal_diameter", "inside_diameter", "bore"),
        ),
        Attribute(
            "roughness",
            "mm",
            units.LENGTH,
            0,
            50,
            synonyms=("k", "ks", "absolute_roughness", "wall_roughness", "pipe_roughness"),
            lookalikes=("epsilon", "rugosity"),
        ),
        Attribute(
            "friction_factor",
            low=0,
            high=10,
            synonyms=("darcy", "darcy_friction_factor", "darcy_factor"),
            lookalikes=("friction", "friction_coefficient", "lambda", "fanning"),
        ),
        Attribute("capacity", "kg_s", units.FLOW, 0, synonyms=("max_flow", "max_capacity")),
        Attribute(
            "max_ratio",
            low=1,
            kinds=_COMPRESSOR,
            harmless=(1, 1),
            synonyms=("max_pressure_ratio", "max_compression_ratio"),
            lookalikes=("ratio", "pressure_ratio", "compression_ratio"),
        ),
        Attribute(
            "max_power",
            "mw",
            units.POWER,
            0,
            kinds=_COMPRESSOR,
            synonyms=("power_limit",),
            lookalikes=("power", "rated_power", "installed_power"),
        ),
        Attribute(
            "efficiency",
            "",
            _SHARE,
            0.05,
            1,
            kinds=_COMPRESSOR,
            harmless=(1, 1),
            advice="a pipe's friction is set by roughness_mm or friction_factor",
            synonyms=("isentropic_efficiency", "adiabatic_efficiency"),
            lookalikes=("eta",),
        ),
        Attribute(
            "bypass", low=0, high=1, kinds=_COMPRESSOR, advice="put a valve in parallel with it"
        ),
        Attribute(
            "min_inlet_pressure",
            "bar",
            units.PRESSURE,
            0,
            1e3,
            kinds=_COMPRESSOR,
            advice="give its inlet node a min_pressure_bar",
            synonyms=("min_suction_pressure",),
        ),
        Attribute(
            "max_outlet_pressure",
            "bar",
            units.PRESSURE,
            0.5,
            kinds=("compressor", "regulator"),
            advice="give it a max_pressure_bar, or make it a regulator",
            synonyms=("max_discharge_pressure",),
        ),
        Attribute(
            "drag_factor",
            low=0,
            high=1e15,
            kinds=("pipe", "resistor"),
            advice=_AS_RESISTOR,
            synonyms=("drag", "loss_coefficient", "zeta"),
            lookalikes=("k_factor", "drag_coefficient", "minor_loss"),
        ),
        Attribute(
            "pressure_loss",
            "bar",
            units.PRESSURE_DIFFERENCE,
            0,
            1e3,
            kinds=("resistor",),
            advice=_AS_RESISTOR,
            lookalikes=("pressure_drop",),
        ),
        _MIN_PRESSURE._replace(
            kinds=_PASSIVE, advice="give min_inlet_pressure_bar, or its nodes a min_pressure_bar"
        ),
        _MAX_PRESSURE._replace(
            kinds=_PASSIVE, advice="give max_outlet_pressure_bar, or its nodes a max_pressure_bar"
        ),
    ),
)


def plain_name(text: object) -> str:
    """Lower case with underscores, so that "Length (km)" is `length_km`."""
    plain = unicodedata.normalize("NFKC", str(text)).lower().replace("°", "")
    return re.sub(r"[\s()\[\]/-]+", "_", re.sub(r"bar ?\(([ag])\)", r"bar\1", plain)).strip("_")

"""The attributes that several kinds of element share."""

from gaszoo.elements.kind import ANY_VALUE, NO_LIMIT, Attribute
from gaszoo.tables import units

AS_RESISTOR = "put a resistor in series with it"

MIN_PRESSURE = Attribute(
    "min_pressure",
    "bar",
    units.PRESSURE,
    0,
    1e4,
    advice="give min_inlet_pressure_bar, or its nodes a min_pressure_bar",
    synonyms=("min_operating_pressure", "min_pressure_limit", "min_delivery_pressure"),
    lookalikes=("pressure_limit", "contract_pressure", "required_pressure", "low_pressure"),
)
MAX_PRESSURE = Attribute(
    "max_pressure",
    "bar",
    units.PRESSURE,
    0.5,
    default=NO_LIMIT,
    advice="give max_outlet_pressure_bar, or its nodes a max_pressure_bar",
    synonyms=("max_operating_pressure", "max_pressure_limit", "mop", "maop"),
    lookalikes=("high_pressure",),
)
MAX_OUTLET_PRESSURE = Attribute(
    "max_outlet_pressure",
    "bar",
    units.PRESSURE,
    0.5,
    default=NO_LIMIT,
    advice="give it a max_pressure_bar, or make it a regulator",
    synonyms=("max_discharge_pressure",),
)
HAS_BYPASS = Attribute(
    "bypass", low=0, high=1, default=1.0, advice="put a valve in parallel with it"
)
CAPACITY = Attribute(
    "capacity", "kg_s", units.FLOW, 0, default=NO_LIMIT, synonyms=("max_flow", "max_capacity")
)
DIAMETER = Attribute(
    "diameter",
    "mm",
    units.LENGTH,
    0,
    1e4,
    default=1.0,
    harmless=ANY_VALUE,
    synonyms=("inner_diameter", "internal_diameter", "inside_diameter", "bore"),
)
DRAG_FACTOR = Attribute(
    "drag_factor",
    low=0,
    high=1e15,
    default=0.0,
    advice=AS_RESISTOR,
    synonyms=("drag", "loss_coefficient", "zeta"),
    lookalikes=("k_factor", "drag_coefficient", "minor_loss"),
)
# What a link that controls nothing is rated for. Crossing these is reported, not prevented.
RATINGS = (CAPACITY, MIN_PRESSURE, MAX_PRESSURE)

"""The attributes that concern the gas's temperature and quality."""

from gaszoo.elements.kind import ANY_VALUE, Attribute
from gaszoo.tables.units import ZERO_CELSIUS_K, Unit

CELSIUS = {
    **dict.fromkeys(("c", "degc", "celsius"), Unit(1.0)),
    **dict.fromkeys(("k", "kelvin"), Unit(1.0, -ZERO_CELSIUS_K)),
    **dict.fromkeys(("f", "degf"), Unit(5 / 9, -160 / 9)),
}
COLDEST_C = -60.0
HOTTEST_C = 200.0
_PER_WALL = dict.fromkeys(("w_m2_k", "w_m2k"), Unit(1.0))
_PER_CUBIC_METRE = {"mj_m3": Unit(1.0), "kwh_m3": Unit(3.6)}
_SHARE = {"fraction": Unit(1.0)} | dict.fromkeys(("%", "pct", "percent"), Unit(0.01))

GROUND_TEMPERATURE = Attribute(
    "ground_temperature",
    "c",
    CELSIUS,
    COLDEST_C,
    70,
    harmless=ANY_VALUE,
    synonyms=("soil_temperature", "ground_temp", "soil_temp"),
    lookalikes=("ambient_temperature", "sea_temperature"),
)
HEAT_TRANSFER = Attribute(
    "heat_transfer",
    "w_m2_k",
    _PER_WALL,
    0,
    1e4,
    default=2.0,
    harmless=ANY_VALUE,
    synonyms=("heat_transfer_coefficient", "u_value"),
)
# A compressor's cooler only cools to it, and a regulator's preheater only heats to it.
OUTLET_TEMPERATURE = Attribute(
    "outlet_temperature",
    "c",
    CELSIUS,
    COLDEST_C,
    HOTTEST_C,
    harmless=(1, 0),
    advice="only a compressor has a cooler, and only a regulator a preheater",
    synonyms=("set_outlet_temperature",),
)
SENT_TEMPERATURE = Attribute(
    "gas_temperature",
    "c",
    CELSIUS,
    COLDEST_C,
    HOTTEST_C,
    harmless=ANY_VALUE,
    synonyms=("set_gas_temperature",),
)
GAS_LIMITS = (
    Attribute("min_gas_temperature", "c", CELSIUS, -200, 300, synonyms=("min_temperature",)),
    Attribute("max_gas_temperature", "c", CELSIUS, -200, 300, synonyms=("max_temperature",)),
    Attribute("max_hydrogen", "fraction", _SHARE, 0, 1, synonyms=("max_h2",)),
    Attribute("min_wobbe_index", "mj_m3", _PER_CUBIC_METRE, 20, 90, synonyms=("min_wobbe",)),
    Attribute("max_wobbe_index", "mj_m3", _PER_CUBIC_METRE, 20, 90, synonyms=("max_wobbe",)),
)

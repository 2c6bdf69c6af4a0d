"""Words that stand where a number would: the states of equipment, and no value at all."""

from gaszoo.tables.names import letters

_ON = "true yes on open opened running run started start online inservice active"
_ON += " ein an auf offen ouvert marche enmarche aan abierto aperto"
_OFF = "false no off closed close shut shutdown stopped stop tripped trip offline outofservice"
_OFF += " inactive notrunning standby idle aus zu geschlossen fermé arrêt uit dicht cerrado chiuso"
_STATES = dict.fromkeys(_ON.split(), 1.0) | dict.fromkeys(_OFF.split(), 0.0)

BLANKS = ["", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"]
BLANKS += ["#div/0!", "#value!", "#ref!", "#num!"]
# What a historian writes when it has no reading. None of these says anything of the equipment.
_NO_READING = "iotimeout timeout bad badinput badquality commfail nodata noresult nosample"
_NO_READING += " notconnect notconnected scanoff intfshut ptcreated configure calcfailed arcoffline"

ADVICE = "is not a known state; write 1 or 0, or a word such as open, closed, running or stopped"


def state_of(word: object) -> float | None:
    """1 for a word such as Open or Running, 0 for one such as Shut or Tripped, or else None."""
    return None if "?" in str(word) else _STATES.get(letters(word))


def is_no_reading(word: object) -> bool:
    return letters(word) in _NO_READING.split()

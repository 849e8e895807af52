"""Tell a unit from other text. Only a known unit is taken out of a name or a cell: `vib (DE)` keeps its name."""

from __future__ import annotations

import re

_SCALED = "A|V|W|Wh|VA|VAr|var|VAR|Hz|Pa|J|N|Nm|g|m|l|L|s|S|Ω|ohm|bar|mol"
_PLAIN = (
    "%|‰|[°º˚] ?[CFK]?|℃|℉|deg ?[CFK]?|C|F|K|celsius|fahrenheit|kelvin|percent|pct|bar ?[ag]|psi[agd]?|atm|torr|mmhg"
    "|inhg|(?:in|mm)(?:h2o|wc)|rpm|gpm|lpm|s?cfm|lps|ips|mils?|amps?|volts?|vac|vdc|hp|db[am]?|ppm|ppb|ntu|rh|%rh|ph"
    "|h|hr|hours?|min|sec|d|t|lbs?|lbf|ft|in|gal|bbl|lux|lx|mph|rad|cst|cp|u|1|kw|kwh|kpa|mpa|hz|bar|mbar"
)
_SPELLED = re.compile(
    r"(?i)(?:(?:milli|centi|kilo|mega|micro)?(?:deg(?:rees?)?|celsius|fahrenheit|kelvin|[cf]|lit(?:re|er)s?|met(?:re|er)s?"
    r"|gallons?|inch(?:es)?|f[eo]{2}t|grams?|pounds?|tonn?e?s?|bars?|pascals?|volts?|amp(?:ere)?s?|watts?|hertz|newtons?"
    r"|seconds?|minutes?|hours?|days?|rev(?:olution)?s?|percent|cubic|square|per|unitless)(?:[ ./_-]+|$))+"
)
_FACTOR = rf"(?:[pnµμumcdhkMG]?(?:{_SCALED})|(?i:{_PLAIN}))\^?[-⁻]?[123¹²³]?"
_UNIT = re.compile(rf"(?!1$){_FACTOR}(?:[/·*. ]{_FACTOR}){{0,3}}(?: ?(?i:rms|pk|peak|p-p))?")
_BRACKETED = re.compile(r"(?s)(.*?) ?[(\[]([^()\[\]]{1,20})[)\]]")


def is_unit(text: str) -> bool:
    return len(text) <= 20 and not text.isdigit() and _UNIT.fullmatch(text) is not None


def could_be_unit(text: str) -> bool:
    """In a row or a column of units, they may be spelled out: `Litres/Second`."""
    return is_unit(text) or (len(text) <= 40 and _SPELLED.fullmatch(text) is not None)


def without_brackets(text: str) -> str:
    found = _BRACKETED.fullmatch(text)
    return found[2].strip() if found and not found[1] else text


def split_unit(heading: str) -> tuple[str, str]:
    """`flow [m³/h]` is the sensor `flow`, in m³/h."""
    found = _BRACKETED.fullmatch(heading)
    return (found[1].strip(), found[2].strip()) if found and found[1] and is_unit(found[2].strip()) else (heading, "")

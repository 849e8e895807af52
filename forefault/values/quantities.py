"""What a sensor measures, as far as its name and unit tell. A name that says nothing gives nothing."""

from __future__ import annotations

import re
from typing import Literal

Role = Literal["both", "high", "low", "context"]
"""Which way a sensor is watched. A context sensor informs the model and is never blamed."""

ERROR_CODES = (
    *(-99999.0, -9999.0, -999.9, -999.0, -273.15, -200.0, -127.0, -99.9, -99.0, 999.9, 9999.0, 99999.0),
    *(-32768.0, -32767.0, -3276.8, -3276.7, -327.68, 327.67, 3276.7, 6553.5, 32767.0, 65535.0),
    *(-2147483648.0, 2147483647.0, 4294967295.0),
)
"""What input cards and loggers write in place of a measurement. Within a sensor's usual range they are numbers."""


def _any_of(alternatives: str) -> re.Pattern[str]:
    """Whole words. A * stands for any letters, and an underscore for an optional space."""
    patterns = (word.replace("*", r"\w*").replace("_", " ?") for word in alternatives.split())
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b")


_TEMPERATURE = _any_of("*temp *temperatur* temps tmp t tt te ti thermo* degc degf celsius")
_VIBRATION = _any_of("*vib *vibration* vibe* accel* acc vrms v_rms envelope kurtosis crest shock schwing* runout")
_BEARING = _any_of("*bearing* brg* bear lager* rodamiento* roulement* cuscinett*")
_HOT_PART = _any_of(
    "winding* wdg* wind_g stator rotor motor mtr oil* lube* gear* gbx generator gen transformer trafo nacelle seal* "
    "casing housing shaft inverter converter drive vfd vsd igbt heat_sink brake slip_ring ring de nde spindle "
    "cabinet coupling wicklung* getriebe*"
)
_FOULING = _any_of("filter* strainer*")
_DROP = _any_of("dp pd pdt drop diff* delta")
_EMISSION = _any_of("nox sox so_2 smoke soot opacity leak* wear particle* debris")
_TROUBLE = _any_of("fault* alarm* alm trip tripped fail* overload* stoerung* störung*")
_SUPPLY = _any_of("oil* lube*")
_PRESSURE = _any_of("*press *pressure* pres prs pt p")
_LEVEL = _any_of("level lvl")
_CURRENT = _any_of("*current* curr *amps amp amper* strom")
_POWER = _any_of("power pwr kw torque leistung")
_FLOW = _any_of("*flow* durchfluss")
_SPEED = _any_of("*speed* spd rpm freq* hz drehzahl")
_WEATHER = _any_of(
    "ambient* amb outdoor* outside room weather oat atm* baro* humid* rh irradia* ghi dni insolation rain* precip* "
    "dew_point gust* wind_sp* wind_dir* wind_vel* aussen* umgebung*"
)
_SET_POINT = _any_of("set_point* *setpoint sp setp stpt set setting target ref reference demand cmd command soll*")
_DUTY = _any_of("load* throughput feed_rate pitch yaw vane* position pos opening mode recipe product grade batch")
_RUN = _any_of("run running runs on on_off started operating in_operation betrieb")
_ANGLE = _any_of("dir direction heading azimuth yaw course compass angle *dir")
_NOT_A_LEVEL = _any_of("spread std* dev sd var variance min error err hours time count")

_TEMPERATURE_UNITS = ("°c", "°f", "c", "f", "k", "degc", "degf", "deg c", "deg f", "cel", "℃")
_VIBRATION_UNITS = ("mm/s", "in/s", "ips", "g", "ge", "m/s²", "m/s2", "mil", "mils")


class Quantity:
    """
    >>> [Quantity(name).role for name in ("DE_BRG_TEMP", "LubeOilPress", "room_temperature", "VSD_SPEED", "x17")]
    ['high', 'low', 'context', 'context', 'both']
    """

    def __init__(self, name: str, unit: str | None = None) -> None:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name[:300])
        self._words = " ".join(re.findall(r"[^\W\d_]+|\d+", spaced)).casefold()
        self._unit = (unit or "").strip().casefold()

    def _says(self, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.search(self._words) for pattern in patterns)

    @property
    def is_temperature(self) -> bool:
        return self._says(_TEMPERATURE) or self._unit in _TEMPERATURE_UNITS

    @property
    def is_angle(self) -> bool:
        return (self._says(_ANGLE) or self._unit in ("°", "deg", "degree", "degrees")) and not self._is_measurement

    @property
    def is_run_flag(self) -> bool:
        return self._says(_RUN) and not (self._says(_NOT_A_LEVEL) or self._is_measurement)

    @property
    def is_drive(self) -> bool:
        """Whether it is a machine's own speed or current, which fall to nothing when it stops."""
        named = self._says(_SPEED, _CURRENT) or self._unit in ("rpm", "1/min", "a")
        return named and not (self._says(_WEATHER, _SET_POINT, _NOT_A_LEVEL, _PRESSURE, _FLOW) or self._is_condition)

    @property
    def is_power(self) -> bool:
        return (self._says(_POWER) or self._unit == "kw") and not self._says(_SET_POINT, _NOT_A_LEVEL)

    @property
    def is_output(self) -> bool:
        """Whether it shows the work that a running machine does."""
        return (self._says(_FLOW, _POWER) or self._is_vibration) and not self._says(_SET_POINT, _NOT_A_LEVEL)

    @property
    def _is_vibration(self) -> bool:
        return self._says(_VIBRATION) or self._unit in _VIBRATION_UNITS

    @property
    def _is_condition(self) -> bool:
        return self._is_vibration or self.is_temperature

    @property
    def _is_measurement(self) -> bool:
        return self._is_condition or self._says(_PRESSURE, _CURRENT, _POWER, _FLOW, _LEVEL)

    @property
    def role(self) -> Role:
        if self._says(_SET_POINT):
            return "context"
        if self._is_vibration or (self.is_temperature and self._says(_BEARING)):
            return "high"
        if self._says(_WEATHER) or self._words == "wind" or self._unit in ("w/m²", "w/m2", "%rh"):
            return "context"
        if self.is_temperature:
            return "high" if self._says(_HOT_PART) else "both"
        if self._says(_EMISSION) or self._words == "co" or (self._says(_FOULING) and self._says(_DROP)):
            return "high"
        if self._says(_TROUBLE) and not (self._is_measurement or self._says(_NOT_A_LEVEL)):
            return "high"
        if self._says(_SUPPLY) and self._says(_PRESSURE, _LEVEL) and not self._says(_DROP, _NOT_A_LEVEL):
            return "low"
        if self._is_measurement:
            return "both"
        if self._says(_SPEED, _DUTY) or self.is_run_flag or self._unit in ("rpm", "1/min", "hz"):
            return "context"
        return "high" if self._says(_BEARING) and not self.is_angle else "both"

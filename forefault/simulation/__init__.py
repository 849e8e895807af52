"""Made-up machines with believable physics, for the demo, tests and benchmarks.

A reading depends only on the seed and its own time. Two periods of one machine therefore join without a seam, and
a faulty run equals the healthy one until the fault begins.
"""

from forefault.simulation.machines import BearingFailure, Wear, compressor, duty_standby, mixer, pump
from forefault.simulation.signals import START, UNITS, with_offset, with_value, write_csv

__all__ = [
    "START",
    "UNITS",
    "BearingFailure",
    "Wear",
    "compressor",
    "duty_standby",
    "mixer",
    "pump",
    "with_offset",
    "with_value",
    "write_csv",
]

"""Payload formats. Each reader turns bytes into `Fields`, and knows nothing of assets."""

from daemon.formats.payloads.reader import read_payload
from daemon.formats.payloads.siemens import Names as SiemensNames

__all__ = ["SiemensNames", "read_payload"]

"""Follow each edge node from birth to death."""

from __future__ import annotations

from typing import Any

import msgspec

from daemon.decoding.sparkplug.metrics import Birth, MetricReader
from daemon.decoding.sparkplug.resting import Resting
from daemon.decoding.sparkplug.schema import parse, rebirth_request
from daemon.decoding.sparkplug.topics import Address
from forefault.settings.sources import LimitSettings
from forefault.values.fields import Fields, Reason, Refused

KINDS = frozenset(("NBIRTH", "DBIRTH", "NDATA", "DDATA", "NDEATH", "DDEATH"))


class Node(msgspec.Struct):
    births: dict[str, Birth] = {}  # By device; the node's own is under the empty name.
    session: int | None = None  # Its bdSeq, which pairs a death with a birth.
    sequence: int | None = None
    clock_offset: int = 0  # Its clock minus the time of arrival.
    asked: int | None = None  # When it was last asked for a rebirth.


class Sessions:
    def __init__(self, nodes: dict[str, Node], limits: LimitSettings, *, repeat_resting: bool) -> None:
        self.nodes = nodes
        self._repeat_resting = repeat_resting
        self._limits = limits
        self._declared = sum(map(_size, (birth for node in nodes.values() for birth in node.births.values())))

    def read(self, address: Address, encoded: bytes, arrival: int, retained: bool) -> dict[str, Fields]:
        """What one message says, by device. A node's death speaks for all of its devices."""
        payload = parse(encoded, self._limits.payload_bytes)
        node = self._node(address)
        if address.kind == "NDEATH":
            found = {} if retained and node.session != _session(payload) else self._node_death(node, payload, arrival)
        else:
            found = {address.device: self._from_device(node, address, payload, arrival, retained)}
        for device, fields in found.items():
            fields.labels = [address.labels(device)]
        return found

    def ask_for_rebirth(self, address: Address, now: int, every: int) -> tuple[str, bytes] | None:
        node = self._node(address)
        if node.asked is not None and 0 <= now - node.asked < every:
            return None
        node.asked = now
        return address.topic("NCMD"), rebirth_request(now)

    def _node(self, address: Address) -> Node:
        key = address.data_topic("")
        if key not in self.nodes:
            if len(self.nodes) >= self._limits.assets:
                raise Refused(Reason.TOO_MANY_ASSETS, f"more edge nodes than limits.assets, {self._limits.assets}")
            self.nodes[key] = Node()
        return self.nodes[key]

    def _from_device(self, node: Node, address: Address, payload: Any, arrival: int, retained: bool) -> Fields:
        time = payload.timestamp or None
        if address.kind == "DDEATH":
            fields = _offline(node.births.get(address.device, Birth()), time or arrival + node.clock_offset)
        else:
            declaring = address.kind.endswith("BIRTH")
            birth = Birth() if declaring else node.births.get(address.device) or Birth()
            reader = MetricReader(birth, self._limits, declaring=declaring)
            reader.read(payload.metrics, time)
            fields = reader.fields
            if self._repeat_resting and not retained:
                birth.resting.follow(fields, arrival)
                if len(birth.resting) > len(birth.types) + self._limits.sensors:
                    birth.resting = Resting()  # Names that no birth declared must not pile up.
            if birth.units:
                fields.units = list(map(birth.units.get, fields.names))
            if address.kind == "NBIRTH" and not retained:
                self._begin(node, payload)
            if declaring:
                self._keep(node, address.device, birth)
        if not retained:
            _follow(node, payload, arrival, fields)
        return fields

    def _begin(self, node: Node, payload: Any) -> None:
        """A new session voids the aliases of the last one, its devices' too."""
        self._declared -= sum(map(_size, node.births.values()))
        node.births.clear()
        node.session, node.sequence = _session(payload), None

    def _keep(self, node: Node, device: str, birth: Birth) -> None:
        if (before := node.births.pop(device, None)) is not None:
            self._declared -= _size(before)
        if self._declared + _size(birth) > self._limits.tags:
            raise Refused(Reason.TOO_MANY_SENSORS, f"this birth would pass limits.tags, {self._limits.tags}")
        self._declared += _size(birth)
        node.births[device] = birth

    def _node_death(self, node: Node, payload: Any, arrival: int) -> dict[str, Fields]:
        session = _session(payload)
        if session is not None and node.session is not None and 0 < (node.session - session) % 256 < 128:
            return {}  # The will of an earlier connection, which the broker has only now given up on.
        node.sequence = None
        # The will was written when the node connected, so its own time says nothing of the death.
        return {device: _offline(birth, arrival + node.clock_offset + 1) for device, birth in node.births.items()}


def _follow(node: Node, payload: Any, arrival: int, fields: Fields) -> None:
    if 0 < payload.timestamp < 1 << 44:
        node.clock_offset = payload.timestamp - arrival
    if payload.HasField("seq"):
        if node.sequence is not None and payload.seq not in (node.sequence, (node.sequence + 1) % 256):
            fields.note(Reason.MISSED_MESSAGE, f"sequence number {payload.seq} came after {node.sequence}")
        node.sequence = payload.seq


def _offline(birth: Birth, time: int) -> Fields:
    """Its aliases are void until its next birth, which may give them to other metrics and may never reach us."""
    birth.resting, birth.aliases = Resting(), dict.fromkeys(birth.aliases, "")
    names = list(birth.types)
    return Fields("sparkplug", names, [Reason.OFFLINE] * len(names), [time] * len(names))


def _session(payload: Any) -> int | None:
    return next((metric.long_value or metric.int_value for metric in payload.metrics if metric.name == "bdSeq"), None)


def _size(birth: Birth) -> int:
    return max(len(birth.types), len(birth.aliases)) + 1

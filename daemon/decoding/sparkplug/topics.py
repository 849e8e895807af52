"""Topics of the form spBv1.0/group/type/node[/device]. A bridge may have put levels before them."""

from __future__ import annotations

from typing import NamedTuple

NAMESPACE = "spBv1.0"


class Address(NamedTuple):
    root: str  # Up to the group.
    group: str
    kind: str
    node: str
    device: str  # Empty for the node itself.

    def topic(self, kind: str, device: str = "") -> str:
        return f"{self.root}/{self.group}/{kind}/{self.node}" + (f"/{device}" if device else "")

    def labels(self, device: str) -> tuple[tuple[str, str], ...]:
        return (("group", self.group), ("node", self.node), *((("device", device),) if device else ()))

    def data_topic(self, device: str) -> str:
        """The topic that sources are matched against, whatever the type of the message."""
        return self.topic("DDATA" if device else "NDATA", device)


def address_of(topic: str) -> Address | None:
    before, namespace, after = f"/{topic}".partition(f"/{NAMESPACE}/")
    if not namespace:
        return None
    group, kind, node, device = [*after.split("/", 3), "", "", ""][:4]
    return Address((before + namespace)[1:-1], group, kind, node, device)


def whole_nodes(topic_filter: str) -> str:
    """Widen a filter to all that its edge nodes send: aliases come in births, and sequence numbers count them all."""
    address = address_of(topic_filter)
    if address is None or address.group in ("#", "STATE"):
        return topic_filter
    if address.node in ("", "#"):
        return f"{address.root}/{address.group}/#"
    return address.topic("+", "#")

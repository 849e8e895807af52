"""A paho client that can take in readings, and acknowledge them, a batch at a time.

The socket is read in large pieces, and every packet but PUBLISH goes on to paho, which still runs the session. This is
the only module that uses paho's private names. The tests hold them against mosquitto and RabbitMQ.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from paho.mqtt.client import PINGRESP, PUBACK, Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from daemon.mqtt.packets import Grants
from forefault.times import SECOND, now

if TYPE_CHECKING:
    from daemon.mqtt.packets import Splitter
    from daemon.mqtt.topics import Message

_PIECE = 1 << 18
_ACKNOWLEDGE = bytes([PUBACK, 2])


class BrokerClient(Client):
    """One connection. Acknowledgements die with it: on another, their numbers would discard new messages."""

    answer: ReasonCode | None = None
    session_present = False
    grants = Grants()
    failure: OSError | None = None  # paho would only log it.
    last_read = bytes_read = passed_over = pongs = _pings = 0
    _splitter: Splitter | None = None
    _ended = False

    def accept(self, answer: ReasonCode, session_present: bool, grants: Grants) -> None:
        self.answer, self.session_present, self.grants, self.last_read = answer, session_present, grants, now()
        if grants.keepalive:
            self._keepalive = grants.keepalive // SECOND

    def take_over_reading(self, largest_payload: int) -> None:
        from daemon.mqtt.packets import Splitter

        self._splitter = Splitter(has_properties=self.protocol == MQTTv5, largest_payload=largest_payload)
        self._for_paho = bytearray()

    @property
    def unread(self) -> bool:
        """Whether TLS or a WebSocket holds bytes that `select` cannot see."""
        pending = getattr(self.socket(), "pending", None)
        return bool(pending and pending())

    @property
    def unacknowledged(self) -> int:
        return len(self._splitter.ids) if self._splitter else 0

    def receive(self, most_bytes: int) -> list[Message]:
        """What has arrived. Never blocks."""
        assert self._splitter
        splitter, arrival = self._splitter, now()
        while most_bytes > 0 and not self._ended:
            try:
                piece = super()._sock_recv(_PIECE)
                splitter.feed(piece, arrival)
            except BlockingIOError:
                break
            except (OSError, IndexError):
                piece = b""
            self._ended, self.last_read = not piece, arrival
            most_bytes -= len(piece)
            self.bytes_read += len(piece)
        self._hand_over(splitter.others)
        messages, splitter.messages, splitter.others = splitter.messages, [], []
        return messages

    def pass_over(self, most_bytes: int) -> int:
        """Read on, to keep the connection alive, but neither keep nor ever acknowledge. Returns how many were QoS 0."""
        assert self._splitter
        kept, self._splitter.ids = self._splitter.ids, []
        count = len(self.receive(most_bytes))
        at_qos_1, self._splitter.ids = len(self._splitter.ids), kept
        self.passed_over += count
        return count - at_qos_1

    def acknowledge(self) -> None:
        """Acknowledge all that `receive` has returned, in one write."""
        if self._splitter and self._splitter.ids:
            ids, self._splitter.ids = self._splitter.ids, []
            self._packet_queue(PUBACK, _ACKNOWLEDGE + _ACKNOWLEDGE.join(ids), 0, 1)

    def ping(self) -> int:
        """Once `pongs` reaches the number returned, all that the broker had sent by now has been read."""
        self._send_pingreq()
        return self._pings

    def _hand_over(self, packets: list[bytes]) -> None:
        for packet in packets:
            self.pongs += packet[0] == PINGRESP
            self._for_paho += packet
        while (self._for_paho or self._ended) and self.socket():
            self.loop_read()

    def _send_pingreq(self) -> MQTTErrorCode:
        self._pings += 1
        return super()._send_pingreq()

    def _sock_recv(self, bufsize: int) -> Any:
        if self._splitter is None:
            try:
                return super()._sock_recv(bufsize)
            except OSError as error:
                self.failure = self.failure if isinstance(error, BlockingIOError) else error
                raise
        if not self._for_paho and not self._ended:
            raise BlockingIOError
        taken = self._for_paho[:bufsize]
        del self._for_paho[:bufsize]
        return taken

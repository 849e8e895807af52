"""What goes out: the outbox in order, and then the latest of each retained message.

A broker refuses a publish in its answer, or else by hanging up. Then what was in flight is sent again one by one, to
find the culprit. That is tried in shorter forms, and after that its topic waits, and holds up no other.
"""

from __future__ import annotations

import time
from collections import Counter
from itertools import islice

import msgspec

from daemon.mqtt.link import BrokerLink, Token
from daemon.store.writer import Store

# Seconds. A retry that costs the connection comes ever more seldom.
TRY_REFUSED_AFTER, LONGEST_PAUSE = 5.0, 300.0
ROOM_FOR_ALERTS = 4  # Retained messages never fill the whole window.
_SHORT_FORMS = ((1, 160), (0, 40))  # Entries of a list, and letters of a sentence.


class Sender:
    def __init__(self, link: BrokerLink, store: Store) -> None:
        self._link, self._store = link, store
        self.delivered = 0
        self._connection = 0
        self._sent_up_to = 0
        self._retained: dict[str, bytes] = {}
        self._unsent: dict[str, None] = {}  # Retained topics, as an ordered set.
        self._first: set[str] = set()
        self._refused: dict[str, str] = {}  # Topic: reason.
        self._waiting: dict[str, None] = {}  # Refused topics that are not to be tried before `_retry_at`.
        self._shortened: dict[Token, int] = {}  # Which short form to try.
        self._suspects: Counter[str] = Counter()  # Topics to send alone, and how often each then cost the connection.
        self._alone = self._hung_up = self._more = False
        self._retry_at, self._pause = 0.0, TRY_REFUSED_AFTER

    @property
    def problem(self) -> str | None:
        for topic, reason in self._refused.items():
            more = " and other topics" if len(self._refused) > 1 else ""
            return (
                f"The broker refused a publish to {topic}{more} ({reason}). Let the daemon's user write there, and "
                "check the broker's limit on a packet's size. Alerts wait in the outbox until then."
            )
        return None

    @property
    def busy(self) -> bool:
        """Whether more waits for the broker's answers to make room."""
        return self._link.subscribed and (self._more or bool(self._unsent or self._link.receipts))

    @property
    def finished(self) -> bool:
        """Whether all that can be sent has been sent and answered."""
        return self._link.all_answered and not (self._more or self._unsent or self._link.receipts or self._suspects)

    def retain(self, topic: str, payload: bytes, *, first: bool = False) -> None:
        """Keep a topic at this payload, over reconnections too. An empty one removes it from the broker."""
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self._unsent[topic] = None
            if first:
                self._first.add(topic)
                self._unsent = {topic: None} | self._unsent

    def send(self) -> None:
        link = self._link
        self._read_receipts()
        if not link.subscribed:  # Until then, what is retained here says that the daemon is connecting.
            return
        if self._connection != link.connections:
            # The broker has surely published the last will. Unless it merely hung up, it may have lost all it retained.
            hung_up = self._hung_up and link.client is not None and link.client.session_present
            self._connection, self._hung_up, self._sent_up_to = link.connections, False, 0
            self._unsent = dict.fromkeys(self._first if hung_up else self._retained) | self._unsent
        elif self._waiting and link.all_answered and time.monotonic() > self._retry_at:
            self._retry_at = time.monotonic() + self._pause
            for topic in list(islice(self._waiting, 1 if self._pause > TRY_REFUSED_AFTER else None)):
                del self._waiting[topic]
                self._again(topic)
        self._more = bool(self._store.outbox_depth) and not self._send_outbox()
        if self._unsent and not self._more:
            self._send_retained()
        if link.all_answered and not (self._more or self._unsent):
            self._suspects.clear()

    def _send_outbox(self) -> bool:
        """Send the outbox, and say whether all is on its way. A refused topic holds back only its own messages."""
        for message in self._store.outbox(self._sent_up_to):
            wanted = message.topic not in self._waiting and not self._link.awaits((message.topic, message.number))
            if wanted and not self._publish(message.topic, message.payload, message.number):
                return False
            self._sent_up_to = message.number
        return True

    def _send_retained(self) -> None:
        for topic in list(islice(self._unsent, max(self._link.room - ROOM_FOR_ALERTS, self._link.all_answered))):
            wanted = topic in self._retained and topic not in self._waiting
            if wanted and not self._publish(topic, self._retained[topic], None):
                return
            del self._unsent[topic]

    def _publish(self, topic: str, payload: bytes, number: int | None) -> bool:
        """Returns whether there was room."""
        link, alone = self._link, topic in self._suspects or topic in self._refused
        if link.room <= 0 or link.receipts or (not link.all_answered and (alone or self._alone)):
            return False
        self._alone = alone
        if (form := self._shortened.get((topic, number))) is not None:
            payload = _shortened(payload, *_SHORT_FORMS[form])
        link.publish(topic, payload, number, retain=number is None)
        return True

    def _again(self, topic: str) -> None:
        if topic in self._retained:
            self._unsent[topic] = None
        else:
            self._sent_up_to = 0

    def _read_receipts(self) -> None:
        link = self._link
        for token, refusal in link.receipts:
            topic, number = token
            if refusal:
                self._refuse(token, refusal)
                continue
            self._suspects.pop(topic, None)
            self._shortened.pop(token, None)
            if self._refused.pop(topic, None):
                self._retry_at, self._pause = 0.0, TRY_REFUSED_AFTER
            if number is not None:
                self.delivered += self._store.mark_delivered(number) and topic.endswith("/alert")
            elif self._retained.get(topic) == b"" and topic not in self._unsent:
                del self._retained[topic]
        link.receipts.clear()
        for token in link.cut_short:
            topic, self._hung_up = token[0], True
            self._suspects[topic] += len(link.cut_short) == 1
            self._again(topic)
            if len(link.cut_short) == 1 and (link.cut_reason or self._suspects[topic] > 1 or topic in self._refused):
                self._pause = min(2 * self._pause, LONGEST_PAUSE) if topic in self._refused else 2 * TRY_REFUSED_AFTER
                self._refuse(token, link.cut_reason or "it hung up")
        link.cut_short = []

    def _refuse(self, token: Token, reason: str) -> None:
        topic, form = token[0], self._shortened.pop(token, -1) + 1
        if form < len(_SHORT_FORMS) and reason != "not authorized":
            self._shortened[token] = form
            self._again(topic)
        else:
            self._suspects.pop(topic, None)
            self._refused[topic], self._waiting[topic] = reason, None
            self._retry_at = time.monotonic() + self._pause


def _shortened(payload: bytes, entries: int, letters: int) -> bytes:
    if not payload.startswith(b"{"):
        return payload
    message = msgspec.json.decode(payload)
    for key, value in message.items():
        if isinstance(value, list):
            message[key] = value[: 0 if key == "alerts" else entries]
        elif key in ("summary", "reason", "note") and value and len(value) > letters:
            message[key] = f"{value[:letters]}…"
    return msgspec.json.encode(message)

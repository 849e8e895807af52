"""Send alerts and notices to people, through Apprise.

What each target is still owed is stored in the same commit as its alert, and removed once the target has taken it.
Each attempt has a thread of its own, so a target that hangs holds up neither the main loop nor another target.
"""

from __future__ import annotations

import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

import msgspec

from daemon.observe.view import BEARABLE
from daemon.operator.notices import Notice
from forefault.display import counted, local_time
from forefault.errors import ForefaultError, SettingsError
from forefault.pipeline.alerts.wording import figure, listed
from forefault.pipeline.messages import Alert, SensorEvidence
from forefault.settings import Settings
from forefault.text import encoding_of, printable
from forefault.times import SECOND

if TYPE_CHECKING:
    from daemon.store.writer import Store

log = logging.getLogger(__name__)

GATHER, FIRST_RETRY, LONGEST_RETRY = 2.0, 2.0, 300.0  # Seconds.
FAILURES_TO_TELL = 3
MOST_OWED = 1000  # Items for one target. Older ones are only counted.
_LONGEST_BODY = 4000

Urgency = Literal["critical", "warning", "ended", "test"]
_STYLES = {"critical": "failure", "warning": "warning", "ended": "success", "test": "info"}  # Worst first.


class Item(msgspec.Struct, frozen=True, array_like=True):
    level: Urgency
    subject: str
    lines: list[str]  # The sentence, and then its details.
    path: str = "/"  # Of its page in the console.


class _Owed(msgspec.Struct):
    items: list[Item] = []
    dropped: int = 0
    failures: int = 0
    cause: str = ""


def compose(items: Sequence[Item], dropped: int, url: str, room: int) -> tuple[Urgency, str, str]:
    """One message for all the items: its level, its title, and a body that ends with a link, whatever the `room`."""
    items = sorted(items, key=lambda item: list(_STYLES).index(item.level))
    first = items[0]
    if len(items) == 1:
        title, text, link = f"{first.level.capitalize()}: {first.subject}", "\n".join(first.lines), url + first.path
        return first.level, printable(title), f"{text[: max(room - len(link) - 1, 0)]}\n{link}"
    levels = ", ".join(f"{count} {level}" for level, count in Counter(item.level for item in items).items())
    shown: list[str] = []
    for item in items:
        entry = f"{item.level.capitalize()}: {item.lines[0]}\n{url}{item.path}"
        if (room := room - len(entry) - 2) < len(url) + 20:
            break
        shown.append(entry)
    if left := len(items) + dropped - len(shown):
        shown.append(f"{left:,} more: {url}/")
    subjects = listed(list(dict.fromkeys(item.subject for item in items)), 2)
    return first.level, printable(f"{levels}: {subjects}"), "\n\n".join(shown)


def open_target(settings: Settings, name: str) -> tuple[Any, str]:
    """A target as Apprise has it, and its URL, which is a secret. The file is read each time, so it may be renewed."""
    for talker in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):  # They log URLs and payloads.
        logging.getLogger(talker).propagate = False
        logging.getLogger(talker).handlers[:1] = [logging.NullHandler()]
    import apprise

    file = settings.path(settings.notify[name].url_file)
    try:
        content = file.read_bytes()
    except OSError as error:  # Not named, in case the URL itself was written in the file's place.
        raise SettingsError(f"notify.{name}.url_file cannot be read: {error.strerror}.") from None
    lines = map(str.strip, content.decode(encoding_of(content) or "utf-8", "replace").lstrip("\ufeff").splitlines())
    urls = [line for line in lines if line and not line.startswith("#")]
    sender = apprise.AppriseAsset(app_id="Forefault", app_desc="Forefault", image_url_mask="", image_url_logo="")
    target = apprise.Apprise(asset=sender)
    if len(urls) != 1 or not target.add(urls) or len(target) != 1:
        raise SettingsError(f"notify.{name}: {file} must hold one Apprise URL, as in ntfys://ntfy.plant.example/pumps.")
    return target, urls[0]


def send(settings: Settings, name: str, items: Sequence[Item], dropped: int = 0) -> None:
    """Raises ForefaultError with the cause, and with no part of the URL."""
    target, url = open_target(settings, name)
    if not items:
        return
    service = target[0]
    room = min(service.body_maxlen, _LONGEST_BODY) - (0 if service.title_maxlen > 0 else 60)
    level, title, body = compose(items, dropped, settings.console.address, room)
    title = title if service.title_maxlen > 0 else title[:58]  # As in an SMS, it goes into the body.
    form = "markdown" if service.notify_format == "markdown" else "text"  # Teams takes nothing else.
    if form == "markdown":
        title, body = title.replace("](", "] ("), _as_markdown(body, settings.console.address)
    if not (result := target.notify(body, title, _STYLES[level], body_format=form)):
        cause = next((entry.message for entry in result.logs()), "It gave no reason.")
        rest = url.partition("://")[2]
        for part in sorted({*re.split(r"[?&]\w+=|[/:@?&=,]", f"{rest}/{unquote(rest)}")}, key=len, reverse=True):
            cause = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "…", cause, flags=re.IGNORECASE) if part else cause
        raise ForefaultError(f"notify.{name}: {cause}")


def _as_markdown(text: str, url: str) -> str:
    """Apprise would escape the links with the rest, and they would be dead."""
    from apprise.conversion import text_to_markdown

    parts = re.split(rf"({re.escape(url)}/[\w/]*)$", text.replace("\n", "\n\n"), flags=re.MULTILINE)
    return "".join(f"[Open]({part})" if place % 2 else text_to_markdown(part) for place, part in enumerate(parts))


class _Attempt(threading.Thread):
    """Sends what is owed now. With nothing owed, it checks the target's file."""

    def __init__(self, settings: Settings, target: str, owed: _Owed) -> None:
        super().__init__(name=f"notify {target}", daemon=True)
        self.items, self.dropped, self.cause = list(owed.items), owed.dropped, ""
        self._settings, self._to = settings, target
        self.start()

    def run(self) -> None:
        try:
            send(self._settings, self._to, self.items, self.dropped)
        except Exception as error:  # Another's text may quote the URL.
            self.cause = str(error) if isinstance(error, ForefaultError) else f"notify.{self._to}: {type(error)}."


class Notifications:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._owed: dict[str, _Owed] = {}
        self._attempts: dict[str, _Attempt] = {}
        self._due: dict[str, float] = {}
        self._unchecked: set[str] = set()
        self._unsaved: set[str] = set()

    @property
    def problem(self) -> str | None:
        causes = [owed.cause for owed in self._owed.values() if owed.failures >= FAILURES_TO_TELL]
        return f"Notifications wait, and are tried again. {' '.join(causes)}" if causes else None

    def configure(self, settings: Settings) -> None:
        self._settings, self._unchecked, self._due = settings, set(settings.notify), {}
        self._owed = {
            name: self._owed.get(name) or self._store.fact(f"notify/{name}", _Owed) or _Owed()
            for name in settings.notify
        }

    def of_alert(self, alert: Alert) -> None:
        if not self._owed or alert.suppressed or alert.event in ("acknowledged", "shelved"):
            return
        since = local_time(alert.start, self._settings.timezone)
        remarks = [alert.note, "It was over by the time that its readings arrived." if alert.historical else None]
        lines = [alert.summary, *map(_values, alert.sensors), f"Since {since}.", *filter(None, remarks)]
        subject = counted(len(alert.assets), "asset") if alert.assets else alert.asset
        level: Urgency = "ended" if alert.event == "cleared" else alert.severity
        groups = {group for asset in (alert.asset, *alert.assets) for group in self._settings.groups_of(asset)}
        for name, target in self._settings.notify.items():
            if not target.groups or groups.intersection(target.groups):
                self._owe(name, Item(level, subject, [*map(printable, lines)], f"/alerts/{alert.id}"), alert.severity)

    def of_notice(self, message: bytes) -> None:
        notice = msgspec.json.decode(message, type=Notice)
        severity: Urgency = "warning" if notice.kind in BEARABLE else "critical"
        subject = f"Forefault {notice.daemon or ''}".strip()
        item = Item("ended" if notice.event == "cleared" else severity, subject, [printable(notice.summary)])
        for name, target in self._settings.notify.items():
            if target.notices:
                self._owe(name, item, severity)

    def _owe(self, name: str, item: Item, severity: str) -> None:
        target, owed = self._settings.notify[name], self._owed[name]
        if target.severity not in ("warning", severity) or (item.level == "ended" and not target.endings):
            return
        if not owed.items:
            self._due[name] = max(self._due.get(name, 0), time.monotonic() + min(GATHER, target.every / SECOND))
        owed.dropped += len(owed.items) == MOST_OWED
        owed.items = [*owed.items[1 - MOST_OWED :], item]
        self._unsaved.add(name)

    def save(self, patience: float = 0) -> None:
        """Take in the attempts that have ended, and put what is owed into the store's next commit."""
        for name, attempt in list(self._attempts.items()):
            attempt.join(patience)
            if not attempt.is_alive():
                del self._attempts[name]
                if name in self._owed:
                    self._settle(name, attempt)
        for name in self._unsaved & self._owed.keys():
            self._store.remember(f"notify/{name}", self._owed[name])
        self._unsaved.clear()

    def _settle(self, name: str, attempt: _Attempt) -> None:
        owed = self._owed[name]
        self._unsaved.add(name)
        if attempt.cause:
            log.warning("%s", attempt.cause)
            self._due[name] = time.monotonic() + min(FIRST_RETRY * 2 ** min(owed.failures, 10), LONGEST_RETRY)
            owed.failures, owed.cause = owed.failures + 1, attempt.cause
            return
        sent = set(map(id, attempt.items))
        left = [item for item in owed.items if id(item) not in sent]
        self._owed[name] = _Owed(left, max(owed.dropped - attempt.dropped - len(sent), 0))
        if sent:
            log.info("Notified %s of %s.", name, counted(len(sent), "change"))
            self._due[name] = time.monotonic() + self._settings.notify[name].every / SECOND

    def deliver(self) -> None:
        for name, owed in self._owed.items():
            wanted = owed.items or owed.failures or name in self._unchecked
            if wanted and name not in self._attempts and time.monotonic() >= self._due.get(name, 0):
                self._unchecked.discard(name)
                self._attempts[name] = _Attempt(self._settings, name, owed)


def _values(sensor: SensorEvidence) -> str:
    def amount(value: float | None, other: float | None) -> str:
        return "no value" if value is None else f"{figure(value, other)} {sensor.unit or ''}".rstrip()

    expected = "" if sensor.expected is None else f", expected {amount(sensor.expected, sensor.observed)}"
    return f"{sensor.name}: {amount(sensor.observed, sensor.expected)}{expected}"

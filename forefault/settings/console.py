"""Settings for the console and for notifications."""

import ipaddress
import re
from typing import Literal
from urllib.parse import urlsplit

from forefault.settings.section import Port, SettingsSection
from forefault.times import HOUR, MINUTE, Duration


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


class ConsoleSettings(SettingsSection, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8464
    url: str | None = None  # As people reach it.
    proxy: bool = False
    cert_file: str | None = None
    key_file: str | None = None
    session: Duration = Duration(12 * HOUR)

    def __post_init__(self) -> None:
        if self.url is not None and not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?/?", self.url):
            raise ValueError("url is the console's address with no path, as in https://forefault.plant.example")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if not (is_loopback(self.host) or self.cert_file or self.proxy):
            raise ValueError(
                "off loopback, passwords would cross the network unencrypted. Set cert_file and key_file for TLS, "
                "or proxy: true if a proxy in front of the console has it"
            )
        if not self.url and (self.proxy or not is_loopback(self.host)):
            raise ValueError("say how people reach the console, as in url: https://forefault.plant.example")
        if self.session <= 0:
            raise ValueError("session must be above zero")

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return (self.url or f"{'https' if self.cert_file else 'http'}://{host}:{self.port}").rstrip("/")

    @property
    def exposed(self) -> bool:
        """Whether it can be reached from another machine."""
        return self.proxy or not (is_loopback(self.host) and is_loopback(urlsplit(self.address).hostname))


class NotifySettings(SettingsSection, frozen=True):
    url_file: str
    groups: tuple[str, ...] = ()  # None named means every asset.
    severity: Literal["warning", "critical"] = "warning"  # The least.
    notices: bool = True
    endings: bool = True
    every: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        if "://" in self.url_file:
            raise ValueError("url_file names a file. Put the URL in that, since it is a secret")

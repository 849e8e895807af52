"""Open one connection to the broker: MQTT 5 first, and 3.1.1 for a broker that lacks it."""

from __future__ import annotations

import os
import secrets
import select
import socket
import ssl
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from daemon.mqtt.client import BrokerClient
from daemon.mqtt.packets import Grants
from forefault.errors import ForefaultError, SettingsError
from forefault.settings import Settings
from forefault.settings.service import MqttSettings
from forefault.times import SECOND

ANSWER_SECONDS = 5.0
MOST_IN_FLIGHT = 65_535
_NO_RETAIN, _NO_SUCH_QOS = 0x9A, 0x9B
_VERSIONS = {"auto": (MQTTv5, MQTTv311), "5": (MQTTv5,), "3.1.1": (MQTTv311,)}


@dataclass(frozen=True)
class Session:
    """What makes a connection the daemon's own: the broker keeps its messages, and tells others when it dies."""

    client_id: str
    will_topic: str | None  # Without one, it is only asked for and never kept.
    command_filter: str | None = None
    will_qos: int = 1
    will_retained: bool = True


def connect(settings: Settings) -> Client:
    """A connected client with a passing id and a clean session. Set its callbacks, then run any of paho's loops.

    It does not reconnect by itself. Raises BrokerError, or SettingsError for a password or certificate file.
    """
    return handshake(settings, None)


def probe(settings: Settings) -> list[str]:
    """Where the broker grants less than the daemon would ask for. It leaves no session behind."""
    client = handshake(settings, Session(f"forefault{secrets.token_hex(7)}", None))
    ending = Properties(PacketTypes.DISCONNECT)
    ending.SessionExpiryInterval = 0
    client.disconnect(properties=ending)
    return client.grants.shortfalls(settings.mqtt)


def check_access(settings: Settings) -> None:
    """Raise SettingsError if a password or certificate that the settings name cannot be used. Connects to nothing."""
    grant_access(Client(CallbackAPIVersion.VERSION2), settings)


def handshake(settings: Settings, session: Session | None) -> BrokerClient:
    """Block until the broker has accepted a new client, and return it."""
    *preferred, last = _VERSIONS[settings.mqtt.protocol]
    for version in preferred:
        try:
            return _attempt(settings, session, version)
        except ProtocolRefused:
            continue
    return _attempt(settings, session, last)


def _attempt(settings: Settings, session: Session | None, version: MQTTProtocolVersion) -> BrokerClient:
    mqtt = settings.mqtt
    client = BrokerClient(
        CallbackAPIVersion.VERSION2,
        session.client_id if session else f"forefault{secrets.token_hex(7)}",
        clean_session=None if version == MQTTv5 else not (session and session.will_topic),
        protocol=version,
        transport=mqtt.transport,
        reconnect_on_failure=False,
    )
    grant_access(client, settings)
    if session and session.will_topic:
        client.will_set(session.will_topic, "offline", qos=session.will_qos, retain=session.will_retained)
    client.connect_timeout = ANSWER_SECONDS
    client.on_connect = _keep_answer
    options = _lasting_session(mqtt) if session and version == MQTTv5 else {}
    try:
        client.connect(mqtt.host, mqtt.port, mqtt.keepalive // SECOND, **options)
        _await_answer(client, mqtt)
    except (OSError, WebsocketConnectionError) as error:
        raise explain_failure(error, mqtt) from None
    except UnicodeError:
        raise explain_failure(socket.gaierror(), mqtt) from None
    client.on_connect = None
    if client.answer is None:
        raise explain_failure(client.failure, mqtt)
    # A broker that lacks either turns away a last will that asks for it.
    if session and session.will_retained and client.answer.value == _NO_RETAIN:
        return _attempt(settings, replace(session, will_retained=False), version)
    if session and session.will_qos and client.answer.value == _NO_SUCH_QOS:
        return _attempt(settings, replace(session, will_qos=0), version)
    if client.answer.is_failure:
        raise explain_refusal(client.answer, mqtt)
    return client


def _lasting_session(mqtt: MqttSettings) -> dict[str, Any]:
    properties = Properties(PacketTypes.CONNECT)
    # Without an expiry MQTT 5 keeps nothing, and at the usual 20 in flight each commit could hold only 20 messages.
    properties.SessionExpiryInterval = min(mqtt.session_expiry // SECOND, 2**32 - 1)
    properties.ReceiveMaximum = MOST_IN_FLIGHT
    return {"clean_start": False, "properties": properties}


def _keep_answer(client: Any, _: object, flags: ConnectFlags, reason: ReasonCode, granted: Properties | None) -> None:
    client.accept(reason, flags.session_present, Grants.of(granted))


def _await_answer(client: BrokerClient, mqtt: MqttSettings) -> None:
    deadline = time.monotonic() + ANSWER_SECONDS
    while client.answer is None and (link := client.socket()):
        if time.monotonic() > deadline:
            # Some brokers without MQTT 5 take its longer greeting for an unfinished one, and wait for the rest.
            link.close()
            raise ProtocolRefused(str(explain_failure(TimeoutError(), mqtt)))
        if not client.unread:
            select.select([link], [link] if client.want_write() else [], [], 0.5)
        client.loop_read()
        client.loop_write()


# Credentials and TLS for a paho client, and plain words for each way in which a connection fails.

PASSWORD_VARIABLE = "FOREFAULT_MQTT_PASSWORD"
PASSWORD_CREDENTIAL = "mqtt-password"

_BAD_PROTOCOL, _BAD_CLIENT_ID, _BAD_PASSWORD, _NOT_AUTHORISED = 0x84, 0x85, 0x86, 0x87

# By OpenSSL's X509_V_ERR codes.
_STRICT = "From 3.13 on, Python holds certificates to RFC 5280, which those from the recipe in mosquitto-tls(7) miss."
_CERTIFICATE_CURES = {
    **dict.fromkeys((9, 10), "Check this server's clock, or renew the certificate."),
    **dict.fromkeys((62, 64), "Set mqtt.host to a name or address that the certificate has."),
    **dict.fromkeys(
        (82, 86, 89, 92),
        f"{_STRICT} Issue the authority's certificate again, with its key and its name, and give it to both sides: "
        "openssl req -new -x509 -days 3650 -key ca.key -out ca.crt -addext keyUsage=critical,keyCertSign,cRLSign",
    ),
    85: f"{_STRICT} Sign the broker's certificate again, adding to openssl x509 -req an -extfile with the lines "
    "authorityKeyIdentifier=keyid and subjectAltName=DNS:<its name>",
}


class BrokerError(ForefaultError):
    """The broker could not be reached, or turned the client away."""


class ProtocolRefused(BrokerError):
    """The broker answered as one does that lacks this version of MQTT."""


def grant_access(client: Client, settings: Settings) -> None:
    """Give a client what the settings name. Files are read each time, so renewed ones apply at the next connection."""
    mqtt = settings.mqtt
    password = _password(settings)
    if mqtt.username:
        client.username_pw_set(mqtt.username, password)
    elif password:
        raise SettingsError("A broker password is given without a user. Set mqtt.username.")
    if mqtt.transport == "websockets":
        client.ws_set_options(mqtt.websocket_path)
    if mqtt.encrypted:
        client.tls_set_context(_tls_context(settings))


def _password(settings: Settings) -> str | None:
    if settings.mqtt.password_file:
        return _first_line(settings.path(settings.mqtt.password_file), "mqtt.password_file")
    if os.environ.get(PASSWORD_VARIABLE):
        return os.environ[PASSWORD_VARIABLE]
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if folder and (credential := Path(folder, PASSWORD_CREDENTIAL)).exists():
        return _first_line(credential, "The systemd credential")
    return None


def _first_line(file: Path, what: str) -> str | None:
    try:
        with file.open(encoding="utf-8-sig") as lines:
            line = lines.readline(4096).rstrip("\n")
    except OSError as error:
        raise SettingsError(f"{what}: {file}: {error.strerror}.") from None
    except UnicodeError:
        line = "\0"
    if "\0" in line:
        raise SettingsError(f"{what}: {file} is not UTF-8 text. Save it as UTF-8.")
    return line or None


def _tls_context(settings: Settings) -> ssl.SSLContext:
    mqtt = settings.mqtt
    ca, certificate, key = (name and settings.path(name) for name in (mqtt.ca_file, mqtt.cert_file, mqtt.key_file))
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise SettingsError(f"mqtt.ca_file: {ca}: {_file_fault(error, 'holds no PEM certificate')}.") from None
    if certificate:
        try:
            # Without a password, OpenSSL would stop and prompt for one on an encrypted key.
            context.load_cert_chain(certificate, key or None, password="")
        except OSError as error:
            fault = _file_fault(error, "not a PEM certificate with its own, unencrypted key")
            raise SettingsError(f"mqtt.cert_file, mqtt.key_file: {certificate}, {key}: {fault}.") from None
    return context


def _file_fault(error: OSError, unreadable: str) -> str:
    return unreadable if isinstance(error, ssl.SSLError) else str(error.strerror)


def explain_refusal(reason: ReasonCode, mqtt: MqttSettings) -> BrokerError:
    """For a CONNACK that says no."""
    broker = f"The broker at {mqtt.address}"
    if reason.value == _BAD_PROTOCOL:
        return ProtocolRefused(f"{broker} does not speak this version of MQTT. Check mqtt.protocol.")
    if reason.value == _BAD_CLIENT_ID:
        return BrokerError(f"{broker} refused the client id. Set another in mqtt.client_id.")
    if reason.value not in (_BAD_PASSWORD, _NOT_AUTHORISED):
        return BrokerError(f"{broker} refused the connection: {str(reason).lower()}.")
    if mqtt.username:
        return BrokerError(
            f"{broker} refused the user name or password of {mqtt.username!r}. "
            f"Check mqtt.username, and the password in mqtt.password_file or {PASSWORD_VARIABLE}."
        )
    return BrokerError(f"{broker} wants a user name and password. Set mqtt.username and mqtt.password_file.")


def explain_failure(error: OSError | None, mqtt: MqttSettings) -> BrokerError:
    """For a connection that failed before any CONNACK. `error` is None where the broker just hung up."""
    broker = f"The broker at {mqtt.address}"
    if isinstance(error, ssl.SSLCertVerificationError):
        cure = _CERTIFICATE_CURES.get(error.verify_code, "Set mqtt.ca_file to the authority that signed it.")
        return BrokerError(
            f"{broker} has a certificate that is not trusted ({error.verify_message.rstrip('.')}). {cure}"
        )
    if isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
        alert = error.reason.partition("ALERT_")[2].replace("_", " ").lower()
        return BrokerError(f"{broker} ended the TLS handshake ({alert}). {_certificate_advice(mqtt)}")
    if isinstance(error, socket.gaierror):
        return BrokerError(f"The broker's name {mqtt.host} was not found. Check mqtt.host.")
    if isinstance(error, WebsocketConnectionError):
        return BrokerError(f"{broker} refused a WebSocket. Check mqtt.port, mqtt.tls and mqtt.websocket_path.")
    if isinstance(error, TimeoutError):
        return BrokerError(f"{broker} did not answer. Check mqtt.host, mqtt.port and any firewall on the way.")
    if error is None or isinstance(error, ssl.SSLError | ConnectionResetError | BrokenPipeError):
        advice = f"Check that this port speaks TLS. {_certificate_advice(mqtt)}" if mqtt.encrypted else _PLAIN_ADVICE
        return ProtocolRefused(f"{broker} hung up without an answer. {advice}")
    return BrokerError(
        f"{broker} cannot be reached ({error.strerror or error}). Start it, or check mqtt.host and mqtt.port."
    )


_PLAIN_ADVICE = "If this port speaks TLS or WebSockets, set mqtt.tls or mqtt.transport."


def _certificate_advice(mqtt: MqttSettings) -> str:
    if mqtt.cert_file:
        return "Check that the broker trusts the client certificate in mqtt.cert_file."
    return "If the broker wants a client certificate, set mqtt.cert_file and mqtt.key_file."

"""Credentials and TLS for a paho client, and plain words for each way in which a connection fails."""

from __future__ import annotations

import os
import socket
import ssl
from pathlib import Path

from paho.mqtt.client import Client, WebsocketConnectionError
from paho.mqtt.reasoncodes import ReasonCode

from forefault.errors import ForefaultError, SettingsError
from forefault.settings import Settings
from forefault.settings.service import MqttSettings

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

"""TLS, client certificates, WebSockets and passwords, each against mosquitto."""

import ssl
import subprocess

import pytest

from daemon.mqtt.connecting import BrokerError, connect
from forefault.errors import SettingsError
from forefault.settings import settings_from
from tests.support.broker import HOST, Broker, free_port, wait_for
from tests.support.daemon import Daemon

PASSWORD = "pässword with spaces"


def make_certificate(folder, name, signer=None):
    line = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    line += f" -keyout {name}.key -out {name}.crt"
    if signer:
        line += f" -CA {signer}.crt -CAkey {signer}.key -addext subjectAltName=IP:{HOST}"
        line += " -addext basicConstraints=CA:FALSE"
    subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name, signer in [("ca", None), ("other", None), ("broker", "ca"), ("client", "ca"), ("stranger", "other")]:
        make_certificate(folder, name, signer)
    (folder / "password").write_text(f"{PASSWORD}\n")
    ports = {name: free_port() for name in ("tls", "mutual", "ws", "wss")}
    tls = f"cafile {folder}/ca.crt\ncertfile {folder}/broker.crt\nkeyfile {folder}/broker.key"
    sockets = "protocol websockets\nsocket_domain ipv4"
    listeners = {"tls": tls, "mutual": f"{tls}\nrequire_certificate true", "ws": sockets, "wss": f"{sockets}\n{tls}"}
    extra = "\n".join(f"listener {ports[name]} {HOST}\n{lines}" for name, lines in listeners.items())
    with Broker(folder, users={"forefault": PASSWORD}, extra=extra, system=True) as broker:
        broker.files, broker.ports = folder, ports | {"plain": broker.port}
        yield broker


def mqtt_settings(site, listener, **chosen):
    chosen = {"username": "forefault", "password_file": "password"} | chosen
    files = {key: str(site.files / name) for key, name in chosen.items() if key.endswith("_file") and name}
    return {"port": site.ports[listener]} | {key: value for key, value in chosen.items() if value} | files


def try_to_connect(site, listener, **chosen):
    client = connect(settings_from({"mqtt": mqtt_settings(site, listener, **chosen)}))
    assert client.is_connected()
    client.disconnect()


CLIENT = {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"}


@pytest.mark.parametrize(
    ("listener", "chosen"),
    [
        ("mutual", CLIENT),
        ("ws", {"transport": "websockets", "protocol": "3.1.1"}),
        ("wss", {"transport": "websockets", "ca_file": "ca.crt"}),
    ],
)
def test_daemon_reads_and_publishes_over(site, tmp_path, listener, chosen):
    overrides = [f"mqtt.{key}={value}" for key, value in mqtt_settings(site, listener, **chosen).items()]
    wide = {f"sensor_{number}": number for number in range(1500)}  # More than one TLS record.
    with site.subscriber("forefault/#") as heard, Daemon(tmp_path / "state", 1, *overrides) as daemon:
        site.publish([(f"sensors/{listener}", wide), *((f"sensors/{listener}/flow", n) for n in range(300))])
        daemon.until_handled(301)
        wait_for("its state", lambda: heard.json(f"/{listener}/state"))
        assert daemon.metric("forefault_readings_total") == 1800
        assert PASSWORD not in daemon.log + daemon.get("/metrics")[1]


@pytest.mark.parametrize("content", [PASSWORD, f"{PASSWORD}\r\n", f"\ufeff{PASSWORD}\n\n"])
def test_password_file_works_however_an_editor_saved_it(site, tmp_path, content):
    (tmp_path / "password").write_bytes(content.encode())
    try_to_connect(site, "tls", ca_file="ca.crt", password_file=tmp_path / "password")


def test_password_from_the_environment(site, monkeypatch):
    monkeypatch.setenv("FOREFAULT_MQTT_PASSWORD", PASSWORD)
    try_to_connect(site, "plain", password_file=None)


def test_password_from_systemd_credentials(site, tmp_path, monkeypatch):
    (tmp_path / "mqtt-password").write_text(PASSWORD)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    try_to_connect(site, "plain", password_file=None)


@pytest.mark.parametrize(
    ("listener", "chosen", "words"),
    [
        ("plain", {"password_file": "ca.crt"}, "refused the user name or password"),
        ("plain", {"password_file": "ca.crt", "protocol": "3.1.1"}, "refused the user name or password"),
        ("plain", {"username": None, "password_file": None}, "wants a user name and password"),
        ("plain", {"tls": True}, "speaks TLS"),
        ("tls", {}, "set mqtt.tls"),
        ("tls", {"tls": True}, "certificate that is not trusted"),
        ("tls", {"ca_file": "other.crt"}, "certificate that is not trusted"),
        ("tls", {"ca_file": "ca.crt", "host": "localhost"}, "Hostname mismatch"),
        ("mutual", {"ca_file": "ca.crt"}, "wants a client certificate"),
        ("mutual", CLIENT | {"cert_file": "stranger.crt", "key_file": "stranger.key"}, "trusts the client certificate"),
        ("plain", {"transport": "websockets"}, "WebSocket"),
    ],
)
def test_failed_connection_says_why(site, listener, chosen, words):
    with pytest.raises(BrokerError, match=words):
        try_to_connect(site, listener, **chosen)


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"password_file": "absent"}, "mqtt.password_file.*No such file"),
        ({"ca_file": "password"}, "mqtt.ca_file.*no PEM certificate"),
        (CLIENT | {"key_file": "stranger.key"}, "its own, unencrypted key"),
        ({"username": None}, "Set mqtt.username"),
    ],
)
def test_unusable_credentials_are_a_settings_error(site, chosen, words):
    with pytest.raises(SettingsError, match=words):
        try_to_connect(site, "tls", **chosen)


def test_daemon_reports_a_wrong_password_and_gets_in_once_it_is_mended(site, tmp_path):
    password = tmp_path / "password"
    password.write_text("wrong")
    overrides = ["mqtt.username=forefault", f"mqtt.password_file={password}"]
    with Daemon(tmp_path / "state", site.port, *overrides, wait=False) as daemon:
        daemon.until("it says why", lambda: "refused the user name or password" in daemon.get("/readyz")[1])
        password.write_text(PASSWORD)
        daemon.until("it is ready", lambda: daemon.get("/readyz")[0] == 200)


def test_a_ca_that_python_3_13_finds_wanting_is_named_with_a_cure_that_works(tmp_path, monkeypatch):
    def openssl(line):
        subprocess.run(f"openssl {line}".split(), cwd=tmp_path, check=True, capture_output=True)

    def strict(usual=ssl.create_default_context, **options):
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def refusal():
        lines = f"listener {port} {HOST}\ncertfile {tmp_path}/broker.crt\nkeyfile {tmp_path}/broker.key"
        settings = settings_from({"mqtt": {"host": "localhost", "port": port, "ca_file": str(tmp_path / "ca.crt")}})
        with Broker(tmp_path, extra=lines):
            try:
                connect(settings).disconnect()
            except BrokerError as error:
                return str(error)

    key, port = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes", free_port()
    signing = "x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out broker.crt -days 2"
    openssl(f"req -new -x509 -days 2 -extensions v3_ca {key} -subj /CN=ca -keyout ca.key -out ca.crt")
    openssl(f"req -new {key} -subj /CN=localhost -keyout broker.key -out broker.csr")
    openssl(signing)
    monkeypatch.setattr(ssl, "create_default_context", strict)
    said = refusal()
    assert "From 3.13 on" in said
    openssl(f"{said.partition(': openssl ')[2]} -subj /CN=ca")
    assert refusal() is None

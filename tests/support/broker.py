"""A real mosquitto on loopback, with the settings that Forefault ships for it."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

HOST = "127.0.0.1"
PATIENCE = float(os.environ.get("FOREFAULT_TEST_PATIENCE", 90))  # Seconds.
SHIPPED = Path(__file__).parents[2] / "deploy" / "mosquitto"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_for(what, holds, seconds=PATIENCE, every=0.05):
    """Return the first true value of `holds()`. `what` is text, or a function that gives it on failure."""
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what() if callable(what) else what}"
        time.sleep(every)
    return found


def program(name, *, system=False):
    """mosquitto or one of its tools: beside $FOREFAULT_TEST_MOSQUITTO, on PATH, or in sbin.

    `system` puts the distribution's build first: conda-forge's has neither WebSockets nor plug-ins.
    """
    chosen = os.environ.get("FOREFAULT_TEST_MOSQUITTO")
    beside = [str(Path(chosen).parent), str(Path(chosen).parents[1] / "bin")] if chosen else []
    found = shutil.which(
        name,
        path=os.pathsep.join(
            [*(["/usr/sbin"] if system else beside), os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]
        ),
    )
    assert found, f"These tests need {name}. Install mosquitto."
    return found


class Broker:
    """Use as `with Broker(tmp_path) as broker`.

    `users` maps names to passwords and turns anonymous access off; `acl` is the text of an ACL file; `extra` is
    more configuration, such as another listener. With `shipped=False` the broker has mosquitto's own defaults.
    """

    def __init__(self, folder, *, users=None, acl=None, extra="", shipped=True, system=False):
        self.port = free_port()
        self.folder = Path(folder) / f"mosquitto-{self.port}"
        self.folder.mkdir(parents=True)
        self.users = users or {}
        self.program = program("mosquitto", system=system)
        self.log = self.folder / "log"
        self.process = None
        lines = [
            (SHIPPED / "forefault.conf").read_text() if shipped else "",
            f"user {getpass.getuser()}\npersistence_location {self.folder}/\nset_tcp_nodelay true",
            f"allow_anonymous {'false' if users else 'true'}",
        ]
        if users:
            passwords = self.folder / "passwords"
            passwords.touch(0o600)
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in users.items()))
            subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
            lines.append(f"password_file {passwords}")
        if acl is not None:
            (self.folder / "acl").touch(0o600)
            (self.folder / "acl").write_text(acl)
            lines.append(f"acl_file {self.folder / 'acl'}")
        (self.folder / "conf").write_text("\n".join([*lines, f"listener {self.port} {HOST}", extra, ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen([self.program, "-c", self.folder / "conf"], stdout=log, stderr=log)
        wait_for("mosquitto to listen", lambda: self.process.poll() is not None or listening(self.port), every=0.01)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        """Stop as a service manager would: sessions and queues are saved."""
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def client(self, client_id="", *, user=None, clean=True, on_message=None):
        """A connected paho client with its own thread. It reconnects after a restart."""
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=clean)
        if user := user or next(iter(self.users), None):
            client.username_pw_set(user, self.users[user])
        connected = threading.Event()
        client.on_connect = lambda *_: connected.set()
        client.on_message = on_message
        client.reconnect_delay_set(0.1, 0.5)
        client.connect(HOST, self.port)
        client.loop_start()
        try:
            assert connected.wait(60)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def publish(self, messages, *, qos=1, retain=False, user=None):
        """Publish (topic, payload) pairs in order, and wait until the broker has them. A dict is sent as JSON."""
        with self.client(user=user) as client:
            waiting = []
            for topic, payload in messages:
                body = json.dumps(payload) if isinstance(payload, dict | list) else payload
                waiting.append(client.publish(topic, body, qos, retain))
                if len(waiting) == 500:
                    waiting.pop().wait_for_publish(90)
                    waiting.clear()
            for sent in waiting[-1:]:
                sent.wait_for_publish(90)

    @contextmanager
    def subscriber(self, *filters, user=None):
        """Yield a `Heard` that grows. The session is a lasting one, so it misses nothing over a broker's restart."""
        heard, subscribed = Heard(), threading.Event()
        name = f"subscriber-{time.monotonic_ns()}"
        with self.client(name, user=user, clean=False, on_message=lambda _c, _u, new: heard.append(new)) as client:
            client.on_subscribe = lambda *_: subscribed.set()
            client.subscribe([(topic, 1) for topic in filters])
            assert subscribed.wait(60)
            yield heard


class RabbitMQ(Broker):
    """The one in $FOREFAULT_TEST_RABBITMQ. `forefault` may not write the topics that match `denied`."""

    def __init__(self, folder, denied, extra=""):
        self.port, self.folder, self.users = free_port(), Path(folder), {"plant": "b", "forefault": "a"}
        self.log, everything = self.folder / "log", {"vhost": "/", "read": ".*", "write": ".*"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": name, "password": password, "tags": []} for name, password in self.users.items()],
            "permissions": [everything | {"user": name, "configure": ".*"} for name in self.users],
            "topic_permissions": [
                everything | {"user": "forefault", "exchange": "amq.topic", "write": f"^(?!{denied})"}
            ],
        }
        (self.folder / "definitions.json").write_text(json.dumps(definitions))
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = {HOST}:{self.port}\n"
            f"distribution.listener.interface = {HOST}\nload_definitions = {self.folder}/definitions.json\n{extra}\n"
        )

    def start(self):
        prefix = Path(os.environ["FOREFAULT_TEST_RABBITMQ"])
        files = {
            "CONFIG_FILE": "rabbitmq.conf",
            "ENABLED_PLUGINS_FILE": "plugins",
            "MNESIA_BASE": "db",
            "LOG_BASE": ".",
        }
        env = os.environ | {f"RABBITMQ_{key}": str(self.folder / name) for key, name in files.items()}
        env |= {"RABBITMQ_NODENAME": "test@localhost", "RABBITMQ_DIST_PORT": str(free_port()), "HOME": str(self.folder)}
        env |= {"ERL_EPMD_ADDRESS": HOST, "ERL_EPMD_PORT": str(free_port()), "PATH": f"{prefix}/bin:{env['PATH']}"}
        # The port mapper is started here, as one that RabbitMQ started would outlive it.
        line = f"{prefix}/lib/erlang/bin/epmd & ERL_AFLAGS='+S 1 +sbwt none' {prefix}/lib/rabbitmq/sbin/rabbitmq-server"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(line, shell=True, env=env, stdout=log, stderr=log, start_new_session=True)
        wait_for(
            "RabbitMQ to start", lambda: self.process.poll() is not None or "completed with" in self.log.read_text()
        )
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Heard(list):
    """paho messages, in the order they came."""

    def payloads(self, ending=""):
        return [message.payload for message in self if message.topic.endswith(ending)]

    def json(self, ending=""):
        return [json.loads(payload) for payload in self.payloads(ending) if payload]

import secrets
import socket

import pytest

from daemon.observe.systemd import Notifier
from daemon.observe.view import Problem, View
from forefault.times import now
from tests.support.broker import Broker
from tests.support.daemon import Daemon


class Systemd(socket.socket):
    """The socket that a service manager listens on."""

    def __init__(self):
        super().__init__(socket.AF_UNIX, socket.SOCK_DGRAM)
        name = secrets.token_hex(8)
        self.bind(f"\0{name}")
        self.settimeout(90)
        self.environment = {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "2000000"}

    def next(self):
        return dict(line.split("=", 1) for line in self.recv(4096).decode().split("\n"))

    def until(self, field, text=""):
        while text not in (message := self.next()).get(field, "") or field not in message:
            pass


@pytest.fixture
def systemd():
    with Systemd() as listener:
        yield listener


def test_the_watchdog_is_fed_only_by_progress_and_not_at_every_turn(systemd, monkeypatch):
    for name, value in systemd.environment.items():
        monkeypatch.setenv(name, value)
    moments = [100.0]
    notifier = Notifier(lambda: moments[-1])
    for moment in (100.0, 100.1, 100.6):
        moments.append(moment)
        view = View(last_progress=now(), problems={Problem.DISCONNECTED: f"Away at {moment}.\nREADY=1"})
        notifier.progress(lambda view=view: view)
    notifier.stopping()
    assert [systemd.next() for _ in range(3)] == [
        {"WATCHDOG": "1", "STATUS": r"Away at 100.0.\nREADY=1 Assets: none yet."},
        {"WATCHDOG": "1", "STATUS": r"Away at 100.6.\nREADY=1 Assets: none yet."},
        {"STOPPING": "1", "STATUS": "Stopping."},
    ]


def test_a_socket_that_has_gone_does_not_stop_the_daemon(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "gone"))
    Notifier().ready()
    assert "Could not notify systemd" in caplog.text


def test_the_daemon_reports_each_stage_of_its_life_and_a_refused_reload(systemd, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("threshold: 3\n")
    with (
        Broker(tmp_path) as broker,
        Daemon(tmp_path / "state", broker.port, config=config, env=systemd.environment, wait=False) as daemon,
    ):
        systemd.until("READY")
        systemd.until("WATCHDOG")
        config.write_text("treshold: 4\n")
        daemon.reload()
        systemd.until("RELOADING")
        systemd.until("READY")
        systemd.until("STATUS", "treshold")
        daemon.process.terminate()
        systemd.until("STOPPING")
        assert daemon.process.wait(90) == 0

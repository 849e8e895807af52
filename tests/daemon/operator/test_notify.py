import logging
from unittest.mock import Mock

import pytest

from daemon.observe.view import Problem
from daemon.operator.notices import Notices
from daemon.operator.notify import Item, Notifications, compose, send
from daemon.store.writer import open_store
from forefault.settings import settings_from
from tests.support.broker import wait_for
from tests.support.console import alert
from tests.support.recipients import SECRET, mail_server, webhook

GROUPS = {"pumps": {"match": "pump-*"}}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr("daemon.operator.notify.FIRST_RETRY", 0.01)
    with open_store(tmp_path / "state") as opened:
        yield opened


@pytest.fixture
def start(store, tmp_path):
    def started(**targets):
        notify = {name: {"url_file": str(tmp_path / name), "every": "0s"} | own for name, own in targets.items()}
        notifications = Notifications(store)
        notifications.configure(settings_from({"groups": GROUPS, "notify": notify}))
        return notifications

    return started


def run(notifications, store, until):
    def turn():
        notifications.save()
        store.commit()
        notifications.deliver()
        return until()

    wait_for("the notifications", turn, every=0.01)
    notifications.save(patience=0.2)
    store.commit()


def test_each_target_gets_its_groups_and_severity(start, store, tmp_path):
    with webhook(tmp_path / "all") as everything, webhook(tmp_path / "night") as night:
        notifications = start(all={}, night={"groups": ["pumps"], "severity": "critical", "endings": False})
        for one in (
            alert("fan-1", "other-group", severity="critical"),
            alert("pump-1", "mild"),
            alert("pump-2", "grave", event="escalated", severity="critical"),
            alert("fan-2", "outage", severity="critical", assets=("fan-2", "pump-3")),
            alert("pump-4", "over", event="cleared", severity="critical"),
            alert("pump-5", "shelved", severity="critical", suppressed=True),
            alert("pump-6", "seen", event="acknowledged", severity="critical"),
        ):
            notifications.of_alert(one)
        problems = {Problem.DISCONNECTED: "No broker.", Problem.JUNK_TOPICS: "Junk."}
        for notice in Notices(store).update(problems, 0, None, informed=True):
            notifications.of_notice(notice)
        run(notifications, store, lambda: everything.taken and night.taken)

    def told(hook):
        [message] = hook.taken
        return [line.rpartition("/")[2] for line in message["message"].splitlines() if "/alerts/" in line]

    assert told(everything) == ["other-group", "grave", "outage", "mild", "over"]
    assert told(night) == ["grave", "outage"]
    assert "No broker." in night.taken[0]["message"] and "Junk." not in night.taken[0]["message"]


def test_a_failing_target_is_reported_retried_after_a_restart_and_keeps_its_secret(start, store, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    with webhook(tmp_path / "hook") as hook:
        hook.status, notifications = 503, start(hook={})
        notifications.of_alert(alert("pump-1", "a"))
        run(notifications, store, lambda: notifications.problem)
        assert "notify.hook" in notifications.problem and "503" in notifications.problem
        hook.status, notifications = 200, start(hook={})
        run(notifications, store, lambda: not notifications.problem)
        notifications = start(hook={})
        notifications.of_alert(alert("pump-2", "b"))
        run(notifications, store, lambda: len(hook.taken) == 2)
    assert [message["title"] for message in hook.taken] == ["Warning: pump-1", "Warning: pump-2"]
    assert "bearing_temp: 78.4 °C, expected 64.1 °C" in hook.taken[0]["message"]
    assert not [record for record in caplog.records if SECRET in record.getMessage() and "daemon" in record.name]
    assert not logging.getLogger("urllib3").propagate and not logging.getLogger("apprise").propagate


def test_a_target_that_hangs_holds_up_no_other_and_misses_nothing(start, store, tmp_path):
    with webhook(tmp_path / "slow") as slow, webhook(tmp_path / "quick") as quick:
        slow.open.clear()
        notifications = start(slow={}, quick={})
        for number in (1, 2):
            notifications.of_alert(alert(f"pump-{number}", "a"))
            run(notifications, store, lambda number=number: len(quick.taken) == number and slow.tries)
        assert not slow.taken
        slow.open.set()
        run(notifications, store, lambda: len(slow.taken) == 2)
    assert slow.taken == quick.taken


def test_a_flood_is_one_message_and_the_next_waits_its_turn(start, store, tmp_path, monkeypatch):
    monkeypatch.setattr("daemon.operator.notify.GATHER", 0)
    with webhook(tmp_path / "hook") as hook:
        notifications = start(hook={"every": "1h"})
        for number in range(2000):
            notifications.of_alert(alert(f"pump-{number}", "a", severity="critical" if number == 1999 else "warning"))
        run(notifications, store, lambda: hook.taken)
        notifications.of_alert(alert("pump-1", "b"))
        run(notifications, store, lambda: True)
    [message] = hook.taken
    assert message["message"].startswith("Critical: pump-1999") and len(message["message"]) <= 4000
    assert f"{2000 - message['message'].count('/alerts/'):,} more" in message["message"]


@pytest.mark.parametrize("count", [1, 3])
def test_a_text_message_keeps_its_link(count):
    _, _, body = compose([Item("warning", "pump", ["hot " * 99], "/alerts/a")] * count, 0, "https://c.example", 100)
    assert len(body) <= 100 and body.endswith("https://c.example/alerts/a" if count == 1 else "https://c.example/")


def test_names_stay_text_in_mail(start, store, tmp_path):
    with mail_server(tmp_path / "mail") as mails:
        notifications = start(mail={})
        notifications.of_alert(alert("<img src=x>\r\nBcc: other@plant.example", "a"))
        run(notifications, store, lambda: mails)
    assert mails[0]["Subject"].startswith("Warning: <img src=x>") and not mails[0]["Bcc"]
    assert not [part for part in mails[0].walk() if "html" in part.get_content_type() and "<img" in part.get_content()]


def test_check_sends_a_test_only_when_asked_and_never_shows_the_url(cli, tmp_path):
    def check(*options, status=0, file=tmp_path / "hook"):
        done = cli("check", "--settings-only", "--set", f"notify.hook.url_file={file}", *options, status=status)
        assert SECRET not in done.output
        return done.output

    assert "No such file" in check(status=1)
    with webhook(tmp_path / "hook") as hook:
        assert "only this machine" in check() and not hook.taken
        assert "took the test" in check("--notify") and "test" in hook.taken[0]["message"]
    assert "Connection error" in (said := check("--notify", status=1)) and "127.0.0.1." not in said
    (tmp_path / "hook").write_text(f"nonsense://{SECRET}")
    assert "one Apprise URL" in check(status=1)
    assert "names a file" in check(status=2, file=f"json://127.0.0.1/{SECRET}")
    assert "no group fans" in check("--set", "notify.hook.groups=[fans]", status=2)


def test_teams_gets_a_live_link_and_names_as_text(tmp_path, monkeypatch):
    cards = []
    monkeypatch.setattr("requests.Session.send", lambda _, sent, **__: cards.append(sent.body) or Mock(status_code=202))
    (tmp_path / "teams").write_text("workflows://127.0.0.1:1/workflow/signature", "utf-16")
    settings = settings_from({"notify": {"teams": {"url_file": str(tmp_path / "teams")}}})
    send(settings, "teams", [Item("warning", "[a](b)", ["[a](b) is hot."], "/alerts/3fa9")])
    assert "[Open](http://127.0.0.1:8464/alerts/3fa9)" in cards[0] and "[a](b)" not in cards[0]

import re
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection

import pytest
from click.testing import CliRunner

from daemon.console.access import Attempts
from daemon.console.accounts import Accounts
from daemon.store import requests
from forefault.cli import main
from forefault.times import HOUR, now
from tests.support.broker import HOST
from tests.support.console import PASSWORD, Console, Visitor, words

URL = "https://console.example"
ACTIONS = ("ack", "shelve", "unshelve", "label", "unlabel", "rollback", "promote")
PAGES = ("/", "/fleet", "/report", "/asset?name=x", "/alerts/x", "/charts?name=x", "/nowhere")


def asks_to_sign_in(reply):
    return reply.status_code == 303 and reply.location.startswith("/login")


def test_on_loopback_anyone_reads_and_only_an_operator_acts(state, store):
    visitor = Visitor(state)
    assert visitor.get("/").status_code == 200
    assert all(asks_to_sign_in(visitor.post(f"/act/{action}", asset="pump")) for action in ACTIONS)
    visitor.sign_in("vic", "viewer")
    assert {visitor.post(f"/act/{action}", asset="pump").status_code for action in ACTIONS} == {403}
    assert not requests.waiting(store.folder)
    visitor.sign_in("Ana").post("/act/ack", asset="pump")
    assert [requests.read_request(file).by for file in requests.waiting(store.folder)] == ["ana (console)"]


@pytest.mark.parametrize(
    "console",
    [{"proxy": True, "url": "http://localhost"}, {"url": URL}, {"host": "0.0.0.0", "cert_file": "c", "url": URL}],
)
def test_once_it_can_be_reached_from_elsewhere_reading_needs_an_account(state, console):
    visitor = Visitor(state, console=console)
    assert all(asks_to_sign_in(visitor.get(page)) for page in PAGES)
    assert "forefault accounts add" in words(visitor.get("/login"))
    assert visitor.sign_in("vic", "viewer").get("/").status_code == 200


@pytest.mark.parametrize(
    "sign",
    [
        {"headers": {"X-Forwarded-For": "192.0.2.1"}},
        {"headers": {"Forwarded": "for=192.0.2.1"}},
        {"environ_overrides": {"SERVER_PROTOCOL": "HTTP/1.0"}},
    ],
)
def test_so_does_reading_through_a_proxy_that_nobody_declared(state, sign):
    assert asks_to_sign_in(Visitor(state).get("/", **sign))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [(["host=0.0.0.0", f"url={URL}"], "cert_file"), (["proxy=true"], "url:"), ([f"url={URL}/sub"], "no path")],
)
def test_unsafe_or_incomplete_settings_are_refused(cli, settings, advice):
    overrides = [word for setting in settings for word in ("--set", f"console.{setting}")]
    assert advice in cli("check", "--settings-only", *overrides, status=2).stderr


def test_it_answers_only_to_its_own_names(state):
    get = Visitor(state, console={"url": URL}).get
    hosts = ("console.example", "Console.Example:443", "[::1]:8464", "other.example", "localhost.other.example")
    assert [get("/login", headers={"Host": host}).status_code for host in hosts] == [200, 200, 200, 400, 400]


def test_a_form_needs_its_sessions_token_and_its_own_origin(state, store):
    visitor = Visitor(state).sign_in()
    anothers = re.search(r'name="csrf" value="(\w+)"', Visitor(state).get("/login").text)[1]
    for path in ("/act/ack", "/login", "/logout"):
        for flaw in ({"csrf": ""}, {"csrf": anothers}, {"headers": {"Origin": "http://localhost:3000"}}):
            assert visitor.post(path, asset="pump", **flaw).status_code == 403
    assert not requests.waiting(store.folder)
    assert visitor.post("/act/ack", {"Origin": "http://localhost"}, asset="pump").status_code == 303


@pytest.mark.parametrize("page", ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example"])
def test_signing_in_leads_to_no_other_site(state, page):
    visitor = Visitor(state).sign_in()
    assert visitor.post("/login", name="ana", password=PASSWORD, next=page).location == "/"
    assert visitor.post("/login", name="ana", password=PASSWORD, next="/fleet?q=a").location == "/fleet?q=a"


def test_wrong_passwords_are_refused_and_limited_and_reach_no_log(state, monkeypatch, caplog):
    visitor = Visitor(state, console={"proxy": True, "url": URL}).sign_in()

    def attempt(name, password, client="192.0.2.1"):
        return visitor.post("/login", {"X-Forwarded-For": client}, name=name, password=password).status_code

    assert [attempt("ana", "wrong guess") for _ in range(6)] == [401] * 5 + [429]
    assert (attempt("Ana ", PASSWORD), attempt("ana", PASSWORD, "192.0.2.2")) == (429, 303)
    assert attempt(PASSWORD, "") == 401
    assert "failed, as ana" in caplog.text and PASSWORD not in caplog.text and "guess" not in caplog.text
    monkeypatch.setattr(Attempts, "SECONDS", 0)
    assert attempt("ana", PASSWORD) == 303


def test_guessing_is_limited_over_many_names_and_over_many_clients():
    attempts = Attempts()
    assert sum(not attempts.begin(f"name {number}", "client") for number in range(99)) == 20
    assert sum(not attempts.begin("name", f"client {number}") for number in range(99)) == 50


@pytest.mark.parametrize("how", ["time", "sign out", "new password", "removal"])
def test_a_session_outlasts_a_restart_until(state, monkeypatch, how):
    visitor, accounts = Visitor(state, console={"url": URL}).sign_in(), Accounts(state)
    cookie = visitor.client.get_cookie("forefault-8464")
    assert (cookie.secure, cookie.http_only, cookie.same_site) == (True, True, "Lax")
    restarted = Visitor(state, console={"url": URL})
    restarted.client.set_cookie(cookie.key, cookie.value)
    assert restarted.get("/").status_code == 200
    {
        "time": lambda: monkeypatch.setattr("daemon.console.accounts.now", lambda: now() + 12 * HOUR),
        "sign out": lambda: visitor.post("/logout"),
        "new password": lambda: accounts.set("ana", "operator", "another password"),
        "removal": lambda: accounts.remove("ana"),
    }[how]()
    assert asks_to_sign_in(restarted.get("/"))


def test_signing_in_gives_a_new_token_and_the_file_holds_none(state):
    visitor = Visitor(state)
    visitor.get("/login")
    before = visitor.client.get_cookie("forefault-8464").value
    token = visitor.sign_in().client.get_cookie("forefault-8464").value
    stored = (state / "console" / "accounts.json").read_text()
    assert token != before and token not in stored and PASSWORD not in stored and "$argon2id$" in stored
    assert not (state / "console").stat().st_mode & 0o007


def test_every_answer_has_the_strict_content_policy(state):
    for page in (*PAGES, "/login", "/static/console.js"):
        policy = Visitor(state).get(page).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_accounts_are_made_listed_and_removed_by_the_verb(cli, state):
    def add(name, typed):
        line = ["accounts", "add", name, "--role", "viewer", "--state-dir", str(state)]
        return CliRunner().invoke(main, line, input=typed)

    assert "at least 10" in add("vic", "short\n").stderr
    assert add("<b>", PASSWORD).exit_code == 2
    assert add("Vic", f"{PASSWORD}\r\n").exit_code == 0
    assert Accounts(state).sign_in("vic", PASSWORD, HOUR)
    assert cli("accounts", "list").stdout.split()[2:] == ["vic", "viewer"]
    cli("accounts", "remove", "vic")
    assert "no account vic" in cli("accounts", "remove", "vic", status=1).stderr


def test_it_serves_tls_refuses_large_forms_and_names_a_taken_port(cli, state, tmp_path):
    cert, key = tmp_path / "console.crt", tmp_path / "console.key"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=console -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    with Console(state, f"console.cert_file={cert}", f"console.key_file={key}") as console:

        def status(method, path, body=None):
            with closing(HTTPSConnection(HOST, console.port, context=ssl.create_default_context(cafile=cert))) as link:
                link.request(method, path, body)
                return link.getresponse().status

        assert [status("GET", "/"), status("HEAD", "/"), status("POST", "/login", b"a" * 66_000)] == [200, 200, 400]
        assert "cannot listen" in cli("console", "--set", f"console.port={console.port}", status=1).stderr
        assert console.stop() == 0

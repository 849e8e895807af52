import gzip
import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
import yaml

from daemon.observe.endpoint import serve
from daemon.observe.view import AssetView, Problem, View, health_of
from forefault.errors import ForefaultError
from forefault.settings.service import MetricsSettings
from forefault.times import HOUR, MINUTE, now

RULES = Path(__file__).parents[3] / "deploy/prometheus/daemon.rules.yml"


def working(**changes):
    assets = {
        name: AssetView(name, state, "", 3.0) for name, state in {"a": "normal", "b": "no_data", "c": "normal"}.items()
    }
    fields = {"state_path": "/nonexistent", "last_progress": now() + HOUR, "ready": True, "assets": assets}
    return View(**fields | changes)


@pytest.fixture(scope="module")
def served():
    views = [working()]
    with serve(MetricsSettings(port=0), lambda: views[-1]) as endpoint:
        yield endpoint, views


@pytest.fixture
def get(served):
    endpoint, views = served

    def request(path, view=None, **headers):
        views.append(view or working())
        with closing(HTTPConnection("127.0.0.1", endpoint.port, timeout=60)) as connection:
            connection.request("GET", path, headers={key.replace("_", "-"): text for key, text in headers.items()})
            reply = connection.getresponse()
            return reply.status, reply.read()

    return request


def test_a_working_daemon_is_alive_and_ready(get):
    status, body = get("/readyz")
    assert (get("/healthz")[0], status) == (200, 200)
    assert json.loads(body)["summary"] == "Assets: 2 normal, 1 no data."


def test_a_main_loop_that_stands_still_fails_both_checks(get):
    stuck = working(last_progress=now() - 2 * MINUTE)
    status, body = get("/healthz", stuck)
    assert (status, get("/readyz", stuck)[0]) == (503, 503)
    assert "No progress for 2m" in json.loads(body)["summary"]


def test_a_full_disk_is_named_by_both_checks_but_asks_for_no_restart(get):
    full = working(problems={Problem.DISK_FULL: "The disk is full."})
    answers = [get(path, full) for path in ("/healthz", "/readyz")]
    assert [status for status, _ in answers] == [200, 503]
    assert all(json.loads(body)["problems"] == {"disk_full": "The disk is full."} for _, body in answers)


def test_a_daemon_that_is_starting_is_alive_but_not_ready(get):
    starting = View(started=now() + HOUR)
    assert (get("/healthz", starting)[0], get("/readyz", starting)[0]) == (200, 503)


def test_readiness_and_the_prometheus_rules_agree_on_what_is_blindness():
    bearable = [problem for problem in Problem if health_of(working(problems={problem: "."}), now()).ready]
    rules = {rule["alert"]: rule["expr"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    assert f'problem!~"{"|".join(sorted(bearable))}"' in rules["ForefaultDaemonBlind"]
    assert f'problem=~"{"|".join(sorted(bearable))}"' in rules["ForefaultDaemonNeedsAttention"]


def test_metrics_are_compressed_only_when_asked(get):
    assert b"forefault_ready 1" in get("/metrics?x=1")[1]
    assert b"forefault_ready 1" in gzip.decompress(get("/metrics", Accept_Encoding="gzip")[1])


def test_another_path_lists_the_real_ones(get):
    assert get("/../state.db") == (404, b"Forefault serves /metrics, /healthz and /readyz.\n")


def test_a_client_that_says_nothing_holds_up_no_other(served, get):
    with socket.create_connection(("127.0.0.1", served[0].port)):
        assert get("/healthz")[0] == 200


def test_a_port_in_use_names_the_setting(served):
    taken = MetricsSettings(port=served[0].port)
    with pytest.raises(ForefaultError, match=rf"{taken.port}: .* metrics\.port of its own"), serve(taken, View):
        pass


def test_stuck_clients_make_way_and_do_not_pile_up(served, get):
    with ExitStack() as stack:
        stuck = [stack.enter_context(socket.create_connection(("127.0.0.1", served[0].port), 5)) for _ in range(80)]
        assert get("/healthz")[0] == 200
        assert [client.recv(1) for client in stuck[:16]] == [b""] * 16

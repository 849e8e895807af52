"""One run of the whole stack on loopback: mosquitto, two daemons, Prometheus and Alertmanager."""

import json
import math
import re
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from daemon.replay import messages_of
from deploy.grafana.build import FOLDER, files
from deploy.grafana.parts import RANK
from forefault.cli import main
from forefault.simulation import START, pump, with_offset, write_csv
from forefault.times import DAY, HOUR
from tests.support.broker import SHIPPED, Broker, wait_for
from tests.support.daemon import Daemon
from tests.support.prometheus import alertmanager, prometheus

FAILING, HEALTHY, NEW = "pump-3", "pump-1", "fan-9"
SEEDS = {HEALTHY: 1, FAILING: 3, NEW: 9}
LIVE = START + 2 * DAY


def forefault(state, *arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--state-dir", str(state)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def train(folder, *assets):
    history = [write_csv(pump(2 * DAY, seed=SEEDS[asset]), folder / f"{asset}.csv") for asset in assets]
    forefault(folder / "north", "train", *history, "--jobs", 1, "--set", "model.architecture=linear")


def hours(first, last):
    """Those hours of the plant's messages. The bearing of one pump runs hot from the second on."""
    plant = {name: pump((last - first) * HOUR, seed=seed, start=LIVE + first * HOUR) for name, seed in SEEDS.items()}
    plant[FAILING] = with_offset(plant[FAILING], "bearing_temp", 25, LIVE + 2 * HOUR)
    for _, topic, payload in messages_of(plant):
        yield topic.replace("sensors/", "sensors/south/" if topic.endswith(NEW) else "sensors/north/"), payload


def start_daemon(folder, name, broker):
    config = folder / f"{name}.yaml"
    config.write_text(
        f"daemon: {{name: {name}}}\nmqtt: {{username: forefault}}\nsources: [topic: 'sensors/{name}/{{asset}}']"
    )
    return Daemon(folder / name, broker.port, config=config, env={"FOREFAULT_MQTT_PASSWORD": broker.users["forefault"]})


@pytest.fixture
def stack(tmp_path):
    train(tmp_path, HEALTHY, FAILING)
    users = {"forefault": "one", "gateway": "two", "viewer": "three"}
    with ExitStack() as parts:
        broker = parts.enter_context(Broker(tmp_path, users=users, acl=(SHIPPED / "acl").read_text()))
        north, south = (parts.enter_context(start_daemon(tmp_path, name, broker)) for name in ("north", "south"))
        manager, notifications = parts.enter_context(alertmanager(tmp_path))
        server = parts.enter_context(prometheus(tmp_path, [north.port, south.port], manager.port))
        yield SimpleNamespace(broker=broker, north=north, south=south, prometheus=server, notifications=notifications)


class Grafana:
    """Runs a dashboard's queries as Grafana would, with its variables filled from Prometheus."""

    def __init__(self, server, name, **chosen):
        self.server = server
        self.dashboard = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
        self.variables = {"__range": "10m", "__rate_interval": "10m"}
        for variable in self.dashboard["templating"]["list"]:
            if variable["type"] == "query":
                series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", self.fill(variable["query"])).groups()
                options = server.api(f"label/{label}/values", **{"match[]": series})
                everything = "|".join(re.escape(option).replace("\\", "\\\\") for option in options)
                self.variables[label] = everything if variable["multi"] else options[options.index(chosen[label])]

    def fill(self, expression):
        return re.sub(r"\$(\w+)", lambda found: self.variables[found[1]], expression)

    def queries(self):
        for panel in self.dashboard["panels"]:
            assert panel["targets"], panel["title"]
            yield from ((f"{panel['title']} {target['refId']}", target) for target in panel["targets"])
        yield from ((note["name"], note) for note in self.dashboard["annotations"].get("list", ()))

    def without_data(self):
        return [title for title, target in self.queries() if not self.has_data(target)]

    def has_data(self, target):
        expression = self.fill(target["expr"])
        if target.get("instant"):
            samples = [series["value"] for series in self.server.api("query", query=expression)["result"]]
        else:
            found = self.server.api("query_range", query=expression, start=time.time() - 60, end=time.time(), step=1)
            samples = [sample for series in found["result"] for sample in series["values"]]
        return any(math.isfinite(float(value)) for _, value in samples)

    def values(self, title, by=None):
        return self.server.values(self.fill(dict(self.queries())[f"{title} A"]["expr"]), by)


def notified(stack, name):
    heard = [(notice["receiver"], alert) for notice in stack.notifications for alert in notice["alerts"]]
    return [(receiver, alert) for receiver, alert in heard if alert["labels"]["alertname"].startswith(name)]


def until_prometheus_has(stack, expression):
    wait_for(expression, lambda: stack.prometheus.values(expression, "instance"), every=0.25)


def test_a_fault_reaches_alertmanager_and_every_dashboard_and_outlasts_its_daemon(stack, tmp_path):
    healthy = list(hours(0, 2))
    stack.broker.publish([*healthy, healthy[-1]], user="gateway")
    until_prometheus_has(stack, "count(forefault_score) == 2 and count(forefault_asset_state) == 3")
    assert not stack.prometheus.values('ALERTS{alertstate="firing"}', "alertname")

    stack.broker.publish([("sensors/north/pump-1", b"\xff{"), *hours(2, 4)], user="gateway")
    receiver, alert = wait_for("Alertmanager to tell of the fault", lambda: notified(stack, "ForefaultAnomaly"))[0]
    assert (receiver, alert["status"], alert["labels"]["asset"]) == ("maintenance", "firing", FAILING)
    assert "bearing_temp" in alert["annotations"]["summary"]
    link = f"http://127.0.0.1:8464/alerts/{stack.north.alerts()[0]['id']}"
    assert re.search(rf"bearing_temp is [\d.]+, expected [\d.]+ .* {link}", alert["annotations"]["description"])

    # Give the remaining panels something to show: a new model, a run of the trainer, and a daemon in trouble.
    train(tmp_path, FAILING)
    forefault(tmp_path / "north", "refresh", "--jobs", 1)
    stack.south.config.write_text("treshold: 4")
    stack.south.reload()
    until_prometheus_has(stack, 'forefault_model_info{version="v2"} and on () forefault_problem == 1')
    fleet = Grafana(stack.prometheus, "fleet")

    def worst_first():
        return [(asset, int(rank)) for asset, rank in fleet.values("Assets, worst first", "asset").items()]

    others = [(NEW, RANK["learning"]), (HEALTHY, RANK["normal"])]
    expected = [[(FAILING, RANK[severity]), *others] for severity in ("alerting", "critical")]
    wait_for(worst_first, lambda: worst_first() in expected, every=0.5)

    stack.south.kill()
    wait_for("its asset to show as blind", lambda: fleet.values("Blind") == {None: 1}, every=0.5)
    for page in (fleet, Grafana(stack.prometheus, "asset", asset=FAILING), Grafana(stack.prometheus, "daemon")):
        wait_for(lambda page=page: f"data in {page.without_data()}", lambda page=page: not page.without_data(), 30, 1)

    stack.north.kill()
    both_down_for_a_while = "count(max_over_time(up[3s]) == 0) == 2"
    until_prometheus_has(stack, f'{both_down_for_a_while} and on () ALERTS{{alertname="ForefaultAnomaly"}}')
    assert (fleet.values("Blind"), fleet.values("Normal")) == ({None: 3}, {None: 0})
    assert {alert["status"] for _, alert in notified(stack, "ForefaultAnomaly")} == {"firing"}


def test_the_committed_dashboards_are_what_the_builder_writes():
    committed = {file.name: file.read_text(encoding="utf-8") for file in FOLDER.iterdir()}
    assert committed == files(), "Run: python -m deploy.grafana.build"

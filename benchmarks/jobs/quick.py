"""The verbs that must answer at once, beside a daemon that has 50 assets and a log of 1,000 alerts."""

from collections.abc import Iterator
from statistics import median

from benchmarks.bench import FOREFAULT, Bench
from benchmarks.figures import Figure
from forefault.simulation import START, pump, with_offset
from forefault.times import HOUR
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.plant import EVERY, give_models, send

LIMIT = 0.3  # seconds
REPEATS = 5
FAULTS = 20  # For each asset. The last one stands.
CYCLE = 5 * HOUR


def measure(bench: Bench) -> Iterator[Figure]:
    assets = [f"pump-{number}" for number in range(max(bench.sized(50), REPEATS))]
    readings = pump(FAULTS * CYCLE, EVERY)
    for fault in range(1, FAULTS + 1):
        readings = with_offset(readings, "bearing_temp", 40, START + fault * CYCLE - HOUR, START + fault * CYCLE)
    give_models(bench.state, *assets)
    with Broker(bench.work) as broker, Daemon(bench.state, broker.port) as daemon:
        daemon.until_handled(send(broker, dict.fromkeys(assets, readings)))
        daemon.until_asset(assets[-1], state="alerting")
        chosen = assets[:REPEATS]
        costs = {
            "--help": [bench.run([*FOREFAULT, "--help"]) for _ in chosen],
            "status": [bench.forefault("status") for _ in chosen],
            "alerts": [bench.forefault("alerts") for _ in chosen],
            "ack": [bench.forefault("ack", asset) for asset in chosen],
            "shelve": [bench.forefault("shelve", asset, "--for", "1h", "--reason", "timing") for asset in chosen],
        }
    for verb, runs in costs.items():
        yield Figure(verb, median(run.cpu for run in runs), "CPU s", limit=LIMIT)
    # The daemon answers at the end of a round of gathering.
    yield Figure("ack, until the daemon has answered", median(run.wall for run in costs["ack"]), "s", limit=1)

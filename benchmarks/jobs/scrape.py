"""One scrape of the metrics of 2,000 assets with 10 sensors each, over HTTP."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from daemon.observe.endpoint import serve
from daemon.observe.view import AssetView, SensorView, View
from forefault.settings.service import MetricsSettings
from forefault.times import now

SCRAPES = 5


def measure(bench: Bench) -> Iterator[Figure]:
    draw = random.Random(0).random
    assets = {}
    for name in (f"pump-{number}" for number in range(bench.sized(2000))):
        sensors = tuple(SensorView(f"sensor_{number}", "bar", draw(), draw(), draw()) for number in range(10))
        times = dict.fromkeys(["last_heard", "model_created", "running_time", "scored_time"], now())
        assets[name] = AssetView(name, "normal", "", 3.0, draw(), sensors=sensors, skew=0, model="v1", **times)
    view = View(state_path=str(bench.state), assets=assets)
    with serve(MetricsSettings(port=0), lambda: view) as endpoint:
        start = time.process_time()
        for _ in range(SCRAPES):
            with closing(HTTPConnection("127.0.0.1", endpoint.port)) as connection:
                connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
                connection.getresponse().read()
        yield Figure("Scrape, compressed", (time.process_time() - start) / SCRAPES, "CPU s", limit=bench.scale)

"""50 assets in real time for one step of five minutes: 10 sensors each, in a message every 10 seconds."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.jobs import _live as live
from forefault.times import MINUTE, SECOND

ROWS = 5 * MINUTE // live.EVERY
SETTLING = 15  # Seconds, for the checkpoint that ends the warm-up.


def measure(bench: Bench) -> Iterator[Figure]:
    """Messages that trickle in cost more each than a flood does, since fewer of them share a commit."""
    assets = live.give_models(bench.state, bench.sized(50))
    with live.site(bench.work, bench.state) as (_, daemon, sender):
        sender.send(live.flat(assets, live.rows(0, live.WARM_UP_ROWS)[::3]))
        live.handled(daemon, sender.sent)
        time.sleep(SETTLING)
        before, began = live.cpu(daemon), time.monotonic()
        sender.pace(live.flat(assets, live.rows(live.WARM_UP_ROWS, ROWS)), len(assets) * SECOND / live.EVERY)
        share = (live.cpu(daemon) - before) / (time.monotonic() - began)
        yield Figure("Steady: messages", len(assets) * ROWS / (time.monotonic() - began), "a second", rate=True)
        yield Figure("Steady: daemon", 100 * share, "% of a core", limit=0.5 * max(bench.scale, 1))
        yield Figure("Steady: memory", live.memory(daemon), "MiB")

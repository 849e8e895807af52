"""2 million messages with model switches: memory and the journal stay flat, and so does the time to recover."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.jobs import _live as live
from lstm_model.versions import ModelStore

ROWS_A_ROUND = 1000
SWITCHES_A_ROUND = 5
LARGEST_DATABASE = 16  # MiB, at any length of run. Its files keep the size of the fullest moment between checkpoints.


def measure(bench: Bench) -> Iterator[Figure]:
    assets, models = live.give_models(bench.state, 50), ModelStore(bench.state)
    model, rounds = models.load(assets[0]), max(bench.sized(40), 4)
    memory, database = [], []
    with live.site(bench.work, bench.state) as (_, daemon, sender):
        empty_start = live.cpu(daemon)
        for number in range(rounds):
            earlier = sender.sent
            sender.send(live.flat(assets, live.rows(number * ROWS_A_ROUND, ROWS_A_ROUND)))
            for turn in range(number * SWITCHES_A_ROUND, (number + 1) * SWITCHES_A_ROUND):
                models.save(assets[turn % len(assets)], model)
            live.handled(daemon, earlier)  # The broker holds at most two rounds.
            memory.append(live.memory(daemon))
            database.append(sum(file.stat().st_size for file in (bench.state / "daemon").glob("state.db*")) / 2**20)
        live.handled(daemon, sender.sent)
        yield Figure("Soak: messages", sender.sent, "messages", rate=True)
        yield Figure("Soak: throughput", sender.sent / live.cpu(daemon), "messages/CPU-s", rate=True)
        daemon.kill()
        daemon.start()
        yield Figure("Soak: first start", empty_start, "CPU-s")
        yield Figure("Soak: start after a kill at the end", live.cpu(daemon), "CPU-s", limit=15)
    early = max(memory[: rounds // 4])
    yield Figure("Soak: peak memory, first quarter", early, "MiB")
    yield Figure("Soak: peak memory, last quarter", max(memory[-(rounds // 4) :]), "MiB", limit=1.1 * early)
    yield Figure("Soak: peak size of the journal's database", max(database), "MiB", limit=LARGEST_DATABASE)

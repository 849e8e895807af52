"""Train on two days of 1-minute rows from each of two pumps, with default settings."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from forefault.simulation import pump, write_csv
from forefault.times import DAY

PUMPS = 2


def measure(bench: Bench) -> Iterator[Figure]:
    for seed in range(PUMPS):
        write_csv(pump(bench.sized(2 * DAY), seed=seed), bench.work / "normal" / f"pump-{seed}.csv")
    cost = bench.forefault("train", "normal")
    baseline = bench.baseline("train", "normal", "baseline")
    yield Figure("2 pumps, 2 days each", cost.cpu, "CPU s", baseline=baseline.cpu, factor=2)
    yield Figure("Peak memory", cost.memory, "MiB", baseline=baseline.memory)

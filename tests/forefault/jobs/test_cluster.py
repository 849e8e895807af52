"""One cluster serves all of these, since starting it is most of their cost. The last tests take it apart."""

import json
import pickle
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner
from distributed import Client

from forefault.cli import main
from forefault.errors import ForefaultError, NotEnoughData
from forefault.history import HistoryWriter
from forefault.jobs import Workers, spread
from forefault.jobs.cluster import run_parcel
from forefault.settings import settings_from
from forefault.simulation import START, BearingFailure, pump, write_csv
from forefault.times import DAY, HOUR
from lstm_model.versions import ModelStore
from tests.support.broker import HOST, free_port
from tests.support.cluster import Cluster
from tests.support.jobs import die_in_the_next_job, read, square

ASSETS = ("pump-0", "pump-1", "pump-2")
SIDES = ("local", "cluster")
QUICK = ("--set", "training.epochs=1", "--set", "training.epoch_examples=256")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """Normal days, a later failure, and the models trained here in one process."""
    folder = tmp_path_factory.mktemp("plant")
    for seed, asset in enumerate(ASSETS):
        write_csv(pump(DAY, seed=seed), folder / "normal" / f"{asset}.csv")
        bearing = BearingFailure(START + DAY + HOUR, START + DAY + 6 * HOUR)
        write_csv(pump(6 * HOUR, seed=seed, start=START + DAY, bearing=bearing), folder / "later" / f"{asset}.csv")
    run(folder / "state", "train", folder / "normal", "--jobs", "1")
    return folder


def run(state, *arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments), *QUICK, "--state-dir", str(state)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def checksums(state):
    store = ModelStore(state)
    return {asset: store.manifest(asset).files for asset in store.assets()}


def test_workers_cannot_read_the_callers_files(cluster, tmp_path):
    (tmp_path / "file").write_text("text")
    ((_, outcome),) = spread(read, {"job": (tmp_path / "file",)}, Workers(cluster.address))
    assert "shares no folder" in str(outcome)


def test_failing_job_costs_no_other_its_result(cluster):
    results = dict(spread(square, {"a": (2,), "short": ("refuse",), "b": (3,)}, Workers(cluster.address)))
    assert isinstance(results.pop("short"), NotEnoughData)
    assert results == {"a": 4, "b": 9}


def test_new_process_can_use_the_cluster_twice(cluster):
    script = (
        "import sys; from forefault.jobs import Workers, spread\n"
        "for number in (-1, -2): print(*spread(abs, {'job': (number,)}, Workers(sys.argv[1])))"
    )
    done = subprocess.run([sys.executable, "-c", script, cluster.address], capture_output=True, text=True)
    assert done.stdout == "('job', 1)\n('job', 2)\n", done.stderr


def test_models_are_the_same_from_one_process_from_cores_and_from_the_cluster(cluster, plant, tmp_path):
    run(tmp_path / "cores", "train", plant / "normal", "--jobs", "2")
    run(tmp_path / "cluster", "train", plant / "normal", "--scheduler", cluster.address)
    assert tuple(checksums(plant / "state")) == ASSETS
    assert checksums(tmp_path / "cluster") == checksums(tmp_path / "cores") == checksums(plant / "state")


def test_backtest_on_the_cluster_equals_the_local_one(cluster, plant, tmp_path):
    run(plant / "state", "backtest", plant / "later", "--out", tmp_path / "local", "--jobs", "1")
    run(plant / "state", "backtest", plant / "later", "--out", tmp_path / "cluster", "--scheduler", cluster.address)
    local, remote = ({file.name: file.read_bytes() for file in (tmp_path / side).iterdir()} for side in SIDES)
    assert sum(name.startswith(ASSETS) for name in local) == 3 * len(ASSETS)
    assert b'"raised"' in local["pump-0.alerts.jsonl"]
    assert [name for name in local if local[name] != remote[name]] == []


def test_refresh_on_the_cluster_equals_the_local_one(cluster, plant, tmp_path):
    shutil.copytree(plant / "state", tmp_path / "local")
    with closing(HistoryWriter(tmp_path / "local", settings_from().history)) as history:
        for seed, asset in enumerate(ASSETS[:2]):
            history.add(asset, pump(4 * DAY, seed=seed))
    shutil.copytree(tmp_path / "local", tmp_path / "cluster")
    found = []
    for side, where in zip(SIDES, (("--jobs", "1"), ("--scheduler", cluster.address)), strict=True):
        lines = map(json.loads, run(tmp_path / side, "refresh", "--json", *where).stdout.splitlines())
        found.append({line["asset"]: (line["result"], line["checks"]) for line in lines})
    assert found[0] == found[1]
    assert [bool(checks) for _, checks in found[0].values()] == [True, True]
    assert checksums(tmp_path / "cluster") == checksums(tmp_path / "local")


def test_tune_on_the_cluster_equals_the_local_one(cluster, plant, tmp_path):
    search = ("tune", plant / "normal" / "pump-0.csv", "--search", "grid", "--try", "model.width=8,16")
    local = run(tmp_path / "local", *search, "--jobs", "1").stdout
    assert "width" in local
    assert run(tmp_path / "cluster", *search, "--scheduler", cluster.address).stdout == local


def test_worker_with_another_version_refuses_the_job():
    assert "not 0.0.1" in str(pickle.loads(run_parcel(b"", "0.0.1")))


def test_killing_a_worker_in_the_middle_of_a_job_loses_nothing(cluster, plant, tmp_path):
    victim = cluster.workers[0]
    with Client(cluster.address, set_as_default=False) as client:
        client.run(die_in_the_next_job, victim.pid)
    run(tmp_path / "cluster", "train", plant / "normal", "--scheduler", cluster.address)
    assert victim.poll() == -signal.SIGKILL
    assert checksums(tmp_path / "cluster") == checksums(plant / "state")


def test_scheduler_that_goes_away_is_reported_and_finished_jobs_are_kept(cluster):
    results = spread(square, {n: (n,) for n in range(50)}, Workers(cluster.address, jobs=1))
    assert next(results) == (0, 0)
    cluster.scheduler.kill()
    with pytest.raises(ForefaultError, match="scheduler went away"):
        list(results)


def test_address_without_a_scheduler_is_named(plant, tmp_path, monkeypatch):
    monkeypatch.setattr("forefault.jobs.cluster.CONNECT_PATIENCE", 0.2)
    address = f"tcp://{HOST}:{free_port()}"
    refused = run(tmp_path, "train", plant / "normal", "--scheduler", address, status=1)
    assert f"{address}: no Dask scheduler answers" in refused.stderr
    assert (
        "tcp://HOST:8786" in run(tmp_path, "train", plant / "normal", "--scheduler", f"smtp://{HOST}", status=2).stderr
    )

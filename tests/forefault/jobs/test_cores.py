import multiprocessing
import os
import pty
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from forefault.errors import NotEnoughData
from forefault.jobs import JobFailed, Workers, spread
from tests.support.broker import wait_for
from tests.support.jobs import die_once, square

TWO = Workers(jobs=2)


@pytest.mark.parametrize("jobs", [1, 2])
def test_failing_jobs_cost_no_other_its_result(jobs):
    numbers = {"a": (2,), "short": ("refuse",), "broken": (None,), "b": (3,), "c": (4,)}
    results = dict(spread(square, numbers, Workers(jobs=jobs)))
    assert [results[key] for key in "abc"] == [4, 9, 16]
    assert isinstance(results["short"], NotEnoughData)
    assert (str(results["short"]), results["short"].hours) == ("pump-1: too little data.", 2)
    assert isinstance(results["broken"], JobFailed)
    assert str(results["broken"]).startswith("broken: failed unexpectedly")
    assert "TypeError" in str(results["broken"])


def test_one_job_runs_in_the_callers_process_and_several_in_reused_workers():
    assert dict(spread(os.getpid, {"only": ()}, TWO)) == {"only": os.getpid()}
    processes = {process for _, process in spread(os.getpid, dict.fromkeys(range(8), ()), TWO)}
    assert os.getpid() not in processes
    assert len(processes) <= 2
    assert not any(map(psutil.pid_exists, processes))


def test_job_of_a_killed_worker_is_run_again(tmp_path):
    results = dict(spread(die_once, {n: (n, tmp_path / "died") for n in range(8)}, TWO))
    assert (tmp_path / "died").exists()
    assert results == {n: n * n for n in range(8)}


def test_job_that_always_kills_its_worker_is_named_and_the_rest_finish():
    results = dict(spread(square, {"huge": ("die",), **{n: (n,) for n in range(5)}}, TWO))
    assert str(results.pop("huge")).startswith("huge: its process died twice")
    assert results == {n: n * n for n in range(5)}


def test_jobs_are_drawn_only_as_workers_come_free():
    drawn = []
    jobs = (drawn.append(n) or (n, (n,)) for n in range(20))
    ahead = [len(drawn) - done for done, _ in enumerate(spread(square, jobs, TWO, total=20))]
    assert len(ahead) == 20
    assert max(ahead) == 2


def test_caller_that_stops_early_does_not_wait_for_running_jobs():
    results = spread(time.sleep, {"quick": (0,), "slow": (600,)}, TWO)
    assert next(results) == ("quick", None)
    results.close()
    assert not multiprocessing.active_children()


def test_busy_workers_end_with_a_killed_caller(tmp_path, pytestconfig):
    script = (
        "import sys; from forefault.jobs import Workers, spread; from tests.support.jobs import stand_by;"
        "list(spread(stand_by, dict.fromkeys('ab', (sys.argv[1],)), Workers(jobs=2)))"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], cwd=pytestconfig.rootpath) as caller:
        try:
            wait_for("two workers", lambda: len(list(tmp_path.iterdir())) == 2)
            workers = [psutil.Process(int(marker.name)) for marker in tmp_path.iterdir()]
        finally:
            caller.kill()

    def alive(worker):
        with suppress(psutil.NoSuchProcess):
            return worker.status() != psutil.STATUS_ZOMBIE

    wait_for("the workers to end", lambda: not any(map(alive, workers)))


def test_terminal_gets_a_progress_bar_and_results_stay_on_standard_output():
    script = (
        "from forefault.jobs import spread\n"
        "for _, result in spread(abs, {1: (-7,), 2: (-7,)}, label='Training'): print(result)"
    )
    screen, terminal = pty.openpty()
    done = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(screen, 1 << 16)
    for end in (screen, terminal):
        os.close(end)
    assert done.stdout == b"7\n7\n"
    assert b"Training" in shown
    assert b"0/2" in shown

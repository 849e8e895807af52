"""`forefault run` as a process of its own, seen as a user sees it: over HTTP, in its log and in its state folder."""

import multiprocessing
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from daemon.store.reader import read_alerts, read_status
from forefault.cli import main
from forefault.times import now
from tests.support.broker import HOST, PATIENCE, free_port, wait_for

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Importing torch for each daemon would be most of the suite's time, so they are forked from one that has.
_WARM = multiprocessing.get_context("forkserver")
_WARM.set_forkserver_preload([__name__, "pytest", "daemon.verbs.run", "daemon.service", "lstm_model.model"])


def _run_forked(arguments, log_file, env, fault):
    log = os.open(log_file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ.clear()
    os.environ.update(env)
    if fault:
        fault()
    main(arguments)


class _Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, *arguments):
        self._process = _WARM.Process(target=_run_forked, args=arguments, daemon=True)
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


class Daemon:
    """Use as `with Daemon(state, broker.port, "threshold=4") as daemon`, which waits until it is subscribed.

    With `fresh`, it starts as a new interpreter: use that to measure start-up or memory.
    `fault` is a function from `tests.support.faults`, which breaks a part of it.
    """

    def __init__(self, state, mqtt_port, *overrides, config=None, env=None, wait=True, fresh=False, fault=None):
        self.state = Path(state)
        self.port = free_port()
        self.log_file = self.state.with_name(f"daemon-{self.port}.log")
        self.overrides = [f"mqtt.port={mqtt_port}", f"metrics.port={self.port}", *overrides]
        self.config = config
        self.env = env or {}
        self.wait = wait
        self.fresh = fresh
        self.fault = fault
        self.process = None

    def __enter__(self):
        try:
            self.start(wait=self.wait)
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def arguments(self):
        settings = [word for override in self.overrides for word in ("--set", override)]
        return ["run", "--state-dir", str(self.state), *settings, *(["--config", str(self.config)] * bool(self.config))]

    def start(self, *, wait=True):
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        self.log_file.touch()
        self.process = self._spawn()
        if wait:
            self.until("it is ready", lambda: self.get("/readyz")[0] == 200)

    def _spawn(self):
        if not self.fresh:
            return _Forked(self.arguments, self.log_file, os.environ | self.env, self.fault)
        with self.log_file.open("a") as log:
            line = [sys.executable, "-m", "forefault", *self.arguments]
            return subprocess.Popen(line, stdout=log, stderr=log, env=os.environ | self.env)

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(90)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def until(self, what, holds, seconds=PATIENCE):
        """Wait for a condition, and fail at once with the log if the daemon dies."""

        def check():
            assert self.process.poll() is None, f"The daemon exited while waiting until {what}:\n{self.log}"
            return holds()

        return wait_for(lambda: f"the daemon, until {what}:\n{self.log}", check, seconds, every=0.1)

    @property
    def log(self):
        return self.log_file.read_text()

    def get(self, path):
        """(HTTP status, body), with status 0 while nothing listens."""
        try:
            with _DIRECT.open(f"http://{HOST}:{self.port}{path}", timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        lines = [line for line in self.get("/metrics")[1].splitlines() if line.startswith(name)]
        families = text_string_to_metric_families("\n".join(lines) + "\n")
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def until_handled(self, messages):
        """Wait until this process has stored and fed, or rejected, so many messages."""
        self.until(f"{messages} are handled", lambda: (self.metric("forefault_messages_total") or 0) >= messages)

    def asset(self, name):
        """The asset's `AssetView`, as `forefault status` reads it, or None."""
        return next((asset for asset in read_status(self.state, now()).assets if asset.name == name), None)

    def until_asset(self, name, **fields):
        """Wait until the asset's view has these values, and return it."""

        def matching():
            asset = self.asset(name)
            return asset if asset and all(getattr(asset, key) == value for key, value in fields.items()) else None

        return self.until(f"{name} has {fields}", matching)

    def alerts(self):
        """The messages in the alert log."""
        return [logged.message for logged in read_alerts(self.state)]

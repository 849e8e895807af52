"""The demo's folder, and the real verbs run in it as a user would run them."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from daemon.demo.story import EVENTS
from daemon.store.database import Folder
from forefault import durable
from forefault.errors import ForefaultError
from forefault.simulation import UNITS

CONFIG = "demo.yaml"
_BANNER = "# Written by `forefault demo`, which replaces this file and the state folder each time it runs.\n"
# A real installation's settings and password are not for the demo.
_NOT_INHERITED = ("FOREFAULT_", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "WATCHDOG_")
_OWN_NAMES = (CONFIG, EVENTS, "state", "normal", "daemon.log", "console.log")
_PATIENCE = 30  # seconds


def leave_the_installation() -> None:
    """For this process's own clients, and for the verbs that it starts."""
    for name in [name for name in os.environ if name.startswith(_NOT_INHERITED)]:
        del os.environ[name]


class Stage:
    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        self.folder = folder
        self.config = folder / CONFIG
        self.log = folder / "daemon.log"
        self._overrides = overrides

    @contextmanager
    def cleared(self, assets: Sequence[str], sensors: Sequence[str]) -> Iterator[None]:
        """Take the folder for one demo. What an earlier one left is replaced, and nobody else's files are."""
        try:
            with durable.locked(self.folder, wait=False):
                self._clear(assets)
                units = {"sensors": {sensor: {"unit": UNITS[sensor]} for sensor in sensors}}
                settings = yaml.safe_dump({"state_dir": "state", **units}, allow_unicode=True, sort_keys=False)
                self.config.write_text(_BANNER + settings, encoding="utf-8")
                yield
        except BlockingIOError:
            raise ForefaultError(f"Another demo is using {self.folder}. Choose another folder with --out.") from None

    def _clear(self, assets: Sequence[str]) -> None:
        ours = self.config.is_file() and self.config.read_bytes().startswith(_BANNER.encode())
        in_the_way = [path for path in self.folder.iterdir() if path.name.partition(".")[0] in assets]
        in_the_way += [self.folder / name for name in _OWN_NAMES if (self.folder / name).exists()]
        if in_the_way and not ours:
            raise ForefaultError(f"The demo would overwrite {in_the_way[0]}. Choose another folder with --out.")
        if Folder(self.folder / "state").in_use():
            raise ForefaultError(f"A daemon is running on {self.folder / 'state'}. Choose another folder with --out.")
        shutil.rmtree(self.folder / "state", ignore_errors=True)

    def run(self, *verb: str) -> str:
        """Run a verb to its end, and return its standard output."""
        with self._start(verb, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            output, problems = child.communicate()
        if child.returncode:
            raise ForefaultError(f"`forefault {verb[0]}` failed:\n{problems.strip()}")
        return output

    @contextmanager
    def serving(self, verb: str, link: Sequence[str]) -> Iterator[subprocess.Popen[str]]:
        """Run the daemon or the console. `link` holds the settings that lead to the broker."""
        with (self.log if verb == "run" else self.folder / f"{verb}.log").open("w") as log:
            child = self._start([verb], [*link, "metrics.port=0"], stdout=log.fileno(), stderr=log.fileno())
        try:
            yield child
        finally:
            child.terminate()
            try:
                child.wait(_PATIENCE)
            except subprocess.TimeoutExpired:
                child.kill()

    def _start(
        self, verb: Sequence[str], extra: Sequence[str] = (), *, stdout: int, stderr: int
    ) -> subprocess.Popen[str]:
        settings = [word for override in (*self._overrides, *extra) for word in ("--set", override)]
        line = [sys.executable, "-P", "-m", "forefault", *verb, *settings, "--config", CONFIG, "--state-dir", "state"]
        return subprocess.Popen(line, cwd=self.folder, stdout=stdout, stderr=stderr, text=True)

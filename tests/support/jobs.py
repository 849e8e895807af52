"""Jobs for the tests of `forefault.jobs`. They live here so that a cluster's workers can import them."""

import os
import signal
import time
from pathlib import Path

from forefault.errors import NotEnoughData


class TooShort(NotEnoughData):
    def __init__(self, asset, hours):
        super().__init__(f"{asset}: too little data.")
        self.hours = hours


def square(number):
    if number == "refuse":
        raise TooShort("pump-1", 2)
    if number == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def die_once(number, marker):
    if number == 3 and not Path(marker).exists():
        Path(marker).touch()
        square("die")
    return square(number)


def stand_by(folder):
    (Path(folder) / str(os.getpid())).touch()
    time.sleep(600)


def read(path):
    return Path(path).read_text()


def die_in_the_next_job(victim):
    """Run on each worker of a cluster. The one with this process id is killed once it has taken a job."""
    if os.getpid() == victim:
        import forefault.jobs.cluster

        forefault.jobs.cluster.attempt = lambda job: square("die")

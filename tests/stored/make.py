"""Make the state folder that later releases must keep opening: `python -m tests.stored.make FORMAT`.

Run it once for each new format, and never again for one that has been released. It overwrites nothing: while a format
is unreleased and still changes, delete its folder first.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from daemon.console.accounts import Accounts
from forefault.simulation import START, pump, with_offset
from forefault.times import DAY, HOUR, MINUTE, format_time
from tests.support.broker import Broker
from tests.support.daemon import Daemon
from tests.support.pumps import LIVE, as_messages

TINY = ("model.width=4", "training.epochs=8", "refresh.learning_period=2d")
UNSENT = "notify.fitters.url_file=absent"
PASSWORD = "not a secret"
SENSORS = ("speed", "current", "bearing_temp")


def forefault(state, *arguments):
    settings = [word for setting in TINY for word in ("--set", setting)]
    line = [sys.executable, "-m", "forefault", *arguments, "--state-dir", str(state), *settings]
    subprocess.run(line, check=True, env=os.environ | {"SUDO_USER": "operator"})


def live_through(state, broker):
    """Learn for three days, have one alert called normal and another stand, and die with readings in the journal."""
    readings = pump(3 * DAY + 12 * HOUR, 5 * MINUTE).select(SENSORS)
    readings.values[:] = readings.values.round(1)
    readings = with_offset(readings, "current", 10, LIVE + 2 * HOUR, LIVE + 5 * HOUR)
    plant = {"pump-1": with_offset(readings, "bearing_temp", 50, LIVE + 9 * HOUR)}
    with Daemon(state, broker.port, *TINY, UNSENT) as daemon:

        def restart_after(start, end):
            broker.publish(messages := as_messages(plant, start, end))
            daemon.until_handled(len(messages))
            daemon.stop()
            daemon.start()

        restart_after(-72, 0)
        forefault(state, "refresh")
        daemon.until_asset("pump-1", model="v1")
        restart_after(0, 4)
        forefault(state, "label", "pump-1", "normal", "--note", "thicker product")
        daemon.until_asset("pump-1", model="v2")
        restart_after(4, 11.75)
        hours = [format_time(START + hour * HOUR) for hour in range(4)]
        forefault(state, "label", "pump-1", "repaired", "--from", hours[0], "--until", hours[1])
        forefault(state, "label", "pump-1", "instrument", "--from", hours[2], "--until", hours[3])
        forefault(state, "label", "pump-1", "faulty", "--note", "hot bearing")
        broker.publish(last := as_messages(plant, 11.75, 11.8))
        daemon.until_handled(len(last))
        forefault(state, "ack", "pump-1", "--note", "fitter sent")
        forefault(state, "shelve", "pump-1", "--kind", "sensor", "--for", "1h", "--reason", "probe on order")
    Accounts(state).set("operator", "operator", PASSWORD)


def main(number):
    target = Path(__file__).with_name(f"format-{int(number)}")
    if target.exists():
        sys.exit(f"{target} exists. If that format is released, give what has changed a new format.")
    with TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        state = Path(scratch) / "state"
        live_through(state, broker)
        for file in state.rglob("*.db"):
            with closing(sqlite3.connect(file)) as database:
                database.execute("VACUUM")
        shutil.copytree(state, target)


if __name__ == "__main__":
    main(*sys.argv[1:])

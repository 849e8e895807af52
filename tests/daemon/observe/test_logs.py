import io
import json
import logging
import os
import subprocess
import sys

import pytest

from daemon.observe import logs
from daemon.observe.logs import BURST, INTERVAL_SECONDS, JsonFormatter, RateLimitedHandler, TextFormatter
from tests.support.broker import wait_for


class Log(logging.Logger):
    def __init__(self, formatter):
        super().__init__("daemon")
        self.clock = 0
        self.stream = io.StringIO()
        self.addHandler(RateLimitedHandler(self.stream, lambda: self.clock))
        self.handlers[0].setFormatter(formatter)

    @property
    def lines(self):
        return self.stream.getvalue().splitlines()

    def flood(self, count):
        for number in range(count):
            self.warning("Cannot read message %d.", number)


@pytest.fixture
def journal():
    return Log(TextFormatter(journal=True))


def test_a_flood_is_cut_short_counted_and_hides_nothing_else(journal):
    journal.flood(1000)
    journal.error("The disk is full.")
    journal.clock += INTERVAL_SECONDS
    journal.flood(1)
    assert journal.lines[BURST:] == [
        "<3>The disk is full.",
        f"<4>{1000 - BURST} more like this, the last: Cannot read message 999.",
        "<4>Cannot read message 0.",
    ]


def test_a_flood_that_stops_is_still_counted(journal, monkeypatch):
    monkeypatch.setattr(logs, "INTERVAL_SECONDS", 0.01)
    journal.flood(BURST + 1)
    wait_for("the count", lambda: journal.lines[-1].startswith("<4>1 more like this"))


def test_what_is_held_back_is_counted_at_exit(journal):
    journal.flood(BURST + 3)
    journal.handlers[0].close()
    assert journal.lines[-1].startswith("<4>3 more like this")


def test_a_name_cannot_forge_a_line_or_fill_the_log(journal):
    journal.info("Found %s.", "pump\n<0>Fire\x1b[2J")
    journal.info("Found %s.", "x" * 1_000_000)
    assert journal.lines[0] == r"<6>Found pump\n<0>Fire\x1b[2J."
    assert [len(line) < 3000 for line in journal.lines] == [True, True]


def test_each_line_of_a_traceback_has_the_priority(journal):
    journal.error("Failed.", exc_info=ValueError("one\ntwo"))
    assert journal.lines == ["<3>Failed.", "<3>  ValueError: one", "<3>  two"]


def test_json_is_one_object_a_line_with_extra_fields():
    log = Log(JsonFormatter())
    log.warning("No %s.", "data", extra={"asset": "a\nb", "level": "forged"}, exc_info=ValueError("why"))
    [record] = map(json.loads, log.lines)
    assert record.pop("time").endswith("Z")
    assert record == {
        "level": "warning",
        "logger": "daemon",
        "message": "No data.",
        "exception": "ValueError: why",
        "asset": "a\nb",
    }


@pytest.mark.parametrize(("inode_offset", "line"), [(0, "<4>Hello."), (1, "Z warning Hello.")])
def test_journal_prefixes_are_used_only_if_standard_error_is_the_journal(tmp_path, inode_offset, line):
    code = (
        "import logging, daemon.observe.logs as l; l.set_up_logging(); logging.debug('No.'); logging.warning('Hello.')"
    )
    with (tmp_path / "log").open("w") as stream:
        status = os.fstat(stream.fileno())
        named = {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino + inode_offset}"}
        subprocess.run([sys.executable, "-c", code], stderr=stream, env=os.environ | named, check=True)
    [written] = (tmp_path / "log").read_text().splitlines()
    assert written.endswith(line)

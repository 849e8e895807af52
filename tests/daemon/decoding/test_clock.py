"""Readings from clocks without a zone, from clocks that were never set, and without any time."""

from datetime import UTC, datetime

import numpy as np
import pytest

from daemon.decoding import Reason
from forefault.times import DAY, HOUR, MINUTE, SECOND
from tests.support.decoding import T, decoder, listed, message, reasons


def written(time):
    return datetime.fromtimestamp(time / 1000, UTC).replace(tzinfo=None).isoformat()


CLOCKS = {
    "no zone": lambda time: written(time + 2 * HOUR),
    "no zone, and fast": lambda time: written(time + 7 * MINUTE),
    "seconds from 1970": lambda time: (time - T + DAY) // 1000,
    "milliseconds from its start": lambda time: time - T + HOUR,
    "text from 1970": lambda time: written(time - T + DAY) + "Z",
}


def upload(clock, end, lines, arrival):
    return message("sensors/p1", [{"ts": clock(end - n * MINUTE), "a": 1} for n in reversed(range(lines))], arrival)


def times(messages, chosen=None):
    """With a restart after each message."""
    found, chosen = [], chosen or decoder()
    for one in messages:
        found += [time for _, _, time, _ in listed(chosen.decode([one]))]
        chosen = decoder(state=chosen.snapshot())
    return np.array(found)


@pytest.mark.parametrize("lines", [1, 10])
@pytest.mark.parametrize("clock", CLOCKS)
def test_spacing_is_kept_within_an_upload_and_through_a_backlog(clock, lines):
    ends = T + np.arange(12) * lines * MINUTE
    arrivals = [end + 300 + 50 * n if n < 5 else ends[-1] + n for n, end in enumerate(ends)]
    sent = [upload(CLOCKS[clock], int(end), lines, int(at)) for end, at in zip(ends, arrivals, strict=True)]
    found = times(sent)
    np.testing.assert_allclose(found - T, np.arange(1 - lines, 11 * lines + 1) * MINUTE, atol=SECOND)
    assert set(np.diff(found[2 * lines :])) == {MINUTE}


@pytest.mark.parametrize(
    ("clock", "step"),
    [("no zone", HOUR), ("no zone", -HOUR), ("seconds from 1970", -10 * HOUR), ("text from 1970", DAY)],
)
def test_a_clock_that_is_set_or_restarts_is_tied_anew(clock, step):
    ends = [T + n * 10 * MINUTE for n in range(10)]
    sent = [upload(CLOCKS[clock], end + step * (end > T + HOUR), 10, end) for end in ends]
    assert set(np.diff(times(sent))) == {MINUTE}


def test_a_buffer_without_a_zone_keeps_its_place_after_a_live_reading():
    clock = CLOCKS["no zone"]
    sent = [
        upload(clock, T, 1, T),
        upload(clock, T + 5 * HOUR, 1, T + 5 * HOUR),
        upload(clock, T + HOUR, 60, T + 5 * HOUR),
    ]
    assert times(sent).tolist() == [T, T + 5 * HOUR, *range(T + MINUTE, T + HOUR + 1, MINUTE)]


@pytest.mark.parametrize("stamp", [lambda n: 0, lambda n: 47, lambda n: 20 * n, lambda n: "1970-01-01T00:00:00"])
def test_a_stamp_that_is_no_clock_gives_way_to_arrival(stamp):
    arrivals = [T + n * MINUTE for n in range(5)]
    assert (
        times([message("sensors/p1", {"ts": stamp(n), "a": 1}, at) for n, at in enumerate(arrivals)]).tolist()
        == arrivals
    )


def test_a_source_that_distrusts_its_clock_keeps_the_spacing_of_an_upload():
    decoded = decoder({"topic": "sensors/{asset}", "time": "arrival"}).decode([upload(int, T - DAY, 3, T)])
    assert decoded.readings["p1"].times.tolist() == [T - 2 * MINUTE, T - MINUTE, T]


def test_a_backlog_without_times_is_set_apart_and_spread_at_its_usual_pace():
    chosen = decoder()
    chosen.decode([message("sensors/p1/a", 1, T + n * MINUTE) for n in range(-5, 1)])
    backlog = [message("sensors/p1/a", n, T + HOUR + n) for n in range(59)]
    decoded = chosen.decode([*backlog, message("sensors/p2", {"ts": T, "a": 1})], queued=True)
    assert list(decoded.readings) == ["p2"]
    assert decoded.queued["p1"].times.tolist() == list(range(T + MINUTE, T + HOUR, MINUTE))
    assert reasons(decoded) == {Reason.BAD_TIME: 59}

"""A tally as tables for a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from daemon.decoding import Reason
from daemon.discovery.tally import Pace, SensorTally, StreamTally, TopicTally
from forefault.display import counted, heading, table
from forefault.names import printable
from forefault.times import SECOND, format_duration
from forefault.values import is_bookkeeping

MOST_ROWS = 60


def summary(tally: StreamTally, *, whole: bool, drafting: bool) -> Iterator[str]:
    topics = sorted(tally.topics.items())
    titles = ("topic", "format", "messages", "every", "clock", "sensors", "assets")
    yield from _section("Topics", titles, [_topic_row(topic, one) for topic, one in topics], whole)
    sensors = [
        _sensor_row(asset, name, sensor, tally)
        for asset, found in sorted(tally.assets.items())
        for name, sensor in sorted(found.items())
    ]
    title = f"{counted(len(tally.assets), 'asset')}, {counted(len(sensors), 'sensor')}"
    yield from _section(title, ("asset", "sensor", "readings", "every", "latest"), sensors, whole)
    rejections = sorted(
        ((topic, reason, count, one.details[reason]) for topic, one in topics for reason, count in one.counts.items()),
        key=lambda rejection: rejection[1].routine,
    )
    rows = [(topic, reason, f"{count:,}", detail) for topic, reason, count, detail in rejections]
    yield from _section("Not taken as sent", ("topic", "reason", "count", "first"), rows, whole)
    sensors_anywhere = {name for found in tally.assets.values() for name in found}
    if left_out := sorted(filter(is_bookkeeping, {one.name for one in tally.carried} - sensors_anywhere)):
        yield f"\nLeft out as bookkeeping, unless a tag rule says ignore: false: {some(left_out, 10)}."
    if not drafting and (unread := [topic for topic, one in topics if one.sensors and not one.configured]):
        yield (
            f"\nNo entry of sources matches {some(unread)}, so the daemon would not read"
            f" {'it' if len(unread) == 1 else 'them'}. Draft settings that do with --draft FILE."
        )


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    return printable(", ".join(listed[:most])) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def describe_skew(skew: float) -> str:
    if abs(skew) < 2 * SECOND:
        return "in step"
    return f"{format_duration(abs(round(skew, -3)))} {'ahead' if skew > 0 else 'behind'}"


def _section(title: str, titles: tuple[str, ...], rows: Sequence[Sequence[str]], whole: bool) -> Iterator[str]:
    if rows:
        yield heading(title)
        yield table(titles, rows if whole else rows[:MOST_ROWS])
        if not whole and len(rows) > MOST_ROWS:
            yield f"and {len(rows) - MOST_ROWS:,} more, which --all shows"


def _topic_row(topic: str, one: TopicTally) -> tuple[str, ...]:
    untimed = "no zone" if Reason.NO_ZONE in one.counts else "unusable" if Reason.BAD_TIME in one.counts else "-"
    clock = untimed if one.skew is None else describe_skew(one.skew)
    assets = some(sorted({asset for asset, _ in one.sensors}))
    formats = ", ".join(sorted(one.formats)) or "-"
    return topic, formats, f"{one.messages:,}", _every(one.live), clock, f"{len(one.sensors):,}", assets


def _sensor_row(asset: str, name: str, sensor: SensorTally, tally: StreamTally) -> tuple[str, ...]:
    unit = tally.settings.for_asset(asset).sensor(name).unit or tally.units.get(asset, {}).get(name, "")
    remark = f" ({sensor.out_of_range:,} outside its valid range)" if sensor.out_of_range else ""
    return asset, name, f"{sensor.pace.count:,}", _every(sensor.pace), f"{sensor.value:.6g} {unit}".strip() + remark


def _every(pace: Pace) -> str:
    if pace.interval is None:
        return "-"
    return (
        f"{pace.interval / SECOND:.2g}s"
        if SECOND <= pace.interval < 10 * SECOND
        else format_duration(round(pace.interval, -3 if pace.interval > SECOND else 0))
    )

"""Simulated pumps for the daemon to watch: their models, their messages, and the alerts that a backtest gives them."""

import msgspec

from daemon.replay import messages_of
from forefault.pipeline.messages import encode
from forefault.settings import settings_from
from forefault.simulation import START, pump, with_offset
from forefault.times import DAY, HOUR
from lstm_model.versions import ModelStore

LIVE = START + 3 * DAY
QUICK = {"model": {"architecture": "linear"}}


def seed_of(asset):
    return int(asset.rpartition("-")[2])


def train_pumps(state, assets):
    """Assets are named `pump-<seed>`."""
    from lstm_model.training.train import train_model

    for asset in assets:
        model = train_model(pump(LIVE - START, seed=seed_of(asset)), settings_from(QUICK).for_asset(asset))
        ModelStore(state).save(asset, model)


def running(asset, hours, faults=()):
    """A reading a minute from LIVE on, with a hot bearing in each (from, until) of `faults`, in hours."""
    readings = pump(round(hours * HOUR), seed=seed_of(asset), start=LIVE)
    for start, end in faults:
        readings = with_offset(readings, "bearing_temp", 50, LIVE + round(start * HOUR), LIVE + round(end * HOUR))
    return readings


def as_messages(assets, start=0, end=None):
    """(topic, payload) pairs in time order, from `start` up to `end`, in hours."""
    span = (LIVE + round(start * HOUR), None if end is None else LIVE + round(end * HOUR))
    return [(one.topic, one.payload) for one in messages_of({a: r.between(*span) for a, r in assets.items()})]


def backtest_alerts(state, assets):
    from forefault.pipeline.backtester import run_backtest

    alerts = []
    for asset, readings in assets.items():
        settings = settings_from().for_asset(asset)
        result = run_backtest(readings, ModelStore(state).load(asset).detector(settings), settings, asset)
        alerts += [msgspec.json.decode(encode(alert)) for alert in result.alerts]
    return comparable(alerts)


def comparable(alerts):
    """By asset, in the order sent, and without repeats. Only a live daemon can know what is `historical`."""
    first = {}
    for alert in alerts:
        alert = alert | {"historical": False}
        assert first.setdefault((alert["id"], alert["seq"]), alert) == alert, "A repeat differs from the original."
    return sorted(first.values(), key=lambda alert: alert["asset"])


def events(alerts, kind="anomaly"):
    """What happened to alerts of one kind, leaving out escalations."""
    return [one["event"] for one in comparable(alerts) if one["kind"] == kind and one["event"] != "escalated"]

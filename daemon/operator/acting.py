"""Turn what an operator typed into requests, and tell what came of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from daemon.operator.overview import troubles
from daemon.store.reading import DaemonStatus, read_status
from daemon.store.requests import Request, submit
from forefault.cli import say
from forefault.display import named
from forefault.errors import ForefaultError
from forefault.labels import operator
from forefault.names import printable

SHORTEST_ID = 4


def who(given: str | None) -> str:
    """A name given by hand never hides the account that acted."""
    return f"{given} (as {operator()})" if given else operator()


def act(state_path: Path, targets: Sequence[str], request: Request) -> None:
    """Make `request` for each target: an asset, a pattern of assets, or an alert's id or the start of it."""
    status = read_status(state_path, request.time)
    if status.pulse is None:
        raise ForefaultError(troubles(status, state_path, request.time)[0])
    # All are looked up first, so that one mistyped name leaves nothing half done.
    requests = dict.fromkeys(one for target in targets for one in _aimed(request, target, status))
    if not all([_hand_over(state_path, one) for one in requests]):  # noqa: C419 - a refusal must not stop the rest
        raise SystemExit(1)


def _aimed(request: Request, target: str, status: DaemonStatus) -> Iterator[Request]:
    assets = {asset.name: asset for asset in status.assets}
    takes_ids = request.action != "retire"
    if takes_ids and target not in assets and len(target) >= SHORTEST_ID:
        owners = [(one.name, alert.id) for one in status.assets for alert in one.alerts if alert.id.startswith(target)]
        if len(owners) > 1:
            raise ForefaultError(f"{target}: the start of {len(owners)} alerts' ids. Give more of it.")
        if owners:
            yield replace(request, asset=owners[0][0], alert=owners[0][1])
            return
    names = sorted(named([target], assets, "asset or open alert" if takes_ids else "asset"))
    if request.action != "ack":
        yield from (replace(request, asset=name) for name in names)
        return
    # By id, so that a request that has to wait cannot acknowledge an alert that nobody has seen.
    seen = [(name, alert) for name in names for alert in assets[name].alerts if request.kind in (None, alert.kind)]
    if not seen:
        raise ForefaultError(f"{target}: no open {f'{request.kind} ' if request.kind else ''}alert to acknowledge.")
    waiting = [(name, alert) for name, alert in seen if not alert.acknowledged]
    if not waiting:
        click.echo(printable(f"{target}: already acknowledged."))
    yield from (replace(request, asset=name, alert=alert.id) for name, alert in waiting)


def _hand_over(state_path: Path, request: Request) -> bool:
    answer = submit(state_path, request)
    if answer is None:
        say(f"{request.asset}: the daemon is stopped or busy. The {request.action} is on disk, and waits for it.")
    elif answer.done:
        click.echo(printable(answer.text))
    else:
        say(answer.text)
    return answer is None or answer.done

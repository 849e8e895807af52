"""forefault inspect"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import say, with_settings
from lstm_model.workbench.request import WorkbenchRequest, with_request

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@with_request
@with_settings
def inspect(settings: Settings, request: WorkbenchRequest) -> None:
    """Report on a model's gates, training and errors on FILE, with findings in plain words.

    Writes NAME.inspect.html.
    """
    from lstm_model.record import TrainingDiverged
    from lstm_model.workbench.inspection import inspect_model, summarise_divergence
    from lstm_model.workbench.output import text
    from lstm_model.workbench.output.inspection_page import write_inspection_page

    recording = request.recording(settings)
    try:
        inspection = inspect_model(request.subject(recording, settings))
        summary = inspection.summary
    except TrainingDiverged as error:
        inspection, summary = None, summarise_divergence(error, recording.asset, settings.for_asset(recording.asset))
    path = request.output(recording, "inspect.html")
    write_inspection_page(path, summary, inspection)
    click.echo(text.as_json(summary) if request.as_json else text.inspection_text(summary))
    say("\n".join([*summary.cautions, f"Wrote {path}."]))
    if inspection is None:
        raise SystemExit(1)

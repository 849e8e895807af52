"""forefault forecast"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from forefault.cli import say, with_settings
from lstm_model.workbench.request import WorkbenchRequest, with_request

if TYPE_CHECKING:
    from forefault.settings import Settings


@click.command()
@with_request
@click.option("--level", type=float, default=0.9, show_default=True, help="How often an interval should hold.")
@with_settings
def forecast(settings: Settings, request: WorkbenchRequest, level: float) -> None:
    """Forecast each sensor from the end of FILE, with intervals, and judge such forecasts on the rest of it.

    Writes NAME.forecast.csv, NAME.accuracy.csv and NAME.forecast.html.
    """
    from lstm_model.workbench.accuracy import checked_level
    from lstm_model.workbench.forecasting import make_forecast
    from lstm_model.workbench.output import text
    from lstm_model.workbench.output.forecast_page import write_forecast_page

    checked_level(level)
    recording = request.recording(settings)
    subject = request.subject(recording, settings)
    result = make_forecast(subject, level)
    paths = [request.output(recording, ending) for ending in ("forecast.csv", "accuracy.csv", "forecast.html")]
    text.write_records(paths[0], result.forecast)
    text.write_records(paths[1], result.by_horizon)
    write_forecast_page(paths[2], subject, result)
    click.echo(text.as_json(result) if request.as_json else text.forecast_text(result))
    say("\n".join([*result.cautions, f"Wrote {', '.join(map(str, paths))}."]))

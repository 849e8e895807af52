"""Run recordings through the live pipeline."""

from forefault.pipeline.backtester import Backtest, Backtester, run_backtest

__all__ = ["Backtest", "Backtester", "run_backtest"]

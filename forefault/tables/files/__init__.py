"""Where the backtest still looks for `Source`."""

"""The `backtest` verb's work: jobs from files or history, their figures against known events, and their report."""

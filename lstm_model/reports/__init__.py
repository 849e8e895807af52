"""The pages and charts that backtests, the workbench and the console share. Reports open offline."""

"""What the daemon records and the trainer learns from: readings and alert periods, as Parquet.

history/incoming.db                   the newest readings of all assets, so that a flush is one write
history/readings/<asset>/*.parquet    asset, sensor, time, value; no two files overlap in time
history/alerts/<asset>.parquet        one row an alert
"""

from forefault.history.outcomes import Outcome, RefreshRun, last_refresh
from forefault.history.reader import History
from forefault.history.records import AlertPeriod
from forefault.history.writer import HistoryWriter

__all__ = ["AlertPeriod", "History", "HistoryWriter", "Outcome", "RefreshRun", "last_refresh"]

"""Where the backtest still looks for `Source`."""

from forefault.tables.formats.sources import SourceFile as Source

__all__ = ["Source"]

"""Quality codes."""

from forefault.values.quality import objection

__all__ = ["objection"]

"""The values of one payload."""

from forefault.values.fields import Fields

__all__ = ["Fields"]

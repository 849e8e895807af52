"""What a reading is: key names, quality, numbers, times, flattening and repeats. MQTT and files both call it."""

from forefault.values.keys import is_bookkeeping

__all__ = ["is_bookkeeping"]

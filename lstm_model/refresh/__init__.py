"""The trainer. Normal only grows: a refresh adds conditions to it, and only a label adds a level."""

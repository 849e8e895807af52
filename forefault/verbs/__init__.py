"""Command-line verbs. `forefault.cli` loads each on demand."""

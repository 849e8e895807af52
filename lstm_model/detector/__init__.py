"""From rows to scores: inputs -> expectation and surprises -> channels -> blame. `detector` runs them in turn."""

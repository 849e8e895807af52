"""Look at a broker without disturbing it: what `listen` and `check` are made of."""

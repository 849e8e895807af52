"""HTML reports that open offline, and the parts and charts that the console shares with them."""

"""What the operator verbs show and do. Nothing here imports numpy, so they answer at once."""

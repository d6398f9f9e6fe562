"""Learning from logs, with no plant attached."""

"""Learning when plants send measurements: the states are inferred first, and then used."""

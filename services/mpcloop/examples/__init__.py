"""Ready problems, loaded as `example:NAME`. Each module has a `problem` and a simulated `Plant`."""

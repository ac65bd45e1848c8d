"""The commands. Each has a `run(options, folder)` that gives a `Report`."""

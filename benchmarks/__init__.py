"""Times ddbapi beside its peers against a replay server: `python -m benchmarks --help`."""

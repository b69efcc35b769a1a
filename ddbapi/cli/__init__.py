"""The `ddbapi` command."""

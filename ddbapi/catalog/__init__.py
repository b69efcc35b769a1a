"""Where definitions are kept: a local file, or Glue."""

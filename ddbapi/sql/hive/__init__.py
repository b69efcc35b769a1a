"""Hive's syntax: its dialect, the forms that both dialects share, and Java's date patterns."""

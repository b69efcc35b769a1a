"""The local half of a statement: what was read, its translation for DuckDB, and DuckDB itself."""

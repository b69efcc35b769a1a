"""Random queries over messy tables, answered with pushdown, without it, and by an oracle."""

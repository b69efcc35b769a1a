"""From text to statements: the dialect, the structure of a query, and what its names mean."""

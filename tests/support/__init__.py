"""What the fixtures in conftest.py are made of: servers, tables, a proxy and its faults."""

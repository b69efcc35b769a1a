"""Runs statements: reads what the plan asks for, and hands it to the engine."""

"""From a statement and facts about its tables to a plan. Nothing here does I/O."""

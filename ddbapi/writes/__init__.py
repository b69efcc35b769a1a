"""Writes to DynamoDB that wait in a transaction: what they are, and how they are committed."""

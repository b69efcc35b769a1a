"""A DynamoDB stand-in that replays ready pages, so that a benchmark measures the client."""

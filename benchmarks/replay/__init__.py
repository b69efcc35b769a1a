"""A stand-in for DynamoDB and S3 with ready replies, so that a benchmark measures the client."""

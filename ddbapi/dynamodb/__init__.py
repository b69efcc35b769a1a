"""Everything that speaks to DynamoDB: clients, requests, retries and the decoding of pages."""

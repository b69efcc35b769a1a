"""What every AWS service shares: credentials, clients, the retry loop and its errors."""

"""File formats. They see only streams and Arrow, never S3."""

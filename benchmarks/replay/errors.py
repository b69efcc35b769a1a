"""How the replay server says no."""


class Refusal(Exception):
    """A request that DynamoDB would refuse, or one that the replay server does not implement."""

    def __init__(self, message: str, code: str = "ValidationException") -> None:
        super().__init__(message)
        self.code = code


class S3Refusal(Exception):
    """The same for S3, whose clients also go by the status."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @classmethod
    def unimplemented(cls, what: str) -> "S3Refusal":
        # Not 501, which clients would retry for minutes.
        return cls(400, "NotImplemented", f"The replay server does not implement {what}")

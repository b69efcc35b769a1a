"""How the replay server says no."""


class Refusal(Exception):
    """A request that DynamoDB would refuse, or one that the replay server does not implement."""

    def __init__(self, message: str, code: str = "ValidationException") -> None:
        super().__init__(message)
        self.code = code

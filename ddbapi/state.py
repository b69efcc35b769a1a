"""What a connection keeps from one statement to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ddbapi.options import Options

if TYPE_CHECKING:
    from ddbapi.aws.account import Account


class ConnectionState:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.database = "default"
        self.settings: dict[str, str] = {"dialect": options.dialect}  # changed by SET
        self.catalog_state: dict[str, Any] = {}
        self._account: Account | None = None

    def account(self) -> Account:
        account = self._account
        if account is None or not account.is_usable:
            from ddbapi.aws.account import open_account

            account = self._account = open_account(self.options)
        return account

"""One identity's view of one endpoint: its client and what it has learnt of tables."""

from __future__ import annotations

import os
import threading
from collections.abc import Hashable
from typing import Any

import boto3
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError, NoCredentialsError

from ddbapi.dynamodb.failures import translate
from ddbapi.errors import InterfaceError
from ddbapi.model.caching import ExpiringCache
from ddbapi.model.tables import Sample, Table
from ddbapi.options import Options

_DEFAULT_ATTEMPTS = 10
_SESSION_OPTIONS = (
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "profile_name",
)
_CLIENT_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 1},  # the gateway owns the retry loop
    parameter_validation=False,
    user_agent="ddbapi",  # botocore builds its own anew for each request, at a tenth of the cost
    max_pool_connections=128,
    connect_timeout=10,
    read_timeout=30,
)


class Account:
    def __init__(self, options: Options, key: Hashable) -> None:
        self._key = key
        self._process: int | None = os.getpid()
        self.tables: ExpiringCache[Table] = ExpiringCache(seconds=60, size=5000)
        self.samples: ExpiringCache[Sample] = ExpiringCache(seconds=300, size=1000)
        # The items that the last full scan of a table met, which is fresher than its reported size.
        self.item_counts: ExpiringCache[int] = ExpiringCache(seconds=300, size=1000)
        try:
            session = options.session or boto3.Session(
                **{name: getattr(options, name) for name in _SESSION_OPTIONS}
            )
            with _session_lock:
                self.client = _make_client(session, options)
            self.attempts: int = (
                session._session.get_config_variable("max_attempts") or _DEFAULT_ATTEMPTS
            )
        except BotoCoreError as error:
            raise translate(error) from error
        except ValueError as error:
            raise InterfaceError(f"The AWS settings are not valid. {error}") from error

    @property
    def is_usable(self) -> bool:
        return self._process == os.getpid()

    def discard(self) -> None:
        """Make the next statement look for credentials again."""
        self._process = None
        _accounts.forget(self._key)


def open_account(options: Options) -> Account:
    if options.session:
        # Not shared: a client copies its session's hooks and credentials, which may change.
        return Account(options, None)
    key = (
        *(getattr(options, name) for name in _SESSION_OPTIONS),
        options.region_name,
        options.endpoint_url,
        options.role_arn,
        _ambient_settings(),
    )
    return _accounts.get(key, lambda: Account(options, key))


def _ambient_settings() -> Hashable:
    """What else decides boto3's identity and endpoint, so that a change gives another account."""
    variables = frozenset((k, v) for k, v in os.environ.items() if k.startswith("AWS_"))
    files = [
        os.path.expanduser(os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")),
        os.path.expanduser(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config")),
    ]
    return variables, frozenset((f, os.stat(f).st_mtime_ns) for f in files if os.path.exists(f))


def _make_client(session: boto3.Session, options: Options) -> Any:
    where: dict[str, Any] = {
        "region_name": options.region_name,
        "endpoint_url": options.endpoint_url,
    }
    config = _CLIENT_CONFIG
    if options.role_arn:
        # The account in the endpoint's name would be the caller's, not the role's.
        config = config.merge(Config(account_id_endpoint_mode="disabled"))
    client = session.client("dynamodb", config=config, **where)
    if session.get_credentials() is None:
        raise NoCredentialsError
    events = client.meta.events
    events.unregister("needs-retry.dynamodb", unique_id="retry-config-dynamodb")
    events.register_last("before-parse.dynamodb", _keep_body_raw)
    if options.role_arn:
        credentials = _role_credentials(session.client("sts", **where), options.role_arn)

        def sign_as_role(context: dict[str, Any], **_: Any) -> None:
            context.setdefault("signing", {})["request_credentials"] = credentials

        events.register("before-call.dynamodb", sign_as_role)
    return client


def _role_credentials(sts: Any, role_arn: str) -> DeferredRefreshableCredentials:
    def assume() -> dict[str, str]:
        given = sts.assume_role(RoleArn=role_arn, RoleSessionName="ddbapi")["Credentials"]
        return {
            "access_key": given["AccessKeyId"],
            "secret_key": given["SecretAccessKey"],
            "token": given["SessionToken"],
            "expiry_time": given["Expiration"].isoformat(),
        }

    return DeferredRefreshableCredentials(assume, "assume-role")


def _keep_body_raw(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any
) -> None:
    """Spare botocore its parser, which would take nearly all the time of a scan."""
    if response_dict["status_code"] == 200:
        customized_response_dict["Body"] = response_dict["body"]
        response_dict["body"] = b"{}"


def _start_afresh() -> None:
    global _session_lock
    _session_lock = threading.Lock()
    _accounts.clear()


_session_lock = threading.Lock()  # a boto3 session is not thread-safe; its clients are
_accounts: ExpiringCache[Account] = ExpiringCache(seconds=900, size=32)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)  # a child must not share sockets

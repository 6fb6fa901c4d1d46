"""HTTP downloads with retries, and the probe that distinguishes a missing network from a failing server."""

import math
import tarfile
from collections.abc import Container, Generator
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import ConnectTimeoutError, HTTPError, MaxRetryError, ProxyError

from common.data.registry import OfflineError
from common.errors import UserError

CONNECTION_COUNT = 8
TIMEOUT = urllib3.Timeout(connect=10, read=60)
PROBE_TIMEOUT_SECONDS = 5
MAX_RETRY_AFTER_SECONDS = 120


class DownloadError(UserError):
    """The network is available, but the request failed. The message is only the cause, without the URL."""


class TruncatedArchiveError(DownloadError):
    """The transfer of an archive started, and did not complete."""


class BoundedRetry(urllib3.Retry):
    """A retry policy that limits the delay that a server can request."""

    def sleep_for_retry(self, response: BaseHTTPResponse) -> bool:
        """Raise `DownloadError` for a long `Retry-After`, because a silent wait would look like a hang."""
        delay_seconds = self.get_retry_after(response) or 0
        if delay_seconds > MAX_RETRY_AFTER_SECONDS:
            raise DownloadError(f"the server requests a delay of {math.ceil(delay_seconds / 60)} minutes")
        return super().sleep_for_retry(response)


RETRY = BoundedRetry(
    6, other=0, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
)


def create_connection_pool(url: str) -> urllib3.PoolManager:
    """Return a pool that uses the environment's proxy for `url`, which urllib3 does not look up itself."""
    url_parts = urlsplit(url)
    proxy = getproxies().get(url_parts.scheme)
    if not proxy or proxy_bypass(url_parts.netloc):
        return urllib3.PoolManager(maxsize=CONNECTION_COUNT)
    try:
        proxy_url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        auth_headers = urllib3.make_headers(
            proxy_basic_auth=unquote(proxy_url.auth) if proxy_url.auth else None
        )
        return urllib3.ProxyManager(proxy_url.url, proxy_headers=auth_headers, maxsize=CONNECTION_COUNT)
    except HTTPError:  # Its message may contain the proxy password.
        raise UserError(f"{url_parts.scheme}_proxy is not the URL of an HTTP proxy") from None


def require_network(url: str) -> None:
    """Raise `OfflineError` if no connection to `url` can be opened. Any response counts as online."""
    try:
        with create_connection_pool(url) as pool:
            pool.request("HEAD", url, retries=False, redirect=False, timeout=PROBE_TIMEOUT_SECONDS)
    except HTTPError as error:
        cause = error.original_error if isinstance(error, ProxyError) else error
        # This type also covers an unknown host, a missing route and a refused connection.
        if isinstance(cause, ConnectTimeoutError):
            raise OfflineError(f"there is no network connection to {urlsplit(url).hostname}") from None


def read_url(pool: urllib3.PoolManager, url: str) -> bytes:
    """Return the body of the response to a GET request for `url`."""
    return _send_get_request(pool, url, preload=True).data


def read_archive(url: str, member_names: Container[str]) -> Generator[tuple[str, bytes], None, None]:
    """Stream a `.tar.gz`, and yield the name and content of each file in `member_names`.

    Names are relative to the archive's single top-level directory.
    """
    with create_connection_pool(url) as pool, _send_get_request(pool, url, preload=False) as response:
        try:
            with tarfile.open(fileobj=response, mode="r|gz") as archive:
                for member in archive:
                    name = member.name.partition("/")[2]
                    if member.isfile() and name in member_names and (file := archive.extractfile(member)):
                        yield name, file.read()
        except (HTTPError, tarfile.TarError):
            raise TruncatedArchiveError("the archive is truncated") from None


def _send_get_request(pool: urllib3.PoolManager, url: str, preload: bool) -> BaseHTTPResponse:
    try:
        response = pool.request(
            "GET", url, retries=RETRY, timeout=TIMEOUT, preload_content=preload, decode_content=False
        )
    except HTTPError as error:
        raise DownloadError(_describe_root_cause(error)) from None
    if response.status != 200:
        response.close()
        raise DownloadError(f"the server returned {response.status} {response.reason}")
    return response


def _describe_root_cause(error: BaseException) -> str:
    """Return the message of the innermost error, without the exceptions that urllib3 wraps around it."""
    if isinstance(error, MaxRetryError) and error.reason:
        return _describe_root_cause(error.reason)
    cause = error.__cause__ or next(
        (argument for argument in error.args if isinstance(argument, Exception)), None
    )
    return _describe_root_cause(cause) if cause else getattr(error, "strerror", None) or str(error)

"""Lets an HTTP request out only if it reads. Any other fails as it would without a network.

Nearly every client library in Python sends through one of these three: `http.client` (urllib, requests, boto3),
httpcore (httpx) and aiohttp.
"""

from __future__ import annotations

import sys

from . import own_servers
from .notices import notice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
# Questions that the Hugging Face Hub takes as a POST.
_READING_PATHS = r"/api/(?:validate-yaml$|(?:models|datasets|spaces|buckets)/[^/]+(?:/[^/]+)?/paths-info(?:/[^/]+)?$)"
# With this the Hub's native client would upload, past all three.
_WRITING_PATHS = r"/xet-write-token"
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}

_told: set[str] = set()


def _refusal(method: str, url: str) -> str | None:
    re, address = sys.modules["re"], sys.modules["urllib.parse"].urlsplit(url)
    method = method.upper()
    if method in _READING_METHODS and not re.search(_WRITING_PATHS, address.path):
        return None
    if method == "POST" and re.search(_READING_PATHS, address.path):
        return None
    if own_servers.has_one_at(address.hostname or "", address.port or _PORTS.get(address.scheme, 0)):
        return None
    _tell(address.hostname)
    return f"whyoom: a trial may only read from the network, so a {method} request to {address.hostname} was not sent"


def _tell(host: str) -> None:
    if host not in _told:
        _told.add(host)
        notice(f"The job tried to send something to {host}. A trial may only read, so that failed.")


def _guard_http_client(module: Any) -> None:
    begin = module.HTTPConnection.putrequest

    def putrequest(connection: Any, method: str, url: str, *arguments: object, **keywords: object) -> None:
        host = connection._tunnel_host or connection.host
        port = connection._tunnel_port or connection.port
        whole_url = url  # as it is for a proxy
        if not url.startswith(("http://", "https://")):
            whole_url = f"http://[{host.strip('[]')}]:{port}{url}" if ":" in host else f"http://{host}:{port}{url}"
        if refusal := _refusal(method, whole_url):
            raise ConnectionRefusedError(refusal)
        begin(connection, method, url, *arguments, **keywords)

    module.HTTPConnection.putrequest = putrequest


def _guard_httpcore(module: Any) -> None:
    __import__("urllib.parse")
    send, send_async = module.ConnectionPool.handle_request, module.AsyncConnectionPool.handle_async_request

    def check(request: Any) -> None:
        url = request.url
        host = b"[%s]" % url.host if b":" in url.host else url.host
        whole_url = b"%s://%s:%d%s" % (url.scheme, host, url.origin.port, url.target)
        if refusal := _refusal(request.method.decode(), whole_url.decode()):
            raise module.ConnectError(refusal)

    def handle_request(pool: Any, request: Any) -> Any:
        check(request)
        return send(pool, request)

    async def handle_async_request(pool: Any, request: Any) -> Any:
        check(request)
        return await send_async(pool, request)

    module.ConnectionPool.handle_request = handle_request
    module.AsyncConnectionPool.handle_async_request = handle_async_request


def _guard_aiohttp(module: Any) -> None:
    connect = module.BaseConnector.connect  # every request asks for a connection, even if one is open

    async def checked_connect(connector: Any, request: Any, *arguments: object, **keywords: object) -> Any:
        if refusal := _refusal(request.method, str(request.url)):
            raise module.ClientConnectionError(refusal)
        return await connect(connector, request, *arguments, **keywords)

    module.BaseConnector.connect = checked_connect


CHANGES: dict[str, Callable[[Any], None]] = {
    "http.client": _guard_http_client,
    "httpcore": _guard_httpcore,
    "httpcore2": _guard_httpcore,
    "aiohttp": _guard_aiohttp,
}

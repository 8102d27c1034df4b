"""Asking for a stream over HTTP, with every certificate checked and no secret in any message."""

import ssl
import string
from http.client import HTTPException, HTTPResponse, InvalidURL
from http.cookiejar import CookieJar
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from facefit.video import sources

FAILURES = (OSError, HTTPException, ValueError, EOFError)

_DIGEST_TRIES = 6  # urllib's, which are enough for a camera to lock the account


class HttpClient:
    """Follows redirects and keeps cookies. A URL's password is sent only to its own host, when that asks."""

    def __init__(self) -> None:
        self._tls = ssl.create_default_context()
        self._cookies = CookieJar()
        self._passwords = request.HTTPPasswordMgrWithDefaultRealm()

    def get(self, url: str, headers: dict[str, str]) -> HTTPResponse:
        """The response, with its body unread. Raises one of FAILURES."""
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        if parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, f"{parts.scheme}://{host}", *login)
        path, query = (quote(part, string.punctuation) for part in (parts.path, parts.query))
        public = parts._replace(netloc=host, path=path, query=query).geturl()
        try:
            return self._opener().open(request.Request(public, headers=headers), timeout=sources.TIMEOUT)
        except HTTPError as error:
            error.close()
            raise

    def _opener(self) -> request.OpenerDirector:
        """Unlike urllib's usual one, it opens neither files nor FTP."""
        digest = request.HTTPDigestAuthHandler(self._passwords)
        digest.retried = _DIGEST_TRIES - 1  # type: ignore[attr-defined]
        opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=self._tls),
            request.UnknownHandler(),
            request.HTTPCookieProcessor(self._cookies),
            request.HTTPRedirectHandler(),
            request.HTTPBasicAuthHandler(self._passwords),
            digest,
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
        ):
            opener.add_handler(handler)
        return opener


def is_untrusted(error: Exception) -> bool:
    return isinstance(_reason(error), ssl.SSLCertVerificationError)


def cause_of(error: Exception) -> str:
    """One line. The error's own text is not used, since it may quote the address."""
    if isinstance(error, HTTPError):
        return f"the server answered {error.code}"
    reason = _reason(error)
    if isinstance(reason, ssl.SSLCertVerificationError):
        return f"a certificate is not trusted ({reason.verify_message})"
    if isinstance(reason, TimeoutError):
        return "the server went silent"
    if isinstance(reason, ValueError | InvalidURL | str):
        return "an address, or the way of logging in, is not supported"
    return getattr(reason, "strerror", None) or "the server's answer is incomplete, or is not HTTP"


def _reason(error: Exception) -> object:
    return error.reason if isinstance(error, URLError) else error

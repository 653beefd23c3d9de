"""Decides who may use the server: whoever has the key, or without one, this machine's programs."""

import hmac
import ipaddress
import os
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from facesig.errors import FacesigError

KEY_VARIABLE = "FACESIG_API_KEY"

_HOST_HEADER = re.compile(r"(?:\[(?P<v6>[^]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class Access:
    """The address to listen on, and the key that requests need.

    Raises:
        FacesigError: there is no key, and other machines could reach the address.
    """

    def __init__(self, host: str, key: str | None) -> None:
        self.host, self._key = host, os.fsencode(key or "")
        if not (key or _is_loopback(host)):
            raise FacesigError(
                f"other machines could reach {host!r}, and enrol or delete people: "
                f"set {KEY_VARIABLE} to a long secret, and give your clients that key"
            )

    def check_source(self, headers: Headers) -> None:
        """Without a key, refuse what a browser sends on behalf of a web page.

        Any page can post a form to this machine, which shows in `Origin`. It can also have its
        own domain resolve to this machine, which shows in `Host`.
        """
        if self._key:
            return
        host = headers.get("host", "")
        parts = _HOST_HEADER.fullmatch(host)
        if not (parts and _is_loopback(parts["v6"] or parts["name"])):
            raise HTTPException(403, f"the Host is not this machine, which needs {KEY_VARIABLE}")
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            raise HTTPException(403, f"the Origin is another site, which needs {KEY_VARIABLE}")

    def check_key(self, given: str) -> None:
        if self._key and not hmac.compare_digest(given.encode(), self._key):
            raise HTTPException(401, "the api_key is wrong" if given else "api_key is missing")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"

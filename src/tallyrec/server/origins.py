"""Telling this machine's own requests from those that another site's page has its browser make."""

import ipaddress
import re
from collections.abc import Mapping


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach ``host``."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def foreign_sign(headers: Mapping[bytes, bytes]) -> str | None:
    """What shows that a request comes from another site. Its name may have been pointed at this machine."""
    host = headers.get(b"host", b"localhost").decode("latin-1").lower()
    if not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
        return "Host"
    if headers.get(b"origin", f"http://{host}".encode()).lower() != f"http://{host}".encode():
        return "Origin"
    is_link = headers.get(b"sec-fetch-dest") == b"document"
    return (
        None
        if is_link or headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        else "Sec-Fetch-Site"
    )

"""Camera URLs, whose passwords must reach the camera and nothing else."""

import re
from urllib.parse import quote

_HOST = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d+)?")


def is_url(source: str) -> bool:
    return re.match(r"\s*[a-zA-Z][\w+.-]+:/", source) is not None


def redact(source: str) -> str:
    """A source without its secrets.

    Cameras take passwords before the host, in the query and even in the path, and people paste them
    unescaped. So of a URL only the scheme, the host and a path of plain words are kept.
    """
    if not is_url(source):
        # A URL whose scheme was left out or mistyped is still a secret.
        return re.sub(r"(?s)^[^/]*:.*@|(?<=[?&])\w+=.*", "***", source)
    scheme, login, rest = _split(source)
    host, path = re.findall(r"(?s)([^/?#]*)(.*)", rest)[0]
    if (not login and "@" in rest) or not _HOST.fullmatch(host):
        return f"{scheme}://***"
    return f"{scheme}://{host}{path if re.fullmatch(r'[a-zA-Z0-9/._-]*', path) else '/***'}"


def escaped(url: str) -> str:
    """The URL with its login percent-encoded, or a bare `#` would pass half a password off as the host."""
    scheme, login, rest = _split(url)
    login = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", login)
    return f"{scheme}://{quote(login, safe='%:')}{'@' if login else ''}{rest}"


def _split(url: str) -> tuple[str, str, str]:
    """The scheme, the login before the host, and the rest."""
    scheme, _, rest = url.strip().partition(":")
    rest = rest.lstrip("/")
    login, _, after = rest.rpartition("@")
    if re.search(r"(?s)[/?].*=", login):
        # This @ is inside a query's value.
        login, after = "", rest
    return scheme.lower(), login, after

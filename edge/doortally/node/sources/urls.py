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
        return re.sub(r"(?s)^.*:.*@|(?<=[?&])\w+=.*", "***", source)
    scheme, _, rest = _split(source)
    host, path = re.findall(r"(?s)([^/?#]*)(.*)", rest)[0]
    if "@" in rest or not _HOST.fullmatch(host):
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
    # A URL that is well formed is read as written. In any other, the login runs to the last @.
    formed = re.fullmatch(rf"(?s)(?:([^/?]*)@)?({_HOST.pattern}(?:[/?].*)?)", rest)
    login, after = (formed[1] or "", formed[2]) if formed else rest.rpartition("@")[::2]
    return scheme.lower(), login, after

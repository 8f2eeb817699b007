"""The key in a sign's link. It is apart from the sign, so that the laptop makes one with no web server."""

import hmac

from doortally.config.manager import SignConfig


def sign_key(password_hash: str, area: str, sign: SignConfig) -> str:
    """It lasts until the page's password or the sign's `link_number` changes, and reveals neither."""
    digest = hmac.digest(password_hash.encode(), f"sign {area} {sign.link_number}".encode(), "sha256")
    return digest[:12].hex()

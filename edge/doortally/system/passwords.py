"""The hashes of page passwords: `scrypt$<salt>$<hash>`, both in hexadecimal."""

import hashlib
import hmac
import os


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or os.urandom(16)
    # 16 MiB a try, which the smallest board can spare.
    digest = hashlib.scrypt(password.encode(errors="replace"), salt=salt, n=2**14, r=8, p=1, dklen=32)
    return f"scrypt${salt.hex()}${digest.hex()}"


def verify_password(password: str, stored: str) -> bool:
    """A `stored` that is no such hash matches nothing."""
    try:
        salt = bytes.fromhex(stored.split("$")[1])
    except (IndexError, ValueError):
        return False
    return hmac.compare_digest(hash_password(password, salt).encode(), stored.encode(errors="replace"))

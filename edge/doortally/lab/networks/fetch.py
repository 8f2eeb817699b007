"""Gets the files that a user names: from a disk, a web address or the Hugging Face hub."""

import bz2
import http.client
import io
import urllib.request
from pathlib import Path

from doortally.errors import DoortallyError, UsageError

HUB = "hf://"
_TIMEOUT_S = 30


def read(source: str, limit: int) -> bytes:
    """A file or an http(s) address, unpacked if it is bzip2, as dlib's are. At most `limit` bytes."""
    remote = source.startswith(("http://", "https://"))
    try:
        with (
            urllib.request.urlopen(source, timeout=_TIMEOUT_S) if remote else Path(source).open("rb") as file
        ):
            content: bytes = file.read(limit + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        if remote:
            raise DoortallyError(
                f"the download failed ({error}): check the address, or give a file"
            ) from None
        raise UsageError(
            f"{source}: cannot be read ({getattr(error, 'strerror', error)}); check the path"
        ) from None
    if content.startswith(b"BZh"):
        try:
            content = bz2.BZ2File(io.BytesIO(content)).read(limit + 1)
        except (OSError, EOFError):
            raise UsageError(f"{source}: is a damaged or unfinished archive; download it again") from None
    if len(content) > limit:
        raise UsageError(f"{source}: is over {limit >> 20} MB; check that it is the right file")
    return content


def from_hub(repository: str, name: str) -> Path | None:
    """A file of `owner/model[@revision]`, in the client's own cache. None if the model has no such file."""
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError:
        raise UsageError("the model hub needs its client: install doortally with the `hub` extra") from None
    repository, _, revision = repository.removeprefix(HUB).partition("@")
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except errors.LocalEntryNotFoundError:
        raise DoortallyError(
            f"cannot get {repository} from the model hub: check its name and the network, or give a folder"
        ) from None
    except errors.EntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UsageError(f"cannot get {repository} from the model hub ({reason}): check its name") from None

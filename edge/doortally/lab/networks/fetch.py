"""Gets files from the Hugging Face hub."""

from pathlib import Path

from doortally.errors import DoortallyError, UsageError

HUB = "hf://"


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

"""Opens the vectors and pictures that nodes seal. A bad one is dropped, and its passage still counts."""

from collections.abc import Callable

from doortally.face.template import Template, TemplateError
from doortally.protocol.sealing import Content, KeyGone, Keyring, SealError


class Unsealer:
    """`drop(reason, node)` is told of each that is thrown away."""

    def __init__(self, keyring: Keyring, drop: Callable[[str, str], None]) -> None:
        self._keyring, self._drop = keyring, drop

    def open(self, sealed: bytes | None, node: str, content: Content) -> bytes | None:
        try:
            return self._keyring.open(sealed, node, content) if sealed else None
        except SealError as error:
            self._drop(f"{content}_key_gone" if isinstance(error, KeyGone) else f"{content}_malformed", node)
            return None

    def vector(
        self, sealed: bytes | None, node: str, content: Content, usable: Callable[[Template], bool]
    ) -> Template | None:
        if (data := self.open(sealed, node, content)) is None:
            return None
        try:
            vector = Template.from_bytes(data)
            if usable(vector):
                return vector
            self._drop(f"{content}_of_other_pack", node)
        except TemplateError:
            self._drop(f"{content}_malformed", node)
        return None

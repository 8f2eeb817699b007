"""Makes a release's bundle: `bundle.py VERSION BUNDLE ROUTE=FILE...`, where a route is `image` or `package`.

It is a zip file with a RAUC bundle for each route, taken apart into its body and its manifest. A site's
laptop signs the manifest with the site's own key, and a device puts the two together again.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

_FILES = {"image": "root.img", "package": "doortally.deb"}
_MANIFEST = """\
[update]
compatible=doortally-{route}-arm64
version={version}

[bundle]
format=verity

[image.rootfs]
filename={file}
"""


def _run(folder: Path, command: str, *more: str, given: bytes | None = None) -> bytes:
    done = subprocess.run(
        [*command.split(), *more], cwd=folder, input=given, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr.decode())
    return done.stdout


def add(archive: zipfile.ZipFile, version: str, route: str, file: Path, folder: Path) -> None:
    content, bundle = folder / "content", folder / "bundle.raucb"
    content.mkdir()
    shutil.copyfile(file, content / _FILES[route])
    (content / "manifest.raucm").write_text(
        _MANIFEST.format(route=route, version=version, file=_FILES[route])
    )
    # RAUC makes no bundle without a signature, so it gets a key that nothing trusts.
    _run(folder, "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=build -keyout key -out cert")
    squash = "--mksquashfs-args=-comp zstd -Xcompression-level 6 -b 256K"
    _run(folder, "rauc bundle --cert=cert --key=key", squash, content.name, bundle.name)
    with bundle.open("r+b") as whole:
        end = whole.seek(-8, 2)
        length = int.from_bytes(whole.read(), "big")
        whole.seek(end - length)
        signature = whole.read(length)
        whole.truncate(end - length)
    manifest = _run(folder, "openssl cms -verify -noverify -binary -inform DER", given=signature)
    archive.writestr(f"{route}.manifest", manifest)
    archive.write(bundle, f"{route}.body")


def main(version: str, path: str, *payloads: str) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for payload in payloads:
            route, _, file = payload.partition("=")
            with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
                add(archive, version, route, Path(file), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])

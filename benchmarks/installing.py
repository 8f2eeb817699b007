"""CPU time and memory of the installer's commands, for a small site and for the largest.

python benchmarks/installing.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SITE = "site: s\nareas: [hall]\ndoors: {front: {to: hall}}\ndevices:\n  hub: {coordinator: true}\n"
NODE = "  n{0}: {{cameras: {{c{0}: {{door: front, direction: in, source: /dev/video0}}}}}}\n"
FILL = """
import pathlib, sqlite3, sys
from doortally.coordinator.storage.store import FILE, Store
Store(pathlib.Path(sys.argv[1])).close()
with sqlite3.connect(f"{sys.argv[1]}/{FILE}") as sql:
    sql.execute('''WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
    INSERT INTO visits SELECT i, 1.7e9 + 31.1 * i, 'hall', hex(randomblob(8)), 1.7e9 + 30.7 * i, 'front',
    'exit', hex(randomblob(8)), 'front', abs(random() % 9000000) / 1e3, 0.987, 1 FROM n''',
    (int(sys.argv[2]),))
"""
RESTORE = """
import pathlib, sys
from doortally.coordinator.storage.backup import restore_history
restore_history(pathlib.Path(sys.argv[1]))
"""


def measure(label: str, *arguments: object, out: Path | None = None) -> None:
    with (out or Path(os.devnull)).open("wb") as sink:
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=sink, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, label
    size = f", {out.stat().st_size / 1e6:.1f} MB written" if out else ""
    print(f"{label:36} {usage.ru_utime + usage.ru_stime:5.1f} s {usage.ru_maxrss / 1024:4.0f} MB{size}")


def main(folder: Path) -> None:
    for devices in (2, 250):
        site = folder / f"site-{devices}"
        (site / "boot").mkdir(parents=True)
        (site / "site.yaml").write_text(SITE + "".join(map(NODE.format, range(devices - 1))))
        measure(f"site make, {devices} devices", "-m", "doortally", "site", "make", site / "site.yaml")
        shutil.copy(site / "cards/hub/doortally.yaml", site / "boot")
        apply = "-m", "doortally", "device", "apply", "--boot", site / "boot", "--root", site / "root"
        measure("  its coordinator's first boot", *apply)
    for visits in (30_000, 1_000_000):
        old, new = folder / f"old-{visits}", folder / f"new-{visits}"
        subprocess.run([sys.executable, "-c", FILL, old, str(visits)], check=True)
        new.mkdir()
        export = "-m", "doortally", "device", "history", "--state-dir", old
        measure(f"backup of {visits:,} visits", *export, out=new / "history.bin")
        measure("  restoring it", "-c", RESTORE, new)
        assert (new / "coordinator.db").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

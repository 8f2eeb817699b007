"""What `doortally count` makes of recordings.

    python benchmarks/recordings.py cuts          # each clip whole, in files of 5 s, and with nothing skipped
    python benchmarks/recordings.py line check    # totals across the proposed line; tune on `train` only
    python benchmarks/recordings.py skips check   # whether every passage is decoded, in poor footage
    python benchmarks/recordings.py hour          # CPU time for a mostly empty hour; `hour 0` for one row
    python benchmarks/recordings.py files         # peak memory for 100 files, and for 10,000

The footage that these make is kept in build/recordings.
"""

import csv
import os
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import av

from doortally import load_pack
from doortally.app.recordings.footage import Footage
from doortally.app.recordings.line import propose_line
from doortally.app.recordings.survey import find_files, survey
from doortally.app.standalone.door import door_camera
from doortally.counting.pacing import INTERVAL
from doortally.lab.doors import read_doors
from doortally.node.service import make_pipeline
from doortally.node.sources import Capture
from doortally.node.sources.stillness import Stillness
from doortally.node.sources.video import VideoFile

DATA = Path(os.environ.get("DOORTALLY_DATA", Path(__file__).parents[2] / "shared/data"))
MADE = Path(__file__).parents[1] / "build/recordings"
CAPTURE, PACK = Capture(interval=INTERVAL), load_pack("lbp")
DOORS = {door.name: door for door in read_doors(DATA)}
# The noise is ffmpeg's, in grey levels. All have a key frame every 2 s but the last.
CODINGS = {
    "light noise": (4, "-c:v libx264 -preset veryfast -crf 23 -g 50"),
    "noise, constant 4 Mbit/s": (
        8,
        "-c:v libx264 -preset veryfast -b:v 4M -maxrate 4M -bufsize 2M -bf 0 -g 50",
    ),
    "heavy noise": (12, "-c:v libx264 -preset veryfast -crf 25 -bf 0 -g 50"),
    "noise, a key frame every 10 s": (8, "-c:v libx264 -preset ultrafast -crf 26 -g 250"),
}


def ffmpeg(made, *arguments):
    if not made.exists():
        made.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *map(str, arguments), made], check=True)
    return made


def camera(line=None, inside=None):
    return door_camera("both", "recordings", floor_line=line, inside=inside, match=())


def labelled(door):
    return camera(door.doorway.floor_line, door.doorway.inside)


def footage_of(sources, **options):
    return Footage(
        survey(find_files(sources), CAPTURE, UTC, None, 0.0, lambda _: None)[0], CAPTURE, **options
    )


def passages(source, config, **options):
    footage = footage_of([source], **options)
    steps = footage.play(make_pipeline(config, PACK), lambda: True)
    found = [track for _, reports in steps for track in reports if getattr(track, "direction", None)]
    return sorted((footage.unix_time(track.time), track.direction) for track in found)


def agree(some, others, slack=0.5):
    """Whether two lists of passages pair off, by direction and to within `slack` seconds."""
    some, others = (sorted(found, key=lambda passage: passage[::-1]) for found in (some, others))
    pairs = zip(some, others, strict=False)
    return len(some) == len(others) and all(a[1] == b[1] and abs(a[0] - b[0]) < slack for a, b in pairs)


def cuts():
    tally = Counter()
    for name, door in DOORS.items():
        coding = "-an -c:v libx264 -preset veryfast -crf 20 -force_key_frames expr:gte(t,n_forced*5)"
        whole = ffmpeg(MADE / f"cuts/{name}.mp4", "-i", door.file, *coding.split())
        if not (folder := whole.with_suffix("")).exists():
            segments = "-c copy -f segment -segment_time 5 -segment_time_delta 0.1 -reset_timestamps 1"
            ffmpeg(folder / "%03d.mp4", "-i", whole, *segments.split())
        found = passages(whole, labelled(door))
        others = passages(folder, labelled(door)), passages(whole, labelled(door), decode_all=True)
        same = [agree(found, other) for other in others]
        tally.update(lines=1, passages=len(found), same_when_cut=same[0], same_unskipped=same[1])
        if not all(same):
            print(name, same, len(found), *map(len, others), flush=True)
    print(dict(tally))


def line(use):
    """A scene's clips that share a labelled line also share a proposal."""
    groups, scenes = defaultdict(list), defaultdict(Counter)
    for door in DOORS.values():
        if door.use == use:
            groups[door.scene, door.doorway.floor_line].append(door)
    for (scene, _), doors in groups.items():
        files = [door.file for door in doors]
        drawn = propose_line(footage_of(files), camera(), threading.Event(), lambda _: None)
        proposal = drawn and drawn[0]
        for door, path in zip(doors, files, strict=True):
            proposed = passages(path, camera(proposal.line, proposal.sides[0])) if proposal else []
            found = passages(path, labelled(door))
            scenes[scene].update(true=len(door.sure), labelled=len(found), proposed=len(proposed))
    print("| scene | true | labelled line | proposed line |\n|---|---|---|---|")
    scenes = {scene: totals for scene, totals in scenes.items() if totals["true"] >= 5}
    for scene, totals in scenes.items():
        print(f"| {scene} | {totals['true']} | {totals['labelled']} | {totals['proposed']} |")
    for found, base in (("proposed", "labelled"), ("proposed", "true"), ("labelled", "true")):
        near = sum(abs(each[found] - each[base]) <= 0.1 * each[base] for each in scenes.values())
        print(f"{found} is within 10% of {base} at {near} of {len(scenes)} scenes")


def skips(use):
    """At 40% brightness, with noise, and with a key frame every 10 s."""
    spoiling = "-an -vf fps=15,lutyuv=y=val*0.4,noise=alls=6:allf=t -preset veryfast -g 150 -sc_threshold 0"
    codings = {
        "H.264": "-c:v libx264 -b:v 300k -maxrate 300k -bufsize 150k -bf 0",
        "H.264 at a constant quality": "-c:v libx264 -crf 28",
        "H.265 at a constant quality": "-c:v libx265 -crf 28 -x265-params log-level=none:scenecut=0",
    }
    for name, coding in codings.items():
        tally = Counter()
        for door in (door for door in DOORS.values() if door.use == use):
            options = f"{spoiling} {coding}".split()
            path = ffmpeg(MADE / f"skips/{door.name}-{name}.mp4", "-i", door.file, *options)
            with VideoFile(path, "", CAPTURE) as file:
                stillness = Stillness(file.stream)
                tried = (moment for stretch in file.stretches() for moment in stillness.moments(stretch))
                moments = [moment.time for moment in tried if moment.moves()]
            for at, _ in door.sure + door.unsure:
                found = any(-1 <= moment - at <= 2 for moment in moments)
                tally.update(passages=1, decoded=found)
        print(name, dict(tally), flush=True)


def decoding_s(path):
    began = time.process_time()
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass
    return time.process_time() - began


def command(source, door, *options):
    """Runs `count`. Returns its CPU seconds and its peak memory in MB."""
    where = ["--floor-line", str(door.doorway.floor_line), "--inside", str(door.doorway.inside)]
    arguments = [sys.executable, "-m", "doortally", "count", source, *where, "--time-zone", "UTC", *options]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def hour(*rows_wanted):
    """Every 200 s, people walk through for 10 s. The hour is joined from copies of two pieces.

    Decoding it all is therefore timed on the pieces, and the passages to expect are those of one round.
    """
    door = DOORS["pavement_overhead"]
    print("| footage | decoding it all, s | count, s | share | passages | same |\n|---|---|---|---|---|---|")
    for number, (name, (noise, coding)) in enumerate(CODINGS.items()):
        if rows_wanted and str(number) not in rows_wanted:
            continue
        folder, pieces = MADE / f"hour-{number}", []
        for piece, frames in {
            "empty": "trim=end_frame=1,tpad=stop=-1:stop_mode=clone",
            "busy": "null",
        }.items():
            filters = f"fps=25,{frames},scale=1920:1080,setsar=1,noise=alls={noise}:allf=t"
            source = "-i", door.file, "-t", 10, "-an", "-vf", filters, "-sc_threshold", 0
            pieces.append(ffmpeg(folder / f"{piece}.mp4", *source, *coding.split()))
        order = ["empty"] * 2 + ["busy"] + ["empty"] * 17

        def joined(made, pieces, folder=folder):
            (folder / "list").write_text("".join(f"file {piece}.mp4\n" for piece in pieces))
            return ffmpeg(folder / made, "-f", "concat", "-i", folder / "list", "-c", "copy")

        # An hour of heavy noise would fill 8 GB, so that row has ten minutes.
        rounds = 3 if name == "heavy noise" else 18
        one = passages(joined("round.mp4", order[:4]), labelled(door), decode_all=True)
        expected = [(200 * turn + at, direction) for turn in range(rounds) for at, direction in one]
        film, listed = joined("19700101_000000.mp4", order * rounds), folder / "passages.csv"
        spent, _ = command(film, door, "--passages", listed)
        film.unlink()
        rows = csv.reader(listed.read_text().splitlines()[1:])
        found = [(datetime.fromisoformat(at).timestamp(), direction) for at, direction in rows]
        empty, busy = (min(decoding_s(piece) for _ in range(3)) for piece in pieces)
        whole, same = rounds * (19 * empty + busy), agree(found, expected)
        print(
            f"| {name} | {whole:.0f} | {spent:.0f} | {spent / whole:.0%} | {len(found)} | {same} |",
            flush=True,
        )


def files():
    door = DOORS["threshold_1"]
    piece = ffmpeg(MADE / "piece.mp4", "-t", 2, "-i", door.file, "-an", "-preset", "veryfast")
    for number in (100, 10_000):
        (folder := MADE / f"files-{number}").mkdir(exist_ok=True)
        for began in (datetime(2026, 5, 1) + timedelta(seconds=2 * n) for n in range(number)):
            if not (path := folder / f"{began:%Y%m%d_%H%M%S}.mp4").exists():
                path.hardlink_to(piece)
        print("{} files: {:.0f} s, {:.0f} MB".format(number, *command(folder, door)), flush=True)


if __name__ == "__main__":
    {"cuts": cuts, "line": line, "skips": skips, "hour": hour, "files": files}[sys.argv[1]](*sys.argv[2:])

"""Empty footage is not decoded, and nobody who passes between two key frames is lost."""

import subprocess

import pytest

from doortally.app.recordings.footage import Footage
from doortally.app.recordings.survey import Recording
from doortally.counting.doorway import Doorway
from doortally.counting.pacing import INTERVAL
from doortally.counting.pipeline import Pipeline
from doortally.node.sources import Capture
from support.needs import program

# One walker, from second 13 to 16 of 30. The picture is the same at every key frame, and a clock ticks in it.
FILTERS = (
    "[0]fps=15,split[a][b];[a]trim=end_frame=1,tpad=stop=449:stop_mode=clone[empty];"
    "[b]trim=9.8:13.4,setpts=PTS-STARTPTS+13/TB[walk];[empty][walk]overlay=eof_action=pass,scale=320:320,{},"
    "drawbox=20:8:10:16:white:fill:enable='lt(mod(t,2),1)'"
)


@pytest.mark.parametrize(
    ("look", "coding"),
    [
        ("noise=alls=6:allf=t", "libx264 -preset veryfast"),
        ("noise=alls=8:allf=t", "libx264 -preset veryfast -bf 0 -b:v 300k -maxrate 300k -bufsize 100k"),
        ("lutyuv=y=val*0.4,noise=alls=4:allf=t", "libx264 -preset ultrafast"),
        ("noise=alls=4:allf=t", "libx265 -preset ultrafast -x265-params log-level=none:scenecut=0"),
    ],
)
def test_only_the_walk_between_two_key_frames_is_decoded(data, pack, tmp_path, look, coding):
    source, path = data / "doors/pavement_overhead.mp4", tmp_path / "door.mp4"
    options = (
        f"-v error -t 14 -i {source} -an -t 30 -g 150 -sc_threshold 0 -c:v {coding} -filter_complex".split()
    )
    subprocess.run([program("ffmpeg"), *options, FILTERS.format(look), path], check=True)
    footage = Footage([Recording(path, 0, 30, True)], Capture(interval=INTERVAL))
    pipeline = Pipeline(pack, Doorway(floor_line=((0, 0.6), (1, 0.6)), inside=(0.5, 0.1)), direction="both")
    steps = list(footage.play(pipeline, lambda: True))
    looks = [frame.time for frame, _ in steps if frame]
    assert sum(12 <= time < 16 for time in looks) == pytest.approx(40, abs=1)
    assert len(looks) < 120
    assert [
        each.direction for _, reports in steps for each in reports if getattr(each, "direction", None)
    ] == ["out"]
    assert (footage.filmed, footage.problems) == ([(0, pytest.approx(30, abs=0.1))], [])


@pytest.mark.parametrize("since", [0, 50])
@pytest.mark.parametrize(
    "coding", ["libx264 -bf 0", "libx264", "libx265 -x265-params log-level=none:scenecut=0"]
)
def test_someone_who_passes_between_a_pause_and_the_next_key_frame_is_counted(
    data, pack, tmp_path, coding, since
):
    """The recorder pauses for 100 s just before the walk, and the file's only key frame is its first."""
    source, path = data / "doors/pavement_overhead.mp4", tmp_path / "door.mkv"
    filters = FILTERS.format("setpts='PTS+gte(T,12.5)*100/TB'")
    options = f"-v error -t 14 -i {source} -an -t 118 -g 999 -sc_threshold 0 -vsync vfr -c:v {coding}".split()
    subprocess.run(
        [program("ffmpeg"), *options, "-preset", "veryfast", "-filter_complex", filters, path], check=True
    )
    footage = Footage([Recording(path, 0, 118, True)], Capture(interval=INTERVAL), (since, 118))
    pipeline = Pipeline(pack, Doorway(floor_line=((0, 0.6), (1, 0.6)), inside=(0.5, 0.1)), direction="both")
    steps = list(footage.play(pipeline, lambda: True))
    assert sum(113 <= frame.time < 117 for frame, _ in steps if frame) == pytest.approx(40, abs=1)
    (passed,) = [each for _, reports in steps for each in reports if getattr(each, "direction", None)]
    assert (passed.direction, 113 < passed.time < 117, footage.problems) == ("out", True, [])

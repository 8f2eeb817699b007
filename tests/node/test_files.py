"""Video files and folders of frames, as cameras, phones and people make them."""

import contextlib
import subprocess
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from doortally.errors import UsageError
from doortally.node.sources import Capture, decoding, open_source, video
from support.needs import program


def picture(index=0, size=(160, 120)):
    """Red at the top left, on a grey that tells which frame it is."""
    width, height = size
    bgr = np.full((height, width, 3), 100 + 4 * index, np.uint8)
    bgr[: height // 3, : width // 3] = (0, 0, 255)
    return bgr


def write(path, codec="libx264", pixels="yuv420p", size=(160, 120), stamps=range(0, 2000, 100), **options):
    with av.open(f"file:{path}", "w", container_options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.width, stream.height, stream.pix_fmt = *size, pixels
        stream.codec_context.time_base = Fraction(1, 10 if path.suffix in (".avi", ".h264") else 1000)
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(picture(index, size), "bgr24")
            frame.pts, frame.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(source, **capture):
    with open_source(source, "--entry", Capture(**capture)) as opened:
        return list(opened.frames())


def red_corner(frame):
    """Where the red is, which the grey picture and the colour one must agree on."""
    corners = {"top left": (4, 4), "top right": (4, -5), "bottom left": (-5, 4), "bottom right": (-5, -5)}
    bgr = frame.colour().astype(int)
    assert bgr.shape == (*frame.gray.shape, 3)
    (name,) = (name for name, at in corners.items() if bgr[at][2] - bgr[at][0] > 150)
    assert name == min(corners, key=lambda name: frame.gray[corners[name]])
    return name


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("plain.mp4", "libx264", "yuv420p", (160, 120)),
        ("cam:1 é %d.MOV", "libx264", "yuv420p", (160, 120)),
        ("odd.mkv", "libx264", "yuv444p", (161, 123)),
        ("odd.avi", "mjpeg", "yuvj420p", (161, 123)),
        ("ten-bit.mkv", "ffv1", "yuv420p10le", (160, 120)),
        ("rgb.mkv", "ffv1", "bgr0", (160, 120)),
        ("large.avi", "mpeg4", "yuv420p", (1920, 1080)),
        ("stream.ts", "libx264", "yuv420p", (160, 120)),
    ],
)
def test_formats_give_the_same_frames(tmp_path, name, codec, pixels, size):
    frames = read(write(tmp_path / name, codec, pixels, size, range(0, 800, 100)))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(8) / 10)
    assert {(frame.gray.shape, frame.gray.dtype.name) for frame in frames} == {(size[::-1], "uint8")}
    assert [frame.gray[-5, -5] for frame in frames] == pytest.approx(100 + 4 * np.arange(8), abs=5)
    assert red_corner(frames[3]) == "top left"


@pytest.mark.parametrize("rotate", [0, 90])
@pytest.mark.parametrize(
    "coding",
    [
        "-pix_fmt yuv420p",
        "-pix_fmt yuv420p -vf scale=out_color_matrix=bt709 -colorspace bt709",
        "-pix_fmt yuvj422p -c:v mjpeg",
        "-pix_fmt yuv420p -vf setsar=2",
        "-pix_fmt bgr0 -c:v ffv1",
    ],
)
def test_a_patch_has_the_colours_of_the_whole_picture(tmp_path, coding, rotate):
    noise = np.random.default_rng(0).integers(256, size=(3, 4, 3), dtype=np.uint8)
    cv2.imwrite(tmp_path / "a.png", cv2.resize(noise, (160, 120)))
    command = [program("ffmpeg"), "-v", "error", "-i", "a.png", *coding.split(), "a.mkv"]
    subprocess.run(command, check=True, cwd=tmp_path)
    (frame,) = read(tmp_path / "a.mkv", rotate=rotate)
    expected = cv2.resize(frame.colour()[20:100, :60], (32, 64)).astype(int)
    assert np.abs(frame.patch((-10, 20, 70, 80), (32, 64)) - expected).mean() < 2.5
    assert np.abs(frame.part((0, 12, 100, 100)).patch((0, 8, 60, 80), (32, 64)) - expected).mean() < 2.5
    assert frame.patch((900, -50, 10, 10), (4, 8)).shape == (8, 4, 3)


def test_grey_video_has_a_colour_picture_too(tmp_path):
    frame = read(write(tmp_path / "grey.mkv", "ffv1", "gray"))[0]
    assert frame.colour()[-5, -5].tolist() == pytest.approx([100] * 3, abs=3)


def test_a_gif_plays(tmp_path):
    frames = read(write(tmp_path / "a.gif", "gif", "rgb8"))
    assert (len(frames), frames[-1].time) == (20, pytest.approx(1.9))
    assert red_corner(frames[-1]) == "top left"


def test_the_grey_picture_is_the_decoders_own(tmp_path):
    gray = read(write(tmp_path / "a.mp4"))[0].gray
    while isinstance(gray, np.ndarray):
        gray = gray.base
    assert isinstance(getattr(gray, "obj", gray), av.video.plane.VideoPlane)


def test_a_variable_rate_keeps_its_times(tmp_path):
    stamps = [5000, 5030, 5400, 5450, 9000, 9100]
    frames = read(write(tmp_path / "a.mkv", stamps=stamps))
    assert [frame.time for frame in frames] == pytest.approx([(stamp - 5000) / 1000 for stamp in stamps])


def test_recordings_joined_end_to_end_keep_rising(tmp_path):
    (tmp_path / "joined.ts").write_bytes(write(tmp_path / "a.ts").read_bytes() * 2)
    assert [frame.time for frame in read(tmp_path / "joined.ts")] == pytest.approx(np.arange(40) / 10)


def test_a_bare_stream_has_times(tmp_path):
    times = [frame.time for frame in read(write(tmp_path / "a.h264"))]
    assert times == pytest.approx(np.arange(20) / 10)


@pytest.mark.parametrize(("fps", "period"), [(None, 1 / 15), (8, 1 / 8)])
@pytest.mark.parametrize(
    "coding", ["-c:v libx265 -x265-params log-level=none:pools=none:vui-timing-info=0 -f hevc", "-f mjpeg"]
)
def test_a_bare_stream_with_no_rate_plays_at_the_given_one(tmp_path, coding, fps, period):
    command = ["-v", "error", "-i", write(tmp_path / "a.mp4"), *coding.split(), tmp_path / "export"]
    subprocess.run([program("ffmpeg"), *command], check=True)
    times = [frame.time for frame in read(tmp_path / "export", fps=fps)]
    assert times == pytest.approx(np.arange(20) * period)


def test_a_given_rate_overrules_a_bare_streams_own_but_no_time_stamps(tmp_path):
    assert read(write(tmp_path / "a.h264"), fps=5)[1].time == pytest.approx(0.2)
    assert read(write(tmp_path / "a.mp4"), fps=5)[1].time == pytest.approx(0.1)


def test_a_recorders_half_width_picture_is_widened_unless_another_shape_is_given(tmp_path):
    path = write(tmp_path / "a.avi", "mpeg4", size=(960, 1080), stamps=[0])
    assert read(path)[0].gray.shape == (1080, 1920)
    assert read(path, aspect=8 / 9)[0].gray.shape == (1080, 960)


def test_a_squeezed_picture_is_given_its_true_shape_before_it_is_turned(tmp_path):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(tmp_path / "frames" / "1.png", picture())
    for source in (write(tmp_path / "a.mp4"), tmp_path / "frames"):
        assert read(source, aspect=2)[0].gray.shape == (120, 240)
        turned = read(source, aspect=2, rotate=90)[0]
        assert (turned.gray.shape, red_corner(turned)) == ((240, 120), "top right")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_metadata_is_honoured_as_a_player_does(tmp_path, degrees):
    def ffmpeg(*arguments):
        subprocess.run([program("ffmpeg"), "-v", "error", *arguments], check=True, cwd=tmp_path)

    # The track's matrix is the last in the file: the identity, in 16.16 fixed point.
    data = write(tmp_path / "a.mp4").read_bytes()
    cos, sin = round(np.cos(np.radians(degrees))), round(np.sin(np.radians(degrees)))
    identity, turned = (np.multiply([c, s, 0, -s, c], 65536).astype(">i4") for c, s in ((1, 0), (cos, sin)))
    (tmp_path / "turned.mp4").write_bytes(turned.tobytes().join(data.rsplit(identity.tobytes(), 1)))
    ffmpeg("-i", "turned.mp4", "-frames:v", "1", "played.png")
    frame = read(tmp_path / "turned.mp4")[0]
    assert red_corner(frame) != "top left"
    assert np.abs(frame.colour().astype(int) - cv2.imread(tmp_path / "played.png")).mean() < 3


@pytest.mark.parametrize(
    ("degrees", "corner"), [(90, "top right"), (180, "bottom right"), (270, "bottom left")]
)
def test_a_camera_mounted_askew_is_turned_clockwise(tmp_path, degrees, corner):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(tmp_path / "frames" / "1.png", picture())
    for source in (write(tmp_path / "a.mp4"), tmp_path / "frames"):
        assert red_corner(read(source, rotate=degrees)[0]) == corner


def test_oblong_pixels_are_made_square(tmp_path):
    command = ["-v", "error", "-i", write(tmp_path / "a.mp4"), "-vf", "setsar=2", tmp_path / "wide.mp4"]
    subprocess.run([program("ffmpeg"), *command], check=True)
    assert read(tmp_path / "wide.mp4")[0].gray.shape == (120, 320)


def test_sound_that_outlasts_the_picture_is_no_truncation(tmp_path):
    command = [
        "-v",
        "error",
        "-i",
        write(tmp_path / "a.mp4"),
        "-f",
        "lavfi",
        "-i",
        "sine=d=6",
        "-c:v",
        "copy",
    ]
    subprocess.run([program("ffmpeg"), *command, tmp_path / "sound.mkv"], check=True)
    assert len(read(tmp_path / "sound.mkv")) == 20


def test_only_wanted_frames_are_made(tmp_path):
    with open_source(write(tmp_path / "a.mp4")) as source:
        assert [frame.time for frame in source.frames(lambda time: time > 1.75)] == pytest.approx([1.8, 1.9])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "coding",
    [
        "-r 30 -c:v libx264 -bf 3 -b_strategy 0",
        "-r 25 -c:v libx265 -x265-params log-level=none:pools=none:b-adapt=0",
        "-r 30 -c:v mpeg2video -bf 2",
        "-r 30 -c:v mjpeg",
    ],
)
def test_leaving_pictures_undecoded_changes_none_that_are_looked_at(tmp_path, coding, threads):
    command = ["-v", "error", "-f", "lavfi", "-i", "testsrc2=s=160x120:r=30:d=2", *coding.split()]
    subprocess.run([program("ffmpeg"), *command, tmp_path / "a.mp4"], check=True)

    def play(interval):
        offered, looks = [], []
        with open_source(tmp_path / "a.mp4", capture=Capture(interval=interval)) as source:
            source.hurry(threads)
            for frame in source.frames(lambda time: offered.append(time) or time >= len(looks) / 10 - 0.025):
                looks.append((frame.time, frame.gray.tobytes()))
        return len(offered), looks

    (whole, expected), (decoded, looks) = play(0), play(0.1)
    assert looks == expected
    assert decoded < 0.85 * whole


def test_numbered_frames_play_in_the_order_of_their_numbers(tmp_path):
    for index, name in enumerate(["f1.png", "F2.JPG", "f9.jpeg", "f010.png", "f11.bmp", "f100.png"]):
        cv2.imwrite(tmp_path / name, picture(index))
    for litter in ("._f1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / litter).write_text("not a frame")
    frames = read(tmp_path, fps=5)
    assert [frame.gray[-5, -5] for frame in frames] == pytest.approx(100 + 4 * np.arange(6), abs=1)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 5)


def refusal(source):
    with pytest.raises(UsageError) as raised:
        read(source)
    message = str(raised.value)
    assert message.startswith(f"--entry: {source}")
    assert "; " in message
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("missing.mp4", None, "does not exist"),
        ("empty.mp4", b"", "not a video"),
        ("page.mp4", b"<html>404</html>" * 100, "not a video"),
        ("notes.txt", b"hello there\n" * 500, "holds no video"),
        ("photo.jpg", cv2.imencode(".jpg", picture())[1].tobytes(), "one picture"),
        ("long" * 100, None, "cannot be read"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_is_no_video_is_refused(tmp_path, name, content, problem):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert problem in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "mpeg4", {}),
        ("a.mp4", "mpeg4", {"movflags": "faststart"}),
        ("a.mkv", "mpeg4", {}),
        ("a.avi", "mpeg4", {}),
    ],
)
def test_a_truncated_video_is_reported(tmp_path, name, codec, options):
    path = write(tmp_path / name, codec, size=(640, 480), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert "truncated" in refusal(path)


def test_a_picture_over_the_limit_is_refused(tmp_path, monkeypatch):
    for module in (video, decoding):
        monkeypatch.setattr(module, "MAX_PIXELS", 160 * 120 // 2)
    assert "8K or less" in refusal(write(tmp_path / "a.mp4"))


def test_a_folder_without_frames_or_with_a_broken_one_is_refused(tmp_path):
    assert "holds no frames" in refusal(tmp_path)
    (tmp_path / "1.jpg").write_bytes(b"")
    assert "1.jpg is not a picture" in refusal(tmp_path)


def test_random_damage_gives_frames_or_a_message(tmp_path):
    rng = np.random.default_rng(0)
    for suffix in (".mp4", ".mkv", ".ts", ".avi"):
        whole = np.fromfile(write(tmp_path / f"a{suffix}"), np.uint8)
        for _ in range(25):
            damaged = whole.copy()
            damaged[rng.integers(len(whole), size=12)] = rng.integers(256, size=12)
            damaged.tofile(tmp_path / f"damaged{suffix}")
            with contextlib.suppress(UsageError):
                assert (np.diff([frame.time for frame in read(tmp_path / f"damaged{suffix}")]) > 0).all()

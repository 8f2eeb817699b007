"""A camera's address is read rightly or refused, and never shown with its secrets."""

from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doortally.config.camera_url import parse_url
from doortally.config.values import parse_aspect, parse_fingerprints
from doortally.errors import UsageError
from doortally.node.sources import open_source

PIECES = st.lists(st.sampled_from([*"ab1@:/?#=&[] é\\", "2024", "192.0.2.99", "other.example"]), max_size=6)


def dialled(address):
    parts = urlsplit(parse_url(address).with_secrets())
    return parts.hostname, unquote(parts.password or "")


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://cam.example/5nPr7RCmueGTKMP7", "rtsp://cam.example"),
        ("rtsps://192.0.2.1:7441/5nPr7RCmueGTKMP7?enableSrtp", "rtsps://192.0.2.1:7441"),
        (" RTSP://admin:hunter2@[::1]:554/a\n", "rtsp://[::1]:554"),
        ("http://cam.example/video.cgi?user=admin&pwd=hunter2", "http://cam.example"),
        ("http://cam.example/video.cgi?pwd=a@hunter2", "http://cam.example"),
        ("http://192.0.2.1:8080/video.cgi?pwd=a@hunter2", "http://192.0.2.1:8080"),
        ("http://cam.example:81/video?user=me@mail.example&pwd=hunter2", "http://cam.example:81"),
        ("rtsp://cam.example/user=admin_password=hunter2_channel=1", "rtsp://cam.example"),
        ("rtsp://me@mail.example:hunter2@cam.example/a", "rtsp://cam.example"),
        ("rtsp:/admin:hunter2@cam.example", "rtsp://cam.example"),
    ],
)
def test_only_the_scheme_host_and_port_are_shown(address, shown):
    url = parse_url(address)
    assert str(url) == shown
    assert "hunter2" not in repr(url)


@pytest.mark.parametrize(
    "password", ["P@ss?1", "2024?x", "1234/x", "p@ss#w$*@", "ab/c?d&e+f", "100%sure", "a:b"]
)
@pytest.mark.parametrize("place", ["192.0.2.1", "192.0.2.1:554/live?channel=1"])
def test_a_password_as_people_type_it_reaches_the_camera(password, place):
    assert dialled(f"rtsp://admin:{password}@{place}") == ("192.0.2.1", password)


@settings(derandomize=True, max_examples=1000, deadline=None)
@given(
    PIECES,
    PIECES,
    st.sampled_from(["cam.example", "cam", "192.0.2.1"]),
    st.sampled_from(["/a", ":554/a?b=1"]),
)
def test_no_password_is_shown_or_taken_for_the_host(before, after, host, rest):
    password = f"{''.join(before)}XYZ{''.join(after)}"
    assert dialled(f"rtsp://admin:{quote(password, safe='')}@{host}{rest}") == (host, password)
    try:
        read = dialled(f"rtsp://admin:{password}@{host}{rest}")
    except ValueError as error:
        read = str(error)
    assert read == (host, password) or ("%40" in read and "XYZ" not in read)


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("rtsp://admin:1234/hunter2@cam.example/a", "write @ as %40"),
        ("rtsp://admin:1234/hunter2@192.0.2.1:55x/a", "write @ as %40"),
        ("rtsp://admin:hunter2/stream", "names no host"),
        ("rtsp://cam.example/hunter2\r\nX: y", "line break"),
        ("rtsp://" + "hunter2@" * 200, "over 1000"),
        ("ftp://a:hunter2@cam.example/x", "use rtsp://"),
        ("admin:hunter2@cam.example/stream", "begin it with rtsp://"),
        ("rtsp//cam.example/hunter2", "begin it with rtsp://"),
        ("/etc/doortally/192.0.2.1/hunter2", "begin it with rtsp://"),
        ("cam.example:7447/hunter2", "begin it with rtsp://"),
        ("picamera:front", "picamera:0"),
    ],
    ids=lambda value: value[:30],
)
def test_a_doubtful_address_is_refused_without_being_quoted(source, remedy):
    with pytest.raises(UsageError, match=remedy) as raised:
        open_source(source)
    assert "hunter2" not in str(raised.value)


def test_shapes_and_fingerprints_as_people_write_them():
    assert [parse_aspect(text) for text in ("16:9", "16/9", "1920x1080", "1.78")] == pytest.approx(
        [16 / 9] * 4, 0.01
    )
    for wrong in ("16:0", "0:9", "wide", "169", "16:9:1", "nan"):
        with pytest.raises(ValueError, match="as in 16:9"):
            parse_aspect(wrong)
    for separator in ("", ":", " "):
        assert parse_fingerprints(separator.join(["AB"] * 32)) == ("ab" * 32,)
    with pytest.raises(ValueError, match="SHA-256"):
        parse_fingerprints("ab" * 20)

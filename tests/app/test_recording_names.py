"""The time in a recording's name, and the periods of the totals."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from doortally.app.recordings.counter import Tally
from doortally.app.recordings.names import times_in_names
from doortally.app.recordings.totals import periods
from doortally.errors import UsageError


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("ch01_20260521140509.mp4", ""),
        ("192.0.2.64_01_20260521140509123.mp4", ""),
        ("Camera1_NVR_20260521140509_20260521141500_12345678.mp4", ""),
        ("NVR_ch1_main_20260521140509_20260521150000.dav", ""),
        ("2026-05-21/001/dav/14/14.05.09-14.15.00[R][0@0][0].dav", ""),
        ("Mp4Record/2026-05-21/RecM02_DST20260521_140509_140600_6D28808_1A468F9.mp4", ""),
        ("2026-05-21/Front-00-140509-140600.mp4", ""),
        ("Front Door - 5-21-2026, 2.05.09pm.mp4", ""),
        ("G4 Pro 5-21-2026, 2.05.09\u202fPM - 5-21-2026, 2.15.00\u202fPM.mp4", ""),
        ("G4 Pro 21-5-2026, 14.05.09 GMT+2 - 21-5-2026, 14.15.00 GMT+2.mp4", "+02:00"),
        ("Gate 05-21-2026, 14.05.09 GMT-3.30.mp4", "-03:30"),
        ("Front (1a2b) - 2026-05-21 - 14.05.09+0530.mp4", "+05:30"),
        ("Front (1a2b) - 2026-05-21 - 14.05.09-0700.mp4", "-07:00"),
        ("recordings/2026-05-21/14/front/05.09.mp4", "+00:00"),
        ("front-1779372309.123456-a1b2c3.mp4", "+00:00"),
        ("exported 20270101_000000/VID_20260521_140509.mp4", ""),
        ("PXL_20260521_140509123.TS.mp4", "+00:00"),
        ("WhatsApp Video 2026-05-21 at 14.05.09.mp4", ""),
        ("door_2026-05-21T14-05-09Z.mkv", "+00:00"),
        ("2026-05-21_14-05-09_front.mkv", ""),
        ("2026-05-21_14-05-09-0001.mkv", ""),
        ("20260521-140509-141000.mp4", ""),
        ("2026_0521_140509_001.MP4", ""),
    ],
)
def test_the_time_is_read_as_recorders_write_it(name, zone):
    (time,) = times_in_names([Path("/", name)], None)
    assert time.isoformat() == f"2026-05-21T14:05:09{zone}"


@pytest.mark.parametrize(
    "name", ["IMG_1234.MOV", "00000000123000000.mp4", "20260231_140509.mp4", "2026-05-21.mp4"]
)
def test_a_name_with_no_time_gives_none(name):
    assert times_in_names([Path("/", name)], None) == [None]


def test_day_and_month_are_settled_by_other_names_or_asked_for():
    unclear, clear = Path("Front 5-1-2026, 12.00.00am.mp4"), Path("Front 5-13-2026, 9.00.00am.mp4")
    assert times_in_names([unclear, clear], None)[0] == datetime(2026, 5, 1)
    assert times_in_names([unclear], "dmy") == [datetime(2026, 1, 5)]
    with pytest.raises(UsageError, match="05 January or 01 May; add --date-order"):
        times_in_names([unclear], None)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Lisbon", "2026-10-25", 25),
        ("America/Santiago", "2026-09-06", 23),
        ("Asia/Kathmandu", "2026-05-01", 24),
    ],
)
def test_periods_follow_the_local_calendar(zone, day, hours):
    zone = ZoneInfo(zone)
    start = datetime.fromisoformat(day).replace(tzinfo=zone).timestamp()
    tally = Tally([(start + 3600 * hour, "in") for hour in range(hours)], [(start, start + 3600 * hours)])
    assert [(row.entries, row.filmed_s) for row in periods(tally, "day", zone)] == [(hours, 3600 * hours)]
    assert [(row.entries, row.start.minute) for row in periods(tally, "hour", zone)] == [(1, 0)] * hours
    assert len(periods(tally, "15m", zone)) == 4 * hours

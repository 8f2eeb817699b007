"""`doortally eval replay`, and the file that it reads."""

import cv2
import pytest

from doortally.errors import UsageError
from doortally.lab.evaluation.passage_file import read_passages
from doortally.lab.evaluation.replay import replay_file
from support.commands import doortally, json_lines

START = 1_800_000_000


def replayed(tmp_path, text, config=None):
    (tmp_path / "day.csv").write_text(text)
    if config:
        (tmp_path / "site.yaml").write_text(config)
    return list(replay_file(tmp_path / "day.csv", START, None, config and tmp_path / "site.yaml"))


def test_photos_are_matched_and_events_are_printed_as_json(tmp_path, data):
    people = sorted(folder for folder in (data / "lfw").glob("Ad*") if len(list(folder.iterdir())) > 1)[:3]
    photos = [sorted(person.iterdir()) for person in people]
    (tmp_path / "relative.jpg").write_bytes(photos[0][0].read_bytes())
    rows = ["10,in,relative.jpg", f"20,in,{photos[1][0]}", f"30,in,{photos[2][0]}", "40,in,"]
    rows += [f"610,out,{photos[2][1]}", f"700,out,{photos[0][1]}"]
    (tmp_path / "day.csv").write_text("\n".join(["time,direction,photo", *rows]))
    result = doortally("eval", "replay", tmp_path / "day.csv", "--start", "2027-05-01T09:00:00Z")
    assert result.returncode == 0, result.stderr
    events = json_lines(result.stdout)
    assert events[0]["time"] == "2027-05-01T09:00:10Z"
    assert sorted(event["dwell_s"] for event in events if event.get("final")) == [580, 690]
    assert events[-1]["count"] == 2


def test_bodies_are_matched(tmp_path, data):
    """The shipped model has seen these people, so this shows no accuracy."""
    crops = [sorted(map(str, person.iterdir())) for person in sorted((data / "market").iterdir())[:6]]
    cv2.imwrite(tmp_path / "grey.png", cv2.imread(crops[0][0], cv2.IMREAD_GRAYSCALE))
    rows = [f"{10 * i},in,{';'.join(each[:3])}" for i, each in enumerate(crops)] + ["70,in,grey.png"]
    rows += [f"{600 + i},out,{' ; '.join(crops[who][-3:])}" for i, who in enumerate([4, 0, 5])]
    events = replayed(tmp_path, "\n".join(["time,direction,body", *rows]))
    assert sorted(event.dwell_s for event in events if getattr(event, "final", False)) == [552, 560, 601]
    assert events[-1].count == 4
    with pytest.raises(UsageError, match=r"line 2: body: .*gone.jpg: cannot be read"):
        replayed(tmp_path, "time,direction,body\n1,in,gone.jpg")


def test_a_node_that_is_cut_off_delivers_in_order_once_it_is_back(tmp_path):
    events = replayed(tmp_path, "time,direction,arrives\n10,in,500\n20,in,\n100,out,\n600,in,\n")
    passages = [
        (event.event_type, event.time.timestamp() - START, event.recorded_at.timestamp() - START)
        for event in events
        if event.event_type in ("entered", "exited")
    ]
    assert passages == [
        ("exited", 100, 100),
        ("entered", 10, 500),
        ("entered", 20, 500),
        ("entered", 600, 600),
    ]
    assert events[-1].count == 2


def test_a_coordinators_file_gives_the_area_and_its_settings(tmp_path):
    config = "broker: mqtt://127.0.0.1\ncoordinator: {areas: {shop: {max_dwell: 30m}}}"
    entered, expired = replayed(tmp_path, "time,direction\n0,in\n", config)
    assert (entered.area, expired.reason, expired.count) == ("shop", "max_dwell", 0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufefftime,direction\r\n5,in\r\n9.5,out\r\n",
        "Monday\n\nTime;Direction;note\n5;IN;x\n;;\n9.5; out ;\n",
        "time;direction\n5,00;in\n9,5;out\n",
        "direction\ttime\nout\t9.5\nin\t5\n",
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_passages(tmp_path, text):
    (tmp_path / "day.csv").write_text(text, newline="")
    assert [(p.time, p.direction) for p in read_passages(tmp_path / "day.csv")] == [(5, "in"), (9.5, "out")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("5,in\n", "has no header"),
        ("time,direction\n09:00,in\n", "line 2: time: '09:00' is not a number of seconds"),
        ("time,direction\nnan,in\n", "line 2: time"),
        ("time,direction\n5,in\n6,left\n", "line 3: direction: 'left'"),
        ("time,direction\n5,5,in\n", "line 2: has more cells"),
        ("time;direction\n1,250;in\n", "line 2: time: '1,250' is not a number"),
        ("time;direction\n1,250.5;in\n", "line 2: time"),
        ("time,direction,time\n", "two columns called time"),
        ("time,direction,photo\n5,in,gone.jpg\n", "line 2: photo: .*gone.jpg: cannot be read"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        replayed(tmp_path, text)


def test_a_door_column_leads_into_a_room(tmp_path):
    config = """
    coordinator:
      areas: {hall: {}, study: {within: hall}}
      doors: {front: {to: hall}, study: {from: hall, to: study}}
    """
    events = replayed(tmp_path, "time,direction,door\n0,in,\n9,in,front\n60,in,study\n", config)
    assert {event.area: event.count for event in events} == {"hall": 2, "study": 1}

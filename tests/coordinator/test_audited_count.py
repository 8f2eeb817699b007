"""An audit tells the count how many its door misses."""

from doortally.node.door_tests import DoorTestRelay
from doortally.protocol.door_tests import DoorRequest, Start, Tap
from support.door import door, hall, set_count


def test_the_count_allows_for_the_entries_that_an_audit_found_missed(broker):
    with door(broker) as front:
        node = front.nodes["in"]
        phone = DoorTestRelay(node.link, node.topics, node.node.id)
        phone.ask(DoorRequest(start=Start(id="a", kind="audit")))
        taps = []
        for person in range(40):
            front.clock.seconds += 20
            taps.append(Tap(test="a", id=str(person), button="in", ago_s=20 * (39 - person)))
            if person % 5:
                front.walk("in")
        phone.ask(DoorRequest(taps=(*taps, Tap(test="a", id="end", button="finish", ago_s=0))))
        front.wait(20)
        set_count(front.service, 0)
        for _ in range(20):
            front.clock.seconds += 20
            front.walk("in")
        front.wait(20)
        assert 22 <= hall(front.service).count <= 25 <= hall(front.service).high

"""Each rule of docs/security.md, by trying the forbidden thing on a Mosquitto with the generated files."""

import json
import ssl

import pytest

from doortally.fleet.device import admin
from doortally.fleet.device.card import broker_password
from doortally.fleet.laptop.project import Project
from doortally.protocol import messages
from doortally.protocol.messages import Topics
from support.boards import Board, Client, Laptop
from support.broker import wait_for
from support.site import deliver, passage, template

TOPICS = Topics("doortally")
REPORT, REPLY = TOPICS.from_node("front-in", "report"), TOPICS.to_node("front-in")
COUNT, OCCUPANCY, EVENT, COMMAND, RESULT = (
    TOPICS.area("hall", kind) for kind in ("count", "occupancy", "event", "command", "command/result")
)
STATUS, HEALTH = TOPICS.node("front-in", "status"), TOPICS.node("front-in", "health")
ASK, ANSWER = admin.admin_topic("hub", "ask"), admin.admin_topic("hub", "answer")
DISCOVERY, BIRTH = "homeassistant/device/doortally/config", "homeassistant/status"
PUBLIC = {COUNT, OCCUPANCY, EVENT, COMMAND, RESULT, STATUS, HEALTH, TOPICS.coordinator()}
EVERY_TOPIC = {
    *PUBLIC,
    REPORT,
    REPLY,
    ASK,
    ANSWER,
    DISCOVERY,
    BIRTH,
    TOPICS.node("front-in", "junk"),
    "other",
}

# Who may write and read which of those topics. `exit` is another device, and its node another node.
RIGHTS = {
    "node-front-in": ({REPORT, STATUS, HEALTH}, {REPLY, STATUS, HEALTH}),
    "exit/node-front-out": (set(), set()),
    "agent": ({ANSWER}, {ASK}),
    "exit/agent": (set(), set()),
    "coordinator": (
        {REPLY, COUNT, OCCUPANCY, EVENT, COMMAND, RESULT, TOPICS.coordinator(), DISCOVERY, BIRTH},
        {*PUBLIC, REPORT, DISCOVERY, BIRTH},
    ),
    "installer": ({ASK}, {ANSWER}),
    "sign": (set(), {COUNT, OCCUPANCY, TOPICS.coordinator()}),
    "dash": ({BIRTH}, {*PUBLIC, DISCOVERY, BIRTH}),
    "desk": ({BIRTH, COMMAND}, {*PUBLIC, DISCOVERY, BIRTH}),
}


class Site:
    def __init__(self, folder, only=None):
        self.laptop = Laptop(folder / "laptop")
        self.laptop.run("make")
        self.hub = Board(folder / "hub", self.laptop.card("hub"), only=only)
        self.exit = Board(folder / "exit", self.laptop.card("exit"), only=only)
        self.port, self.authority = self.laptop.site["port"], self.laptop.folder / "ca.crt"

    def client(self, who, **options):
        if who in self.laptop.site["subscribers"]:
            return self.laptop.subscriber(who, **options)
        if who == "installer":
            password = broker_password(Project(self.laptop.path).vault.installer, who)
            return Client(self.port, self.authority, who, password, **options)
        return (self.exit if "/" in who else self.hub).client(who.rpartition("/")[2], **options)


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    """The broker alone."""
    site = Site(tmp_path_factory.mktemp("quiet"), only=["broker"])
    with site.hub, site.exit:
        yield site


@pytest.fixture
def running(tmp_path):
    site = Site(tmp_path)
    with site.hub, site.exit:
        yield site


def test_every_login_writes_and_reads_exactly_what_it_may(quiet):
    clients = {who: quiet.client(who) for who in RIGHTS}
    try:
        for client in clients.values():
            client.subscribe("$SYS/#")
            client.subscribe("$share/spies/#")
        wrote = {who: {topic for topic in EVERY_TOPIC if clients[who].publish(topic)} for who in RIGHTS}
        assert {who: (wrote[who], clients[who].heard()) for who in RIGHTS} == RIGHTS
    finally:
        for client in clients.values():
            client.__exit__()


@pytest.mark.parametrize(
    ("user", "password"),
    [(None, None), ("subscriber.sign", "guess"), ("subscriber.sign", None), ("nobody", "x")],
)
def test_a_stranger_is_refused(quiet, user, password):
    with Client(quiet.port, quiet.authority, user, password) as stranger:
        assert stranger.verdict == "Not authorized"


def test_one_logins_password_opens_no_other(quiet):
    password = quiet.hub.config("node-front-in").broker.password
    with Client(quiet.port, quiet.authority, "coordinator", password) as node:
        assert node.verdict == "Not authorized"


def test_the_right_password_is_useless_without_tls(quiet):
    with Client(quiet.port, None, *quiet.hub.config("node-front-in").broker.login) as plain:
        assert plain.verdict != "Success"
        assert wait_for(lambda: plain.gone)


def test_a_will_forges_nothing(quiet):
    own = TOPICS.node("front-out", "status")
    with quiet.client("coordinator") as coordinator:
        for topic in (REPORT, STATUS, own):
            with quiet.client("exit/node-front-out", will=(topic, b"forged")) as node:
                if not node.gone:
                    node.cut()
                wait_for(lambda: node.gone)
        coordinator.wait(own, b"forged")
        assert coordinator.heard() == {own}


def test_an_oversized_message_ends_only_its_sender(quiet):
    with quiet.client("coordinator") as coordinator, quiet.client("node-front-in") as node:
        assert node.publish(REPORT, bytes(messages.LIMITS["report"].size))
        assert not node.publish(REPORT, bytes(300_000))
        coordinator.heard()
        assert [len(payload) for _, payload in coordinator.messages] == [messages.LIMITS["report"].size]


def test_a_subscriber_sees_the_count_and_no_template_and_the_broker_stores_nothing(running):
    node = running.hub.running["node-front-in"]
    assert node.wait_ready(60)
    with running.client("desk") as desk, running.client("coordinator", topic=REPORT) as insider:
        deliver(node, passage(1))
        desk.wait(COUNT, b"1")
        assert all(topic.startswith("doortally/") for topic in desk.heard())
        insider.heard()
    # Even the one login that may read reports gets the template sealed.
    carried = [p for _, data in insider.messages for p in messages.decode(data, messages.Report).passages]
    assert carried[0].template
    assert template(1).to_bytes()[-64:] not in carried[0].template
    running.hub.running["broker"].terminate()
    running.hub.running["broker"].wait()
    assert {path.name for path in (running.hub.layout.root / "broker-cwd").iterdir()} == {"log", "test.conf"}


def test_a_command_needs_its_own_right(running):
    with running.client("dash") as dash, running.client("desk") as desk:
        dash.wait(COUNT, b"0")
        assert not dash.publish(COMMAND, json.dumps({"id": "a", "command": "set_count", "count": 7}))
        assert desk.publish(COMMAND, json.dumps({"id": "b", "command": "set_count", "count": 9}))
        dash.wait(COUNT, b"9")
        assert (COUNT, b"7") not in dash.messages


def test_a_subscriber_cannot_push_a_service_off_by_taking_its_client_id(running):
    node = running.hub.running["node-front-in"]
    assert node.wait_ready(60)
    session = node.link.session
    with running.client("sign", client_id="doortally-node-front-in") as sign:
        deliver(node, passage())
        sign.wait(COUNT, b"1")
        assert node.link.session is session


def test_a_forged_update_changes_nothing_even_with_the_installers_login(running):
    stored = running.hub.layout.card.read_bytes()
    project = Project(running.laptop.path)
    forged = admin.Ask(id="forged", job="update", card=stored.replace(b"capacity: 40", b"capacity: 41"))
    wait_for(lambda: running.hub.running["agent"].link.session)
    with running.client("installer", topic=ANSWER) as intruder:
        for payload in (b"", messages.encode(forged), admin.lock(forged, project.vault.devices["exit"].key)):
            assert intruder.publish(ASK, payload)
        key = project.vault.devices["hub"].key
        wait_for(
            lambda: (
                intruder.publish(ASK, admin.lock(admin.Ask(id="own", job="state"), key)) and intruder.messages
            )
        )
        assert {admin.unlock(data, admin.Answer, key).id for _, data in intruder.messages} == {"own"}
    assert running.hub.layout.card.read_bytes() == stored


def test_revoking_a_stolen_device_cuts_it_off_a_running_site(running, tmp_path):
    old_card = running.laptop.card("hub").read_bytes()
    with running.client("exit/node-front-out") as thief:
        assert thief.publish(TOPICS.from_node("front-out", "track"))
        assert "'exit' is locked out" in running.laptop.run("revoke", "exit")
        assert wait_for(lambda: thief.gone)
    for login in ("exit/node-front-out", "exit/agent"):
        with running.client(login) as thief:
            assert thief.verdict == "Not authorized"

    # The others go on, and so does a new board with the new card.
    with Board(tmp_path / "spare", running.laptop.card("exit")) as spare, running.client("sign") as sign:
        deliver(running.hub.running["node-front-in"], passage(1), passage(2))
        sign.wait(COUNT, b"2")
        assert spare.running["node-front-out"].wait_ready(60)

    (running.hub.boot / "doortally.yaml").write_bytes(old_card)
    assert running.hub.provision() == {}
    assert "older than the settings in use" in running.hub.report


def test_revoking_a_subscriber_gives_it_another_login(running):
    old = json.loads((running.laptop.folder / "subscribers/dash/login.json").read_text())
    running.laptop.run("revoke", "dash")
    with Client(running.port, running.authority, old["username"], old["password"]) as leaked:
        assert leaked.verdict == "Not authorized"
    with running.client("dash") as dash:
        dash.wait(COUNT, b"0")


def test_a_revocation_that_did_not_arrive_says_so_and_a_push_ends_it(tmp_path):
    site = Site(tmp_path, only=["broker", "agent"])
    site.exit.power_on()
    assert "NOT locked out yet" in site.laptop.run("revoke", "exit", "--wait=0.2", status=1)
    with site.hub:
        assert "hub: updated" in site.laptop.run("push", "hub")
        with site.client("exit/agent") as thief:
            assert thief.verdict == "Not authorized"


def test_after_the_coordinator_is_stolen_nodes_refuse_its_broker_with_no_visit(tmp_path):
    site = Site(tmp_path)
    old_authority = tmp_path / "old.crt"
    old_authority.write_bytes(site.authority.read_bytes())
    site.hub.power_on()
    assert "new authority" in site.laptop.run("revoke", "hub")
    with site.exit:
        with Board(tmp_path / "new", site.laptop.card("hub")):
            # Whoever has only the old authority trusts the new broker.
            assert site.exit.running["node-front-out"].wait_ready(60)
            login = json.loads((site.laptop.folder / "subscribers/sign/login.json").read_text())
            with Client(site.port, old_authority, login["username"], login["password"]) as sign:
                sign.wait(COUNT, b"0")
            assert "exit: updated" in site.laptop.run("push")
        with site.hub:
            link = site.exit.running["node-front-out"].link
            wait_for(lambda: "CERTIFICATE_VERIFY_FAILED" in (link.problem or ""))
            with pytest.raises(ssl.SSLCertVerificationError):
                site.client("sign")

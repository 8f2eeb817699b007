"""What became of the network, for an installer who cannot reach the device and so takes its card out."""

import re
import time

from doortally.config.yamlfile import read_yaml
from doortally.errors import DoortallyError
from doortally.fleet.checks import broker
from doortally.fleet.checks.findings import Finding
from doortally.fleet.device.card import Card, Wifi
from doortally.fleet.device.layout import CONFIG, AgentConfig
from doortally.fleet.device.system import System
from doortally.system.files import replace_file

# Time for a radio to scan, join and get an address.
PATIENCE_S, PAUSE_S = 120.0, 10.0
# NetworkManager's states of a device.
_UNAVAILABLE, _ASKING_FOR_ADDRESS, _CONNECTED = 20, 70, 100


def observe(system: System) -> Finding | None:
    """Waits until the network works or has had its time, and leaves a sentence for the report."""
    place = system.layout
    if not (place.services / "agent").exists():
        return None
    card, deadline = read_yaml(place.card, Card), time.monotonic() + PATIENCE_S
    while (finding := _way_to_the_coordinator(system, card)).problem and time.monotonic() < deadline:
        time.sleep(PAUSE_S)
    sentence = f"{finding.problem or f'this device {finding.detail}'}."
    replace_file(place.network_report, sentence.encode(), 0o644)
    return finding


def _way_to_the_coordinator(system: System, card: Card) -> Finding:
    if (joined := connection(system, card)).problem or card.coordinator:
        return joined
    reached = broker.reach(read_yaml(system.layout.services / "agent" / CONFIG, AgentConfig).broker)
    if reached.problem:
        return _failed(
            f"coordinator not found. This device {joined.detail}, but {reached.detail}", reached.remedy
        )
    return Finding("network", "ok", f"{joined.detail}, and reaches the coordinator")


def connection(system: System, card: Card) -> Finding:
    """Whether this device is on a network, and if not, at which step it is stuck."""
    fields = "GENERAL.TYPE,GENERAL.STATE,IP4.ADDRESS"
    try:
        listing = system.run("nmcli", "--terse", "--fields", fields, "device", "show")
    except DoortallyError:
        return Finding("network", "unknown", "has a network that NetworkManager does not run")
    states = {"ethernet": 0, "wifi": 0}
    for kind, state, address in re.findall(r"TYPE:(ethernet|wifi)\n.*STATE:(\d+).*(?:\n.*]:(.+)/)?", listing):
        if int(state) == _CONNECTED and address:
            return Finding(
                "network", "ok", f"has the address {address}, by {'Wi-Fi' if kind == 'wifi' else 'cable'}"
            )
        states[kind] = max(states[kind], int(state))
    if max(states.values()) >= _ASKING_FOR_ADDRESS:
        return _failed("no address. The network is there, but gives none", "check the router's DHCP server")
    if not card.wifi:
        return _failed("no cable is plugged in, and the settings have no Wi-Fi", "add one or the other")
    if not states["wifi"]:
        return _failed("no radio was found", "plug in a cable. For a Zero 2 W, flash Raspberry Pi OS instead")
    if states["wifi"] <= _UNAVAILABLE:
        return _failed("no radio is switched on", "check the Wi-Fi's country, or plug in a cable")
    return _why_not_joined(system, card.wifi)


def _why_not_joined(system: System, wifi: Wifi) -> Finding:
    try:
        scan = (
            system.run("nmcli", "--terse", "--fields", "SSID-HEX", "device", "wifi", "list").lower().split()
        )
        journal = system.run("journalctl", "--boot", "--unit=wpa_supplicant", "--lines=200", "--output=cat")
    except DoortallyError as error:
        return _failed(f"the Wi-Fi has not been joined ({error})", "restart the device")
    if "reason=WRONG_KEY" in journal:
        return _failed("password refused by the Wi-Fi", "mend it in the site file, and copy the card again")
    seen = [known.ssid for known in (wifi, *wifi.others) if known.ssid.encode().hex() in scan]
    if not seen:
        return _failed(
            f"name not seen. No Wi-Fi called '{wifi.ssid}' is in range",
            "check its spelling and capitals. A Pi 3 B or a Zero 2 W needs the 2.4 GHz band",
        )
    return _failed(
        f"'{seen[0]}' is in range, but does not let this device join",
        "it must take a WPA2 password, with no user name and no list of allowed devices",
    )


def _failed(detail: str, remedy: str) -> Finding:
    return Finding("network", "failed", detail, remedy)

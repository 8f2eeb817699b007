"""One door with a camera for both ways, or one for each: what `doortally run` does."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from doortally.app.standalone.annotation import Annotator
from doortally.app.standalone.counted import Sequel, load_counted, save_counted
from doortally.app.standalone.replay import Replay
from doortally.app.standalone.station import open_station
from doortally.config.services import AreaConfig, CoordinatorConfig, Direction, NodeConfig
from doortally.errors import UsageError
from doortally.face.pack import load_pack
from doortally.node.service import open_camera
from doortally.node.sources import LiveSource
from doortally.node.sources.video import VideoFile
from doortally.protocol.events import Event
from doortally.protocol.tracks import Verdict
from doortally.system.clock import ManualClock
from doortally_kernels.jit import prepare_kernels

AREA = "hall"
DOOR = "front"


def door_camera(direction: Direction, source: str, **settings: Any) -> NodeConfig:
    return NodeConfig(
        id=f"{DOOR}-{direction}", area=AREA, door=DOOR, direction=direction, source=source, **settings
    )


def run_door(
    cameras: Mapping[str, NodeConfig],
    pack_name: str,
    on_event: Callable[[Event], None],
    stop: threading.Event,
    *,
    start: float | None = None,
    state_dir: Path | None = None,
    annotate: Path | None = None,
    certificates: Path | None = None,
) -> tuple[bool, Counter[Verdict]]:
    """Returns False if files were interrupted, and the number of tracks that got each verdict.

    `cameras` are keyed by the option that error messages blame. Beside a live camera, a file plays in real
    time. With no `state_dir`, the cameras' certificates are remembered in the folder `certificates`.
    """
    nodes = list(cameras.values())
    site = CoordinatorConfig(areas={AREA: AreaConfig()}, home_assistant=False, web=None)

    with ExitStack() as stack:
        sources = [
            stack.enter_context(
                open_camera(camera, key, state_dir / camera.id if state_dir else certificates)
            )
            for key, camera in cameras.items()
        ]
        live = [source for source in sources if isinstance(source, LiveSource)]
        if live and start is not None:
            raise UsageError("--start: a live camera runs on the real clock; leave --start out")
        pack = load_pack(pack_name)
        annotator = stack.enter_context(Annotator(annotate, nodes)) if annotate else None
        if live:
            prepare_kernels()
            for source in live:
                source.expect_picture(stop, grace=3.0)
            station = stack.enter_context(open_station(site, nodes, pack, on_event, state_dir=state_dir))
            running = station.nodes(sources, pack)
            verdicts: Counter[Verdict] = Counter()
            for number, node in enumerate(running):
                node.on_closed.append(lambda track: verdicts.update([track.verdict]))
                if annotator:
                    annotator.follow(number, node)
            station.run(running, stop)
            if state_dir is None:
                # No later run will revise what is still pending.
                station.coordinator.flush()
            return True, verdicts

        if start is None:
            # With a state folder, time must not go back to before an earlier run. Without one, the file's
            # own date makes the events the same at every run.
            start = int(time.time() if state_dir else Path(sources[0].name).stat().st_mtime)
        clock, earlier = ManualClock(start), load_counted(state_dir) if state_dir else []
        sequels = {
            number: Sequel(source, nodes[number].id, start, earlier)
            for number, source in enumerate(sources)
            if state_dir and isinstance(source, VideoFile) and Path(source.name).is_file()
        }
        station = stack.enter_context(
            open_station(site, nodes, pack, on_event, clock=clock, state_dir=state_dir)
        )
        if state_dir:
            stack.callback(save_counted, state_dir, earlier, list(sequels.values()))
        replay = Replay(station, clock, annotator, sequels)
        replay.play(sources, pack, stop)
        return not stop.is_set(), replay.verdicts

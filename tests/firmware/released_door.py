"""Run with release 0.2.0 on the path: `released_door.py CARD FOLDER IN OUT` sends so many passages."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np

from doortally import load_pack
from doortally.config.services import load_config
from doortally.counting.reports import TrackClosed, Verdict
from doortally.face.template import Template
from doortally.fleet.device.layout import Layout
from doortally.fleet.device.provision import provision
from doortally.fleet.device.system import System
from doortally.node.delivery.uplink import Uplink

card, folder, *numbers = sys.argv[1:]
layout, pack = Layout(Path(folder)), load_pack("lbp", scoring_only=True)
layout.root.mkdir()
shutil.copy(card, folder)
provision(layout.root, System(layout))
for way, people in zip(("in", "out"), map(int, numbers), strict=False):
    with Uplink(load_config(layout.services / f"node-{way}/config.yaml"), pack.fingerprint) as node:
        for person in range(people):
            vector = np.random.default_rng(person).normal(size=len(pack.bayes.between)).astype(np.float32)
            now, face = time.monotonic(), Template(vector, 1.0, pack.fingerprint)
            node.send(TrackClosed(person, now - 1, now, Verdict.PASSED, face))
        assert node.drain(1800)

"""Run with release 0.1.0 on the path: `released_door.py CARD FOLDER PEOPLE` sends that many entries."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
from doortally.device.layout import Layout
from doortally.device.provision import provision
from doortally.device.system import System
from doortally.node.reports import TrackClosed, Verdict
from doortally.node.uplink import Uplink

from doortally import load_pack
from doortally.config import load_config
from doortally.face.template import Template

card, folder, people = sys.argv[1:]
layout, pack = Layout(Path(folder)), load_pack("lbp", scoring_only=True)
layout.root.mkdir()
shutil.copy(card, folder)
provision(layout.root, System(layout))
with Uplink(load_config(layout.services / "node-in/config.yaml"), pack.fingerprint) as node:
    for person in range(int(people)):
        vector = np.random.default_rng(person).normal(size=len(pack.bayes.between)).astype(np.float32)
        now, face = time.monotonic(), Template(vector, 1.0, pack.fingerprint)
        node.send(TrackClosed(person, now - 1, now, Verdict.PASSED, face))
    assert node.drain(1800)

"""Run on either processor: prints the time and template of each passage in a clip."""

import json
import sys

from doortally import load_pack
from doortally.counting.pipeline import Pipeline
from doortally.counting.reports import TrackClosed
from doortally.node.sources import open_source
from doortally.protocol.tracks import Verdict

pipeline, reports = Pipeline(load_pack("fused")), []
with open_source(sys.argv[1]) as source:
    for frame in source.frames(pipeline.wants):
        reports += pipeline.process(frame)
for report in reports + pipeline.finish():
    if isinstance(report, TrackClosed) and report.verdict is Verdict.PASSED:
        print(json.dumps([report.time, report.template.vector.tolist()]))

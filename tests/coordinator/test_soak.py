"""A short `make soak`."""

from support.needs import ROOT
from support.soak import soak


def test_no_passage_is_lost_or_doubled_by_any_kind_of_fault(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    result = soak(tmp_path, passages=1200, faults=10, seed=0, rate=60)
    assert (result["lost"], result["counted twice"]) == (0, 0)
    assert result["accepted"] >= 1200
    assert len(result["faults"]) == 10

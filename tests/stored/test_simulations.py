"""A simulation that an earlier release stopped halfway ends on the curve that it would have had.

Each ran `RS` on 60 of the sample's sentences with `lexical`. `curve.json` is its own whole run.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import pytest

from nextspan import migrations
from nextspan.settings import Settings
from nextspan.simulation import study
from nextspan.simulation.plan import Plan
from tests.support.datasets import EXAMPLES


@pytest.mark.parametrize("format", [2, 3])
def test_a_simulation_resumes(tmp_path, format):
    stored = Path(__file__).with_name(f"format-{format}") / "simulation"
    out = shutil.copytree(stored, tmp_path / "out")
    began = migrations.upgrade_simulation(out, [EXAMPLES[:60]], Settings(tagger="lexical"))
    rounds = study.prepare(*began, Plan(sentences=44), out).run("RS", 0).rounds
    found = [[each["sentences"], each["counts"], each["corpus"].get("f1")] for each in rounds]
    expected = json.loads((stored / "curve.json").read_text())
    stated = [ANY if f1 is None else pytest.approx(f1) for *_, f1 in expected]  # it may come sooner
    assert json.loads(json.dumps(found)) == [
        [*e[:2], f1] for e, f1 in zip(expected, stated, strict=True)
    ]

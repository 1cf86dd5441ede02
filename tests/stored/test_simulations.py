"""A simulation that an earlier release stopped halfway ends on the curve that it would have had.

Each ran `RS` on 60 of the sample's sentences with `lexical`. `curve.json` is its own whole run.
"""

import json
import shutil
from pathlib import Path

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
    found = [[each["sentences"], each["counts"]] for each in rounds]
    expected = json.loads((stored / "curve.json").read_text())
    assert json.loads(json.dumps(found)) == [each[:2] for each in expected]
    # The stated F1 now counts people's errors, so it is compared with that of an unbroken run.
    unbroken = study.prepare(*began, Plan(sentences=44), tmp_path / "new").run("RS", 0).rounds
    assert rounds[-1]["corpus"] == pytest.approx(unbroken[-1]["corpus"], abs=1)

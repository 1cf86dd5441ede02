"""A trained model, run where transformers can be imported and nextspan cannot."""

import json
import subprocess
import sys
import sysconfig

from nextspan.core import Span

# Without `site`, the file that points at an editable install is not read.
_PROGRAM = """
import importlib.util, json, sys
sys.path.append(sys.argv[1])
assert not importlib.util.find_spec("nextspan")
from transformers import pipeline
if sys.argv[3] == "spans":
    tag = pipeline("spans", sys.argv[2], trust_remote_code=True)
else:
    tag = pipeline("token-classification", sys.argv[2], aggregation_strategy="first", stride=64)
texts = json.load(sys.stdin)
order = sorted(range(len(texts)), key=lambda n: len(texts[n]))
found = dict(zip(order, tag([texts[n] for n in order], batch_size=16)))
spans = [[(e["start"], e["end"], e["entity_group"]) for e in found[n]] for n in sorted(found)]
print(json.dumps(spans))
"""


def tagged_plainly(folder, texts, task="spans"):
    command = [sys.executable, "-IS", "-c", _PROGRAM, sysconfig.get_path("purelib"), folder, task]
    done = subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [[Span(*span) for span in own] for own in json.loads(done.stdout)]

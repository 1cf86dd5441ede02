"""The encoder beside ONNX Runtime and OpenVINO: python -m benchmarks.runtimes

First install them: .venv/bin/pip install onnx onnxruntime openvino nncf
Each gets the default encoder's six layers, and our own batches on one thread.
"""

import copy
import tempfile
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.common import header, kept, read, row, some_of, spread
from benchmarks.speed import _f1_by_halving
from nextspan.encoders import Vectors
from nextspan.models import Batch
from nextspan.settings import Method

NAMES = ["input_ids", "attention_mask"]


class Summed(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.model, self.layers = encoder.model, encoder.groups[0]

    def forward(self, input_ids, attention_mask):
        found = self.model(input_ids, attention_mask=attention_mask, output_hidden_states=True)
        return sum(found.hidden_states[layer] for layer in self.layers)


def _through(plain, run):
    """The encoder with another runtime in its model's place."""

    def model(input_ids, attention_mask, **_):
        inputs = dict(zip(NAMES, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        return SimpleNamespace(hidden_states=[torch.from_numpy(run(inputs))])

    encoder, model.config = copy.copy(plain), plain.model.config
    encoder.model, encoder.groups = model, [[0]]
    return encoder


def _encoders(folder, documents):
    import nncf
    import onnxruntime
    import openvino
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoTokenizer

    ours = Method().spec.encoding
    plain, path = replace(ours, full_precision=True).load(), f"{folder}/model.onnx"
    yield "nextspan", ours.load()
    yield "PyTorch, 32 bits", plain
    given = AutoTokenizer.from_pretrained(ours.encoder)(
        ["A text.", "A longer text than that."], padding=True, return_tensors="pt"
    )
    axes = {name: {0: "batch", 1: "pieces"} for name in NAMES}
    example = tuple(given[name] for name in NAMES)
    torch.onnx.export(
        Summed(plain).eval(), example, path, input_names=NAMES, dynamic_axes=axes, dynamo=False
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    quantize_dynamic(path, f"{path}.8", per_channel=True, reduce_range=True)
    session = onnxruntime.InferenceSession(f"{path}.8", options)
    yield "ONNX Runtime, 8 bits", _through(plain, lambda inputs: session.run(None, inputs)[0])

    core, traced = (
        openvino.Core(),
        openvino.convert_model(Summed(plain).eval(), example_input=example),
    )
    samples = [plain.tokenizer([each.text], return_tensors="np") for each in documents[:100]]
    calibration = nncf.Dataset([{name: each[name] for name in NAMES} for each in samples])
    kind = nncf.ModelType.TRANSFORMER
    models = {
        "32 bits": (traced.clone(), "f32"),
        "8 bits": (nncf.quantize(traced.clone(), calibration, model_type=kind), "f32"),
    }
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        models["bfloat16"] = traced.clone(), "bf16"
    for name, (model, precision) in models.items():
        settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
        compiled = core.compile_model(model, "CPU", settings)
        yield f"OpenVINO, {name}", _through(plain, lambda inputs, run=compiled: run(inputs)[0])


def _measured():
    torch.set_num_threads(1)
    examples = some_of(read("ncbi-disease/devel.tsv"), 500)
    documents, found = [each.document for each in examples], {}
    with tempfile.TemporaryDirectory() as folder:
        encoders = dict(_encoders(folder, documents))
    seconds, parts = dict.fromkeys(encoders, 0), {name: [] for name in encoders}
    for start in range(0, len(documents), 50):  # in turns, so that all meet the same load
        for name, encoder in encoders.items():
            started = time.perf_counter()
            parts[name].append(encoder.encode(documents[start : start + 50]))
            seconds[name] += time.perf_counter() - started
    exact = np.concatenate(parts["PyTorch, 32 bits"]).astype(np.float32)
    for name in encoders:
        matrix = np.concatenate(parts[name])
        error = np.linalg.norm(matrix - exact) / np.linalg.norm(exact - exact.mean(axis=0))
        tasks = Batch.of(documents, Vectors.of(matrix))
        f1 = [_f1_by_halving(examples, tasks, seed) for seed in range(6)]
        found[name] = len(matrix) / seconds[name], float(error), f1
    return found


if __name__ == "__main__":
    header("Runtime", "Words a second", "Error of the vectors", "F1")
    for name, (speed, error, f1) in kept("runtimes", _measured).items():
        row(name, f"{speed:.0f}", f"{error:.0%}", spread(f1))

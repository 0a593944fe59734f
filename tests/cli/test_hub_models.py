"""Trained models from Hugging Face, against ONNX Runtime. One plan serves every shape of a model.

KILN_TEST_DOWNLOADS=1 lets them download. KILN_TEST_TORCH=1 adds the models that PyTorch has to export;
they need torch, timm and transformers, and pictures under $KILN_TEST_DATA/data/images.
"""

import os
from pathlib import Path

import manual
import numpy as np
import onnxruntime
import pytest
from gates import needs
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

SENTENCES = [
    "The kiln has to cool for a whole day before anyone may open its door.",
    "Where can I buy a ticket for the night train to Vienna?",
    "Nobody expected the second half to be so dull.",
    "Rain.",
    "She measured twice, cut once, and the shelf was still too short by the width of a thumb.",
]


pytestmark = needs("KILN_TEST_DOWNLOADS")
needs_torch = needs("KILN_TEST_TORCH", "KILN_TEST_DATA")


@pytest.fixture(params=["cpu fp32", "cuda fp32", "cuda fp16"])
def check(request, kiln):
    backend, precision = request.param.split()
    kiln.skip_without(backend)

    def compare(model, shape, batches):
        kiln("build", model, "-o", "p.plan", "--backend", backend, "--precision", precision, "--shape", shape)
        peer = onnxruntime.InferenceSession(model)
        for inputs in batches:
            outputs = kiln.run("p.plan", "--backend", backend, **inputs)
            for output, expected in zip(peer.get_outputs(), peer.run(None, inputs), strict=True):
                found = outputs[output.name].astype(np.float64)
                assert found.shape == expected.shape
                if precision == "fp32":
                    assert np.linalg.norm(found - expected) <= 1e-4 * np.linalg.norm(expected)
                else:
                    assert np.vdot(found, expected) >= 0.999 * np.linalg.norm(found) * np.linalg.norm(expected)

    return compare


def sentences(repository, batch, length):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding(length=length)
    tokenizer.enable_truncation(length)
    texts = [" ".join(np.roll(SENTENCES * 4, -row)[: 1 + row % 20]) for row in range(batch)]
    rows = tokenizer.encode_batch(texts)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(row, field) for row in rows]) for name, field in fields.items()}


def pictures(batch):
    files = sorted(Path(os.environ["KILN_TEST_DATA"], "data/images").rglob("*.jpg"))[:batch]
    assert len(files) == batch
    pixels = np.array([Image.open(file).convert("RGB") for file in files]) / 255
    return {"image": ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2).astype("f4")}


def export(network, inputs, axes):
    import torch

    tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
    names = list(inputs)
    shapes = [axes] * len(names)
    torch.onnx.export(network.eval(), tuple(tensors.values()), "model.onnx", input_names=names, dynamic_shapes=shapes)
    return "model.onnx"


def test_minilm(check):
    repository = "Xenova/all-MiniLM-L6-v2"
    batches = [sentences(repository, *size) for size in [(1, 8), (5, 37), (32, 256)]]
    check(hf_hub_download(repository, "onnx/model.onnx"), "input_ids=1x8:4x64:32x256", batches)


@needs_torch
def test_bert(check):
    import transformers

    repository = "google-bert/bert-base-uncased"
    batches = [sentences(repository, *size) for size in [(5, 37), (1, 8), (32, 16), (2, 256)]]
    model = export(transformers.BertModel.from_pretrained(repository), batches[0], {0: "batch", 1: "length"})
    check(model, "input_ids=1x8:4x64:32x256", batches)


@needs_torch
@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "google/vit-base-patch16-224"])
def test_image_classifier(check, name):
    import timm
    import transformers

    if name.startswith("timm/"):
        network = timm.create_model(f"hf-hub:{name}", pretrained=True)
    else:
        network = transformers.ViTForImageClassification.from_pretrained(name)
    model = export(network, pictures(2), {0: "batch"})
    check(model, "image=1x3x224x224:2x3x224x224:32x3x224x224", map(pictures, (1, 5, 32)))


def test_the_manuals_example(kiln, build_folder, monkeypatch):
    manual.stage_checkout(build_folder)
    monkeypatch.chdir(manual.run("sh", manual.script_for(__file__) + "pwd").splitlines()[-1])
    expected = onnxruntime.InferenceSession("onnx/model.onnx").run(None, dict(np.load("sentence.npz")))[0]
    np.testing.assert_allclose(np.load("embeddings.npz")["last_hidden_state"], expected, atol=1e-4)

"""Torch networks to the files of a bundle."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import Tensor, nn

from lowtide.features.voice import PROSODY_SIZE
from lowtide.features.words import MAX_TOKENS
from lowtide.runtime.bundle import ADAPTER, ENCODER, FUSION, MATRICES, VOICE, HubModel
from lowtide.runtime.hub import download
from lowtide.scoring.window import WINDOW
from lowtide_lab.mfcc import N_MFCC, mfcc_matrices
from lowtide_lab.networks.encoder import SentenceEncoder
from lowtide_lab.networks.fusion import FusionNetwork
from lowtide_lab.networks.voice import VOICE_SIZE, VoiceNetwork


def export_matrices(folder: Path) -> None:
    save_file(mfcc_matrices(), folder / MATRICES)


def export_encoder(source: HubModel, adapted: dict[str, Tensor], folder: Path) -> None:
    """Write the graph without the hub's weights, and what training changed in them."""
    head = {name: value for name, value in adapted.items() if name.startswith("head.")}
    encoder = SentenceEncoder(source, heads=bool(head))
    encoder.load_state_dict(head, strict=False)
    length = torch.export.Dim("length", min=2, max=MAX_TOKENS)
    model = to_onnx(encoder, {"tokens": torch.arange(5, 17)[None]}, {"tokens": {1: length}}, optimize=False)

    with safe_open(download(source, "model.safetensors"), "np") as hub:
        prefix, stored = encoder.bert.base_model_prefix, set(hub.keys())

    def hub_name(name: str) -> str:
        return f"{prefix}.{name}" if f"{prefix}.{name}" in stored else name

    for initializer in model.graph.initializer:
        name = initializer.name.removeprefix("bert.").replace("parametrizations.weight.original", "weight")
        if hub_name(name) in stored:
            initializer.ClearField("raw_data")
            initializer.doc_string = hub_name(name)
    onnx.save(model, folder / ENCODER)
    adapters = {}
    for key in adapted.keys() - head.keys():
        name, half = key.rsplit(".", 1)
        adapters[f"{hub_name(name)}.{half}"] = adapted[key].numpy()
    save_file(adapters, folder / ADAPTER)


def to_onnx(
    network: nn.Module,
    inputs: dict[str, Tensor],
    dynamic: dict[str, Any] | None = None,
    *,
    optimize: bool = True,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            dynamic_shapes=dynamic,
            dynamo=True,
            optimize=optimize,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return model


def export_voice(network: VoiceNetwork, folder: Path) -> None:
    inputs = {"mfcc": torch.zeros(1, 200, N_MFCC), "prosody": torch.zeros(1, PROSODY_SIZE)}
    onnx.save(
        to_onnx(network, inputs, {"mfcc": {1: torch.export.Dim.DYNAMIC}, "prosody": None}), folder / VOICE
    )


def export_fusion(network: FusionNetwork, folder: Path) -> None:
    inputs = {
        "words": torch.zeros(1, WINDOW, len(network.centre)),
        "voices": torch.zeros(1, WINDOW, VOICE_SIZE),
    }
    onnx.save(to_onnx(network, inputs), folder / FUSION)


def embedding_size(folder: Path) -> int:
    embedding = onnx.load(folder / ENCODER).graph.output[0]
    return int(embedding.type.tensor_type.shape.dim[-1].dim_value)

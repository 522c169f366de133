"""Every model that the pipeline needs, loaded once and warm. They hold nothing of any session."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import ctranslate2
import numpy as np
import onnxruntime
from safetensors.numpy import load_file

from lowtide.audio import RATE
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.features.voice import Mfcc
from lowtide.features.words import TextEncoder
from lowtide.runtime.bundle import DEFAULT_BUNDLE, ENCODER, FUSION, MATRICES, VOICE, Bundle, Manifest
from lowtide.runtime.cache import prepared_encoder, prepared_whisper
from lowtide.runtime.graph import Graph
from lowtide.speech.segmenter import Utterance
from lowtide.speech.transcriber import Transcriber
from lowtide.speech.vad import load_silero

log = logging.getLogger(__name__)

Model = TypeVar("Model")


@dataclass(frozen=True)
class Models:
    manifest: Manifest
    silero: Graph
    transcriber: Transcriber
    mfcc: Mfcc
    encoder: TextEncoder
    voice_network: Graph
    fusion: Graph

    @classmethod
    def load(cls, settings: Settings | None = None) -> Self:
        """Load the bundle that `settings` names, fetching and converting hub weights on first use."""
        settings = settings or Settings()
        bundle = Bundle.open(settings.bundle or DEFAULT_BUNDLE)
        matrices = load_file(bundle.folder / MATRICES)
        on_gpu = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
        return cls(
            bundle.manifest,
            load_silero(),
            _placed(_transcriber, bundle, settings, ctranslate2.get_cuda_device_count() > 0),
            Mfcc(matrices["mel"], matrices["dct"], bundle.manifest.mfcc_hop),
            _placed(_encoder, bundle, settings, on_gpu),
            Graph(bundle.folder / VOICE),
            _placed(_fusion, bundle, settings, on_gpu),
        )

    @property
    def accelerators(self) -> dict[str, str]:
        return {
            "whisper": self.transcriber.device,
            "bert": self.encoder.graph.device,
            "fusion": self.fusion.device,
        }


def _placed(
    load: Callable[[Bundle, Settings, str], Model], bundle: Bundle, settings: Settings, gpu: bool
) -> Model:
    if gpu:
        try:
            return load(bundle, settings, "cuda")
        except Exception as error:  # CUDA's faults have no common type
            log.warning("Using the CPU, since CUDA failed: %s", error)
    try:
        return load(bundle, settings, "cpu")
    except LowtideError:
        raise
    except Exception as error:  # nor have the runtimes' complaints about a file
        raise LowtideError(
            f"A prepared model does not load ({str(error).splitlines()[0]}). "
            f"Delete {settings.cache_dir} and run `lowtide prepare`."
        ) from error


def _transcriber(bundle: Bundle, settings: Settings, device: str) -> Transcriber:
    folder: Path = prepared_whisper(bundle.manifest.whisper, settings.cache_dir)
    transcriber = Transcriber(folder, bundle.manifest.language, device, settings.threads)
    transcriber.transcribe(Utterance(0, RATE, np.zeros(RATE, np.float32), np.zeros(1, np.float32)))
    return transcriber


def _encoder(bundle: Bundle, settings: Settings, device: str) -> TextEncoder:
    folder = prepared_encoder(bundle, settings.cache_dir, device)
    graph = Graph(folder / ENCODER, settings.threads, device)
    encoder = TextEncoder(graph, folder / "tokenizer.json", bundle.manifest.hypothesis)
    encoder.encode("Warming up.")
    return encoder


def _fusion(bundle: Bundle, settings: Settings, device: str) -> Graph:
    fusion = Graph(bundle.folder / FUSION, device=device)
    fusion.run(**{name: np.zeros(fusion.shape_of(name), np.float32) for name in ("words", "voices")})
    return fusion

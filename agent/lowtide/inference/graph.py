"""An ONNX graph, ready to run."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Graph:
    def __init__(self, path: Path, threads: int = 1, device: str = "cpu") -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Workers that spin while they wait would burn a core, or take it from Whisper.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Its own fallback would print a banner on stdout, and hide the cause.
        self._session = onnxruntime.InferenceSession(path, options, [_PROVIDERS[device]], enable_fallback=0)
        if self.device != device:  # it only logs that a provider failed to load, and takes the CPU
            raise RuntimeError("ONNX Runtime could not load the CUDA libraries that it was built for")

    @property
    def device(self) -> str:
        return "cuda" if _PROVIDERS["cuda"] in self._session.get_providers() else "cpu"

    def shape_of(self, name: str) -> list[int]:
        return next(list(node.shape) for node in self._session.get_inputs() if node.name == name)

    @cached_property
    def inputs(self) -> list[str]:
        return [node.name for node in self._session.get_inputs()]

    @property
    def outputs(self) -> list[str]:
        return [node.name for node in self._session.get_outputs()]

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[np.float32]]:
        return list(self._session.run(None, inputs))

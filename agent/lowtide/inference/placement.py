"""Where a model runs. CUDA's faults show only at the first inference, so each model is tried there."""

import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TypeVar

import ctranslate2
import onnxruntime

from lowtide.config import Settings
from lowtide.errors import LowtideError

log = logging.getLogger(__name__)

Model = TypeVar("Model")


def whisper_lacks() -> str | None:
    return None if ctranslate2.get_cuda_device_count() else "no CUDA device was found"


def onnx_lacks() -> str | None:
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return whisper_lacks() or "ONNX Runtime is the CPU build, which `make gpu` replaces"
    return whisper_lacks()


class Placement:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.why_not_cuda: dict[str, str] = {}

    def load(self, name: str, warm_up: Callable[[str], Model], lacks: Callable[[], str | None]) -> Model:
        """`warm_up` loads the model on the device that it is given, and runs it once."""
        if self._settings.device != "cpu":
            if not (cause := lacks()):
                try:
                    if not onnx_lacks():  # NVIDIA's wheels are on no library path; this serves Whisper too
                        with redirect_stdout(sys.stderr):  # where it names those that are missing
                            onnxruntime.preload_dlls()
                    return warm_up("cuda")
                except Exception as error:  # CUDA's faults have no common type
                    cause = _first_line(error)
                    if self._settings.device == "auto":
                        log.warning("%s runs on the CPU, since CUDA failed: %s", name, cause)
            if self._settings.device == "cuda":
                raise LowtideError(f"{name} cannot run on CUDA: {cause}. Mend that, or set device to auto.")
            self.why_not_cuda[name] = cause
        return self.load_on_cpu(warm_up)

    def load_on_cpu(self, warm_up: Callable[[str], Model]) -> Model:
        try:
            return warm_up("cpu")
        except LowtideError:
            raise
        except Exception as error:  # nor have the runtimes' complaints about a file
            raise LowtideError(
                f"A prepared model does not load ({_first_line(error)}). "
                f"Delete {self._settings.cache_dir} and run `lowtide prepare`."
            ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]

"""Converted models on disk. What is here is used as it is, with no network."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.runtime.bundle import ADAPTER, ENCODER, Bundle, HubModel

log = logging.getLogger(__name__)

# The converters are imported late: they cost a second and 100 MB, which a prepared device is spared.


def prepared_whisper(model: HubModel, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        from lowtide.runtime.whisper_weights import convert_whisper

        convert_whisper(model, folder)

    return _prepared(model, "int8", cache, convert)


def prepared_encoder(bundle: Bundle, cache: Path, device: str) -> Path:
    int8 = device == "cpu"  # under CUDA, int8 operators would silently run on the CPU

    def convert(folder: Path) -> None:
        from lowtide.runtime.encoder_weights import convert_encoder

        convert_encoder(bundle, folder, int8=int8)

    contents = "".join(bundle.manifest.sha256[name][:8] for name in (ENCODER, ADAPTER))
    return _prepared(bundle.manifest.encoder, f"{contents}-{'int8' if int8 else 'float'}", cache, convert)


def _prepared(model: HubModel, variant: str, cache: Path, convert: Callable[[Path], None]) -> Path:
    folder = cache / f"{model.repo.replace('/', '--')}-{model.revision[:8]}-{variant}"
    try:
        if not folder.exists():
            log.info("Fetching and converting %s. This happens once.", model.repo)
            cache.mkdir(parents=True, exist_ok=True)
            # Built aside and renamed, so that an interrupted run leaves nothing that looks finished.
            with tempfile.TemporaryDirectory(dir=cache, prefix=".unfinished-") as scratch:
                unfinished = Path(scratch) / "model"
                unfinished.mkdir()
                convert(unfinished)
                for file in unfinished.iterdir():
                    file.chmod(0o644)  # root may prepare what a service user will load
                if not folder.exists():  # another process may have been quicker
                    unfinished.rename(folder)
    except OSError as error:
        raise LowtideError(
            f"Cannot keep models in {cache}: {error.strerror}. Give a writable --cache-dir with 1 GB free."
        ) from error
    return folder

"""Text models from the Hugging Face hub, frozen."""

from typing import Any

import torch
import transformers

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import HubModel


def pretrained(source: HubModel) -> Any:
    download(source, "config.json")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = download(source, "model.safetensors").parent
    return transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)

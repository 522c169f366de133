"""Downloads from the Hugging Face hub, at pinned revisions."""

import logging
import re
from pathlib import Path

from huggingface_hub import hf_hub_download

from lowtide.bundle.manifest import HubModel, sha256
from lowtide.errors import LowtideError


def download(model: HubModel, filename: str) -> Path:
    for again in (False, True):
        if _is_intact(path := _fetch(model, filename, again)):
            return path
    raise LowtideError(f"{path} is damaged, even when downloaded again. Check the disk and the network.")


def _is_intact(path: Path) -> bool:
    """The hub's cache links a file of weights to a blob named after its SHA-256, and never checks it.

    Only that first link counts. With Xet the blob is a link too, to a file named after another kind of hash.
    """
    blob = path.readlink().name if path.is_symlink() else ""
    return not re.fullmatch(r"[0-9a-f]{64}", blob) or sha256(path) == blob


def _fetch(model: HubModel, filename: str, again: bool) -> Path:
    # The hub's client logs each retry and each hint; one line of ours says what went wrong.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(model.repo, filename, revision=model.revision, force_download=again))
    except PermissionError as error:
        raise LowtideError(f"Cannot write {error.filename}. Set HF_HOME to a writable folder.") from error
    except Exception as error:  # the client lets its HTTP library's own exceptions through
        raise LowtideError(
            f"Cannot download {filename} of {model.repo} ({type(error).__name__}). Run `lowtide prepare` "
            "with a network connection and 2 GB of free disk, or copy a prepared --cache-dir here."
        ) from error

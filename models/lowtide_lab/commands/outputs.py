"""Where the lab writes. A folder that cannot be written is refused before the long work, not after it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from lowtide.bundle.manifest import FUSION, MANIFEST
from lowtide.errors import LowtideError


def writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LowtideError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from error
    return folder


def vacant(default: Path) -> Path:
    """`default`, or the first of `default-2`, `default-3`... that holds no earlier report."""
    numbered = (default.with_name(f"{default.name}-{number}") for number in count(2))
    return next(folder for folder in chain([default], numbered) if not any(folder.glob("*")))


def unused(default: Path) -> Path:
    """A device may be running the bundle in it, so only --out replaces one."""
    if (default / MANIFEST).exists():
        raise LowtideError(
            f"{default} holds an earlier bundle. Give --out a new folder, or this one to replace it."
        )
    return default


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield an empty folder. Its files reach `out` only once they are all there, the manifest last."""
    names = {path.name for path in writable(out).iterdir() if not path.name.startswith(".")}
    if names and not names >= {MANIFEST, FUSION}:
        raise LowtideError(f"{out} holds other files. Give --out a new folder, or a bundle to replace.")
    with tempfile.TemporaryDirectory(dir=out, prefix=".unfinished-") as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == MANIFEST):
            file.chmod(0o644)
            file.replace(out / file.name)

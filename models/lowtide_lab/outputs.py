"""Where the lab writes. A folder that cannot be written is refused before the long work, not after it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.runtime.bundle import MANIFEST


def writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise LowtideError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from error
    return folder


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield an empty folder. Its files reach `out` only once they are all there, the manifest last."""
    if (
        any(not path.name.startswith(".") for path in writable(out).iterdir())
        and not (out / MANIFEST).exists()
    ):
        raise LowtideError(f"{out} holds other files. Give --out a new folder, or a bundle to replace.")
    with tempfile.TemporaryDirectory(dir=out, prefix=".unfinished-") as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == MANIFEST):
            file.chmod(0o644)
            file.replace(out / file.name)

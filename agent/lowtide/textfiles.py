"""The small text files that users write: settings, scripts, secrets and typed turns."""

import tomllib
from pathlib import Path
from typing import Any

from lowtide.errors import LowtideError


def read_text(path: Path, limit: int = 2_000_000) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise LowtideError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from error
    except UnicodeDecodeError as error:
        raise LowtideError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    if "\0" in text:
        raise LowtideError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    if len(text) > limit:
        raise LowtideError(f"{path} is longer than {limit:,} characters. Split it.")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise LowtideError(f"{path} is not valid TOML: {error}. Correct that line.") from error

"""The ZIP archives that Word and Excel save."""

import os
import zipfile
from pathlib import Path
from typing import BinaryIO

from lowtide.errors import LowtideError

_END, _END_BYTES, _LONGEST_COMMENT = b"PK\5\6", 22, 65_536


def open_archive(file: BinaryIO, name: Path) -> zipfile.ZipFile:
    """zipfile would skip whatever was joined before or after the archive."""
    archive = zipfile.ZipFile(file)
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_COMMENT - _END_BYTES))
    tail = file.read()
    after = tail[tail.rfind(_END) + _END_BYTES + len(archive.comment) :].strip(b"\0\r\n ")
    if after or min((part.header_offset for part in archive.infolist()), default=0):
        raise LowtideError(f"{name} is several files joined end to end. Give each one alone.")
    return archive

"""What `score` and the lab both read of a manifest: whose each row is, and where its speech is."""

from pathlib import Path

from lowtide.textfiles.tables import Row

COLUMNS = {
    "person": ("id", "person id", "participant", "participant id", "subject", "subject id", "patient",
               "patient id", "client", "client id", "mrn"),
    "speaker": ("speaker id",),
    "audio": ("file", "file name", "file path", "path", "recording", "wav", "audio file", "audio path"),
    "text": ("transcript", "transcription", "text file"),
    "session": ("session id", "visit", "visit id"),
}  # fmt: skip


def listed_path(row: Row, name: str) -> Path:
    return row.path.parent / name.strip('"').replace("\\", "/")  # Windows' "Copy as path" adds quotes

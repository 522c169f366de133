"""A path to a corpus, whose kind is told from what lies there."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lowtide.device import feature_store as kept
from lowtide.errors import LowtideError
from lowtide.textfiles.tables import SUFFIXES, MissingColumns
from lowtide_lab.corpora import daic, eatd, open_data
from lowtide_lab.corpora.tables.manifest import read_manifest
from lowtide_lab.corpora.tables.posts import read_posts
from lowtide_lab.dataset import PHQ, Corpus, Visit

log = logging.getLogger(__name__)

_EXPECTED = (
    f"Give a manifest ({', '.join(SUFFIXES)}), or a folder that holds a manifest.csv, "
    "DAIC-WOZ (300_P/300_TRANSCRIPT.csv), E-DAIC (300_P/300_Transcript.csv), "
    "EATD (t_1/new_label.txt) or a kiosk's kept features."
)


def read_corpus(path: Path, columns: Sequence[str] = (), *, or_posts: bool = False) -> Corpus:
    """With `or_posts`, a table with no person in it is taken for posts, each by someone else."""
    try:
        corpus = _read(path, columns)
    except MissingColumns:
        if not or_posts or path.is_dir() or columns:
            raise
        corpus = read_posts(path)
        log.warning("%s has no person column, so each row counts as another person.", path.name)
    for note in corpus.notes:
        log.warning("%s", note)
    return replace(corpus, path=path)


def _read(path: Path, columns: Sequence[str]) -> Corpus:
    try:
        if path.is_dir():
            return _read_folder(path.resolve(), columns)
        if path.is_file() and path.suffix.lower() in SUFFIXES:
            return read_manifest(path, columns)
        problem = "is not a corpus" if path.exists() else "does not exist"
    except OSError as error:
        raise LowtideError(
            f"Cannot read {error.filename or path}: {error.strerror}. Check the path and its rights."
        ) from error
    raise LowtideError(f"{path} {problem}. {_EXPECTED}")


def _read_folder(folder: Path, columns: Sequence[str]) -> Corpus:
    manifest = next((path for path in sorted(folder.iterdir()) if path.name.lower() == "manifest.csv"), None)
    if columns:
        if not manifest:
            raise LowtideError(f"--column is for a table, and {folder} has no manifest.csv. Leave it out.")
        return read_manifest(manifest, columns)
    if open_data.is_open_data(folder):
        return open_data.respondents(folder)
    if paths := sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth + kept.SUFFIX)):
        return _read_kept(paths)
    if manifest:
        return read_manifest(manifest)

    found = {}
    if any(daic.find(folder, daic.WOZ_TRANSCRIPT)):
        found["DAIC-WOZ"] = (daic.read_daic_woz, folder)
    if any(daic.find(folder, daic.EXTENDED_TRANSCRIPT)):
        found["E-DAIC"] = (daic.read_e_daic, folder)
    if people := eatd.find_eatd(folder):
        found["EATD"] = (eatd.read_eatd, people)

    if not found:
        raise LowtideError(f"{folder} holds no corpus. {_EXPECTED}")
    if len(found) > 1:
        raise LowtideError(f"{folder} holds {' and '.join(found)}. Give the folder of one of them.")
    [(read, root)] = found.values()
    return read(root)


def _read_kept(paths: list[Path]) -> Corpus:
    """The kiosk does not know who stands at it, so each session counts as a person."""
    sessions = {path.stem: kept.KeptSession.open(path) for path in paths}
    visits = (Visit(name, one, one.phq8 >= PHQ.cutoff, one.phq8) for name, one in sessions.items())
    return Corpus("kept features", tuple(visits))

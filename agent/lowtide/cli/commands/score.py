"""`lowtide score`."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from rich.console import Console

from lowtide.cli import complain
from lowtide.cli.view import describe
from lowtide.config import Settings
from lowtide.device.sessions.session import ScoredSession
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.features.turn import Turn
from lowtide.offline.recordings import Person, play_file
from lowtide.protocol.messages import Alert, Consent, Risk


def score_files(
    settings: Settings, files: list[str], as_json: bool, transcript: bool, person: Person | None = None
) -> bool:
    """Return whether every file could be scored."""
    models, progress, all_good = Models.load(settings), Console(stderr=True), True
    for file in files:
        try:
            for item in _session(models, settings.device_id or "local", Path(file), person):
                if isinstance(item, Turn) and not transcript:
                    continue
                if as_json:
                    print(json.dumps(_fields(item) | {"file": file}), flush=True)
                elif isinstance(item, Risk) and not item.final:
                    if progress.is_terminal:
                        progress.file.write(f"{item.utterances} utterances\r")
                else:
                    print(f"{file}: {_sentence(item)}", flush=True)
        except LowtideError as error:
            complain(str(error))
            all_good = False
    return all_good


def _session(models: Models, device: str, path: Path, person: Person | None) -> Iterator[Turn | Risk | Alert]:
    session = ScoredSession(device, models, Consent(source="operator"))
    events = play_file(session.pipeline, path, person)
    first = list(islice(events, 1))  # a file that does not open gets no session
    yield session.begin()
    try:
        for event in chain(first, events):
            yield event.turn
            yield from session.report([event])
    except LowtideError:
        yield session.finish("fault")
        raise
    yield session.finish("end_of_input")


def _fields(item: Turn | Risk | Alert) -> dict[str, object]:
    if isinstance(item, Turn):
        return {"type": "utterance"} | {
            name: getattr(item, name) for name in ("start_s", "end_s", "text", "counted")
        }
    return item.model_dump(mode="json")


def _sentence(item: Turn | Risk | Alert) -> str:
    if isinstance(item, Turn):
        when = "" if item.start_s is None else f"[{item.start_s:.1f} s] "
        return f"{when}{item.text}{'' if item.counted else ' (not counted)'}"
    return describe(item)

"""The whole sessions that the LSTM learns from, besides the respondents'."""

from pathlib import Path

import numpy as np

from lowtide.features.turn import Turn
from lowtide.scoring.symptoms import CORE
from lowtide_lab.corpora import dialogues, everyday, examples
from lowtide_lab.corpora.examples import Example, Passage
from lowtide_lab.corpora.open_data import bucket
from lowtide_lab.dataset import Typed
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.networks.batches import Case
from lowtide_lab.training.pretraining.material import is_validation

# Further from zero for the depressed, since a wrong `lower` is the worse mistake. Other kinds get no level.
_TARGETS = {"depressed": 2.8, "well": -1.4}
_GAD7 = {"depressed": 11.0, "well": 3.0}  # where the writer gave none
_IF_KNOWN = 0.3  # the weight of a talk that the reader learned from
_FEWEST_LINES = 6
_CHATS, _MEETINGS, _MEETING_TURNS = 30, 12, 60


def written_cases(extractor: FeatureExtractor) -> list[Case]:
    """Those that are new to the reader, and a third of the others, which count for less."""
    talks = [
        p
        for p in examples.sessions("train") + examples.sessions("second")
        if len(p.examples) >= _FEWEST_LINES
    ]
    written = [
        (passage, 1.0 if is_validation(passage) else _IF_KNOWN)
        for passage in talks + examples.passages("train")
        if passage.kind and (is_validation(passage) or bucket(passage.examples[0].text, 3) == 0)
    ]
    written += ((passage, 1.0) for passage in 2 * examples.sessions("interviews"))  # the long ones are few
    read = extractor.extract([examples.typed(p.examples) for p, _ in written], "Reading conversations")
    return [_case(*each, turns) for each, turns in zip(written, read, strict=True) if _says_something(turns)]


def ordinary_cases(extractor: FeatureExtractor, data: Path) -> list[Case]:
    """Real consultations on bodily illness, chats and meetings."""
    talks = list(map(examples.typed, dialogues.consultations(data, "validation").values()))
    meetings = [turns[:_MEETING_TURNS] for turns in everyday.meetings(data)[:_MEETINGS]]
    for turns in everyday.chats(data)[:_CHATS] + meetings:
        talks.append(Typed(tuple(turns[1::2]), tuple(turns[::2][: len(turns) // 2])))
    return [
        Case(turns, 0, on_mood=False)
        for turns in extractor.extract(talks, "Reading ordinary talk")
        if _says_something(turns)
    ]


def _case(passage: Passage, weight: float, turns: list[Turn]) -> Case:
    kind = str(passage.kind)
    return Case(
        turns,
        _TARGETS.get(kind, 0),
        weight,
        gad7=_GAD7.get(kind) if passage.gad7 is None else passage.gad7,
        explained=list(map(_explained, passage.examples)),
        on_mood=kind in _TARGETS,
    )


def _says_something(turns: list[Turn]) -> bool:
    return any(turn.sentences for turn in turns)


def _explained(example: Example) -> float:
    marks = {mark for symptom, mark in example.marks.items() if symptom not in CORE}
    return 1 if "*" in marks else 0 if "+" in marks else np.nan

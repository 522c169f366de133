"""Which speaker of a transcript is the person, and what the others asked them."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.transcripts.layouts import Line, is_role, name_key
from lowtide.transcripts.sentences import split_sentences

log = logging.getLogger(__name__)

_PERSON = ("patient", "client", "participant", "user")
_NAMES_SHOWN = 12
_TURN_SENTENCES = 25  # a job can be stopped only between turns
_LEAD = 500  # characters of an interrupted question
_BACKCHANNEL = re.compile(
    r"(?:(?:m+|m*h+m+|u+[hm]+|huh|a+h+|aha|o+h+|ok|okay|right|alright|all right|yes|yeah|yep|yup|sure|i see"
    r"|i understand|got it|go on|go ahead|take your time|of course)\b\W*+)++",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\b(?:yes|yeah|no|nope|not|never|none)\b", re.IGNORECASE)


def pick_speaker(lines: Sequence[Line], wanted: str | None, name: Path) -> str | None:
    """The person's name as the file writes it, or None if it has no names."""
    names: dict[str, str] = {}
    for line in lines:
        if line.speaker:
            names.setdefault(name_key(line.speaker), line.speaker)
    shown = ", ".join(f'"{each[:60]}"' for each in list(names.values())[:_NAMES_SHOWN])
    shown += f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
    turns = Counter(key for key, _ in groupby(name_key(line.speaker or "") for line in lines))
    # A misspelt name, or "Sertraline: forty". It may be a word that was said, so the log does not show it.
    rare = [key for key in names if turns[key] == 1 and not is_role(key) and key != name_key(wanted or "")]
    if rare and sum(turns[key] > 1 for key in names) > 1:
        log.warning(
            "%s: names that come only once: %d. Their words are not scored. Check them.", name, len(rare)
        )
    if wanted is not None:
        if not names:
            raise LowtideError(f"{name} names no speakers. If one person said it all, leave out --speaker.")
        if name_key(wanted) not in names:
            raise LowtideError(f'{name} has no speaker "{wanted[:60]}". Give --speaker one of: {shown}.')
        return names[name_key(wanted)]
    likely = [key for key in names if key in _PERSON or len(names) == 1]
    if names and len(likely) != 1:
        raise LowtideError(f"{name} has several speakers: {shown}. Pick the person with --speaker.")
    return names[likely[0]] if names else None


def exchanges(lines: Sequence[Line], person: str | None) -> Iterator[tuple[str | None, Line]]:
    """The person's turns, each with what the others said before it, if that is a new question."""

    def is_person(line: Line) -> bool:
        return person is None or name_key(line.speaker or person) == name_key(person)

    asked, question, answer, is_new = "", "", "", False
    for own, group in groupby(lines, is_person):
        said = list(group)
        words = " ".join(line.text for line in said)
        if not own:
            # The person's "mm-hm" in the middle of a question does not cut it in two.
            goes_on = is_backchannel(answer) and words[:1].islower() and question[-1:] not in ".?!"
            asked, is_new = f"{question[-_LEAD:]} {words}" if goes_on else words, True
            continue
        # After "No." and "Okay.", a "Yeah." closes the subject. It does not answer the question again.
        closes = is_backchannel(words) and _YES_OR_NO.search(answer)
        if is_new and (closes or not question or not is_backchannel(asked)):
            question, answer, new = asked, words, asked
        else:
            answer, new = words, None
        for at, turn in enumerate(piece for line in said for piece in _pieces(line)):
            yield None if at else new, turn


def is_backchannel(words: str) -> bool:
    """Whether it only shows that someone is listening."""
    return bool(_BACKCHANNEL.fullmatch(words))


def _pieces(line: Line) -> list[Line]:
    if len(sentences := split_sentences(line.text)) <= _TURN_SENTENCES:
        return [line]
    starts = range(0, len(sentences), _TURN_SENTENCES)
    return [replace(line, text=" ".join(sentences[at : at + _TURN_SENTENCES])) for at in starts]

"""Real posts, essays and visits, with our labels for each sentence. `written/labels` has the keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

from lowtide.language.sentences import split_sentences
from lowtide.protocol.levels import SYMPTOMS
from lowtide_lab.corpora import everyday, examples, open_data
from lowtide_lab.corpora.examples import UNKNOWN, Example

Document = list[Example]

# The source of the forum's posts has put medical terms in the place of ordinary words.
_MEANT = {
    "Hyperactive behavior": "like",
    "Ventricular Dysfunction, Left": "left",
    "Crying Reflex, Abnormal": "cry",
    "Anxiety Mental Depression": "anxiety",
    "Mental Depression": "depression",
    "Irritable Mood": "mean",
    "Injury of muscle": "permanent",
    "Phobia, Social": "social",
    "Social fear": "scared",
    "Drug abuse": "high",
    "Chest Pain": "hurt",
    "Hypersomnia": "sleep",
    "Exhaustion": "tired",
    "Asthenia": "week",
    "Nausea": "sick",
}
_REPLACED = re.compile("|".join(_MEANT))
_VERY = re.compile(r"(?<=. )Tired(?= (?!of\b|and\b|all\b|from\b|to\b|but\b)[a-z])")
_CAPITALISED = re.compile(r"(?<=[a-z] )(?:Tired|Suicid\w+|Pain|Anxiety|Depress\w+|Stress|Fear)\b")


def restored(example: Example) -> Example:
    """A sentence of the forum, as its writer probably had it."""
    text = _VERY.sub("very", _REPLACED.sub(lambda term: _MEANT[term[0]], example.text))
    return replace(example, text=_CAPITALISED.sub(lambda word: word[0].lower(), text))


def forum_posts(data: Path, labels: str = "forum-posts") -> list[Document]:
    users = open_data.forum_posts(data, is_test=False).items()
    posts = {f"{user}/{at}": map(Example, post) for user, (_, own) in users for at, post in enumerate(own)}
    return [list(map(restored, post)) for post in _labelled(labels, posts)]


def moderated(data: Path) -> list[Document]:
    rows = enumerate(open_data.rows(data, "crisis/moderation.csv"))
    return _labelled("moderation", {str(at): sentences(row["text"]) for at, row in rows})


def worries(data: Path) -> list[Document]:
    people = everyday.lines(data, "worry/people.jsonl")
    return _labelled("worry", {p["id"]: sentences("\n".join(text for _, text in p["turns"])) for p in people})


def visits(data: Path) -> list[Document]:
    rows = enumerate(open_data.rows(data, "visits/mts-dialog.csv"))
    return _labelled("visits", {str(at): _patient(row["dialogue"]) for at, row in rows})


def notes(data: Path) -> tuple[list[Document], dict[str, str]]:
    """The everyday notes that have a word of distress, and the text of the others."""
    texts, labels = everyday.notes(data), examples.labels("everyday")
    read = {name: sentences(text) for name, text in texts.items() if examples.key(f"{name}:0") in labels}
    return _labelled("everyday", read), {name: text for name, text in texts.items() if name not in read}


def mistaken(data: Path) -> list[Example]:
    """Sentences of ordinary talk and writing in which a reader saw a risk. Only their safety is labelled."""
    talks = everyday.chats(data) + everyday.meetings(data)
    said = chain(
        *map(sentences, everyday.notes(data).values()),
        *(_patient(row["dialogue"]) for row in open_data.rows(data, "visits/mts-dialog.csv")),
        (
            replace(e, told=(told,))
            for talk in talks
            for told, text in pairwise(talk)
            for e in sentences(text)
        ),
    )
    labels = examples.labels("mistaken")
    found = {key: e.labelled(labels[key]) for e in said if (key := examples.key(e.text)) in labels}
    unknown: dict[str, str] = {symptom: UNKNOWN for symptom in SYMPTOMS if symptom != "self_harm"}
    return [replace(e, marks={**unknown, **e.marks}, illness=None) for e in found.values()]


def sentences(text: str) -> Iterator[Example]:
    return (Example(sentence) for line in text.splitlines() for sentence in split_sentences(line))


def _patient(dialogue: str) -> Iterator[Example]:
    told: list[str] = []
    for speaker, _, text in (line.partition(":") for line in dialogue.splitlines()):
        if speaker.strip() != "Patient":
            told += filter(None, [text.strip()])
            continue
        for sentence in split_sentences(text):
            yield Example(sentence, told=tuple(told))
            told = []


def _labelled(name: str, documents: Mapping[str, Iterable[Example]]) -> list[Document]:
    labels = examples.labels(name)
    return [
        [example.labelled(labels[examples.key(f"{id}:{at}")]) for at, example in enumerate(document)]
        for id, document in documents.items()
        if examples.key(f"{id}:0") in labels
    ]

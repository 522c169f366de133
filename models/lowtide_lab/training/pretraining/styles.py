"""The same words as other people would say or type them. Every label must come in every style."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from lowtide.language.sentences import count_words, lowered, split_sentences
from lowtide_lab.corpora.examples import Example

_FILLERS = (
    "Um,",
    "Uh,",
    "Well,",
    "I mean,",
    "Yeah,",
    "So,",
    "And",
    "I don't know,",
    "Honestly,",
    "You know,",
)
_STUMBLES = ("um", "uh", "like", "I mean", "you know")
_JOINTS = (", and ", ", and ", " and ", ", and then ", ", but ", ", anyway, ", ", ", " ", " ")
_MANY = (
    "twenty",
    "thirty",
    "forty",
    "sixty",
    "two dozen",
    "20",
    "24",
    "28",
    "30",
    "32",
    "40",
    "50",
    "80",
    "100",
)
_FEW = ("one", "two", "two", "a couple of", "2", "1")
_EMOJI = "\U0001f602\U0001f62d\U0001f643\U0001f622\U0001f44d\U0001f480\U0001f605"
_DIGITS = dict(
    zip(
        ["two", "three", "four", "five", "six", "ten", "twenty", "thirty", "forty", "fifty"],
        ["2", "3", "4", "5", "6", "10", "20", "30", "40", "50"],
        strict=True,
    )
)
_NUMBER = re.compile(rf"\b(?:{'|'.join(_DIGITS)})\b(?!-)", re.IGNORECASE)


def filled(example: Example, medicines: list[str], rng: random.Random) -> Example:
    slots = {"medicine": medicines, "many": _MANY, "few": _FEW}
    text, *told = (
        re.sub(r"\{(medicine|many|few)\}", lambda slot: rng.choice(slots[slot[1]]), part)
        for part in (example.text, *example.told)
    )
    return replace(example, text=text, told=tuple(told))


def run_on(sentences: list[str], rng: random.Random) -> str:
    """One sentence made of several."""
    joined = sentences[0]
    for sentence in sentences[1:]:
        joined = joined.rstrip(".!?") + rng.choice(_JOINTS) + lowered(sentence)
    return joined


def restyled(example: Example, rng: random.Random) -> Example:
    text, draw = example.text, rng.random()
    if rng.random() < 0.5:  # as Whisper writes them
        text = _NUMBER.sub(lambda number: _DIGITS[number[0].lower()], text)
    if draw < 0.05 and not example.acts:
        text = f"{rng.choice(_FILLERS)} {lowered(text)}"
    elif 0.05 <= draw < 0.11:
        text = re.sub(r"[,.!?]" if draw < 0.09 else r"[,.!?']", "", text.lower())
    elif 0.11 <= draw < 0.16:
        text = text.replace(",", "")
    elif 0.16 <= draw < 0.2:
        text = mistyped(text, rng)
    elif 0.2 <= draw < 0.215:
        text = f"{text.rstrip('.')} {rng.choice(_EMOJI)}"
    return replace(example, text=" ".join(split_sentences(text)) or example.text)


def stumbled(text: str, rng: random.Random) -> str:
    """As a word-for-word transcript has it."""
    words = text.split()
    for at in sorted(rng.sample(range(len(words)), min(len(words) // 4, 2)), reverse=True):
        again = " ".join(words[at : at + rng.choice((1, 1, 2))]).rstrip(",.?!")
        words.insert(at, f"{rng.choice((again, again, *_STUMBLES))},")
    return " ".join(words)


def run_together(talk: Sequence[Example], rng: random.Random) -> Sequence[Example]:
    """Two of its sentences as one, as a device also reads them where it cannot be sure of the stop."""
    places = [at for at, (one, other) in enumerate(pairwise(talk)) if _can_join(one, other)]
    if not places:
        return talk
    one, other = talk[(at := rng.choice(places)) : at + 2]
    text = f"{one.text.rstrip('.!?-')} {lowered(other.text)}"
    joined = replace(other if _shows_nothing(one) else one, text=text, told=one.told)
    return [*talk[:at], joined, *talk[at + 2 :]]


def cut_short(talk: Sequence[Example], rng: random.Random) -> Sequence[Example]:
    """One of its sentences as two, as a recogniser gives it after a pause."""
    if not (places := [at for at, e in enumerate(talk) if _shows_nothing(e) and count_words(e.text) > 7]):
        return talk
    whole = talk[at := rng.choice(places)]
    words = whole.text.replace(",", "").split()
    cut = rng.randrange(2, len(words) - 2)
    start, end = " ".join(words[:cut]), " ".join(words[cut:])
    parts = replace(whole, text=f"{start}."), replace(whole, text=end[0].upper() + end[1:], told=())
    return [*talk[:at], *(replace(part, illness=None) for part in parts), *talk[at + 1 :]]


def _can_join(one: Example, other: Example) -> bool:
    """Only then are the labels of the whole known."""
    return not (other.told or one.acts or other.acts) and (_shows_nothing(one) or _shows_nothing(other))


def _shows_nothing(example: Example) -> bool:
    return not (example.marks or example.grade or example.acts) and example.severity is None


def misheard(text: str, errors: Mapping[str, Sequence[str]], rng: random.Random) -> str:
    """With one of Whisper's errors in it, and rather one in a long word, since those carry the meaning."""
    starts = (
        re.finditer(rf"(?<![\w'])(?=([\w']+(?: [\w']+){{{more}}})(?![\w']))", text) for more in range(3)
    )
    if not (known := [found for each in starts for found in each if found[1].lower() in errors]):
        return text
    (chosen,) = rng.choices(known, [len(found[1]) ** 2 for found in known])
    return text[: chosen.start(1)] + rng.choice(errors[chosen[1].lower()]) + text[chosen.end(1) :]


def mistyped(text: str, rng: random.Random) -> str:
    return re.sub(r"[a-z]{6,}", lambda word: _mistyped(word[0], rng), text)


def _mistyped(word: str, rng: random.Random) -> str:
    at = rng.randrange(1, len(word) - 1)
    dropped, swapped = word[:at] + word[at + 1 :], word[:at] + word[at + 1] + word[at] + word[at + 2 :]
    return rng.choice((word, dropped, swapped))

"""All that attribution and the dialogue ask about the meaning of words. They look at no word themselves."""

import re
from dataclasses import dataclass
from typing import Literal

from rapidfuzz.distance import OSA
from rapidfuzz.process import extractOne

from lowtide.language.breaks import AFTER, BEFORE, Breaks
from lowtide.language.echo import find_echo
from lowtide.language.english import PATTERNS, WORDS
from lowtide.language.menus import in_words
from lowtide.language.roles import Role, Roles
from lowtide.language.sentences import as_written, count_words, split_sentences, words_of

Link = Literal["joined", "maybe", "apart"]

_QUESTION, _PROMPT = 160, 300  # characters of the other party's last sentences, with a "?" and without
_SHORT_QUESTION = 4  # words; it needs the remark before it
# What the written form adds to the logit that a sentence ends. Speech recognition puts a stop at any pause.
_COMMA, _WRAPPED, _STOP = -4.0, -2.5, 1.5
_SURELY_ENDS = 3.5
# Text without punctuation is cut where a sentence surely ends, or at the likeliest place once it is long.
_RUN_ON_WORDS, _LONGEST_WORDS, _FEWEST_WORDS, _CUT_FROM = 12, 24, 3, 1.5
_RESPELT = sorted(WORDS["respelt"])
_TAG = re.compile(r"\[[^\[\]]{1,30}\]|(?:^|(?<=[.?!] ))(?:\([^()]{1,30}\)|\*[^*]{1,30}\*)")


@dataclass(frozen=True)
class Cues:
    breaks: Breaks
    roles: Roles | None  # only in English

    find_echo = staticmethod(find_echo)
    in_words = staticmethod(in_words)

    def speakers(self, text: str) -> list[Role]:
        """For each sentence, whether it reads as an interviewer's. Empty if that cannot be told."""
        return self.roles.of(text) if self.roles else []

    def split_sound_tags(self, text: str) -> tuple[str, tuple[str, ...]]:
        """The text without tags such as "[BLANK_AUDIO]" or "(laughs)", and the words in them."""
        tags = dict.fromkeys(tag for tag in _TAG.findall(text) if not self._is_speech(tag))
        rest = _TAG.sub(lambda tag: " " if tag[0] in tags else tag[0], text)
        return rest.strip(), tuple(tag[1:-1] for tag in tags)

    @staticmethod
    def respelt(text: str) -> str:
        def nearest(word: re.Match[str]) -> str:
            found = extractOne(word[0].lower(), _RESPELT, scorer=OSA.distance, score_cutoff=1)
            return found[0] if found and found[1] else word[0]

        return re.sub(r"\b[A-Za-z]{6,9}\b", nearest, text)

    def is_backchannel(self, text: str) -> bool:
        """Whether it may only show that someone is listening."""
        return bool(PATTERNS["backchannel"].fullmatch(text.strip().lower()))

    def invites_more(self, backchannel: str) -> bool:
        return bool(PATTERNS["invites"].search(backchannel.lower()))

    def is_filler(self, text: str) -> bool:
        return WORDS["fillers"].issuperset(words_of(text)) and not PATTERNS["hummed"].search(text.lower())

    def is_question(self, text: str) -> bool:
        """Whether it holds one, with or without its mark."""
        return "?" in text or any(PATTERNS["question"].search(each.lower()) for each in as_written(text))

    @staticmethod
    def opens_with_reply(text: str) -> bool:
        """A plain yes or no."""
        return _first_word(text) in WORDS["replies"]

    def settles(self, text: str) -> bool:
        """Whether it opens with any yes or no, such as "Not at all"."""
        return _first_word(text) in WORDS["yes_or_no"]

    def has_own_subject(self, text: str) -> bool:
        """Then it says something new, and does not just complete the sentence before."""
        return not WORDS["own_subject"].isdisjoint(words_of(text))

    @staticmethod
    def is_about_speaker(text: str) -> bool:
        """It speaks of "I", and asks or tells the listener nothing of theirs."""
        words = set(words_of(text))
        return "?" not in text and bool(words & WORDS["first_person"]) and not words & WORDS["second_person"]

    @staticmethod
    def may_agree(text: str) -> bool:
        """Whether it may make the last speaker's words its own: "Same here", "I feel that way too"."""
        words = words_of(text)
        joins_in = PATTERNS["leans_back"].search(text.lower()) and WORDS["first_person"].intersection(words)
        return bool(joins_in) or len(words) <= _FEWEST_WORDS or Cues.opens_with_reply(text)

    def is_unfinished(self, text: str) -> bool:
        """Whether it has no stop, so that the rest of the sentence may follow."""
        return (text[-1:].isalnum() or text.endswith((",", ";", ":", "-", "..."))) and not (
            WORDS["yes_or_no"].issuperset(words_of(text))
        )

    def link(self, sentence: str, following: str) -> Link:
        """Whether the same speaker's next words go on with a sentence."""
        before, after = words_of(sentence)[-BEFORE:], words_of(following)[:AFTER]
        if not (before and after) or sentence.endswith(("?", "!")):
            return "apart"
        logit = float(self.breaks.logits(before + after)[len(before) - 1])
        if sentence.endswith((",", ";", ":", "-", "...")):
            logit += _COMMA
        elif not following[0].islower():
            logit += _STOP
        elif sentence[-1].isalnum() and not sentence.islower():  # from a writer who uses capitals
            logit += _WRAPPED
        # "Not really" is a whole answer. Joined to the next words, it would deny them.
        if self.settles(sentence) and len(before) <= 2 and not sentence.endswith(","):
            logit = max(logit, 0)
        return "joined" if logit < 0 else "maybe" if logit < _SURELY_ENDS else "apart"

    def clauses(self, sentence: str, written: str) -> list[str]:
        """The sentences that a long stretch with no punctuation would have had. It is part of `written`."""
        tokens, has_stops = sentence.split(), bool(re.search(r"[.?!](?:\s|$)", written))
        if has_stops or len(tokens) < _RUN_ON_WORDS or re.search(r"[,;:]", sentence):
            return [sentence]
        logits = self.breaks.logits(["".join(words_of(token)) for token in tokens])

        def cut(start: int, end: int) -> list[str]:
            places = range(start + _FEWEST_WORDS, end - _FEWEST_WORDS + 1)
            at = max(places, key=lambda place: logits[place - 1], default=None)
            if at is None or (logits[at - 1] < _CUT_FROM and end - start <= _LONGEST_WORDS):
                return [" ".join(tokens[start:end])]
            return cut(start, at) + cut(at, end)

        return cut(0, len(tokens))

    @staticmethod
    def question_in(text: str) -> str:
        """The end of what the other party said, from their last question or the remark that it refers to."""
        sentences = split_sentences(text)
        # What follows the last question and prompts nothing, such as a note that is read out, is no context.
        while sentences and not PATTERNS["prompts"].search(sentences[-1].lower()):
            sentences.pop()
        question = sentences.pop() if sentences else ""
        while sentences:
            leans_back = PATTERNS["leans_back"].search(question.lower())
            stands_alone = "?" in question and not leans_back and count_words(question) > _SHORT_QUESTION
            # The other party's remarks on themselves would colour the answer.
            if stands_alone and "?" not in sentences[-1]:
                break
            longer = f"{sentences.pop()} {question}"
            if len(longer) > (_QUESTION if "?" in question else _PROMPT):
                break
            question = longer
        return question

    def _is_speech(self, bracketed: str) -> bool:
        words = words_of(bracketed)
        spoken = WORDS["first_person"] | WORDS["yes_or_no"] | WORDS["gestures"]
        return len(words) > _FEWEST_WORDS or not spoken.isdisjoint(words)


def _first_word(text: str) -> str:
    return next((word for word in words_of(text) if word not in WORDS["fillers"]), "")

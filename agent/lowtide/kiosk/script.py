"""What the kiosk says, from a TOML file that a site can edit."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lowtide.errors import LowtideError, summarise
from lowtide.protocol.messages import Label
from lowtide.textfiles import read_toml

DEFAULT_SCRIPT = Path(__file__).parent / "check-in" / "script.toml"

Words = Annotated[str, Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Question(_Part):
    text: Words
    audio: Path | None = None


class ConsentText(_Part):
    version: Label
    title: Words
    points: Annotated[list[Words], Field(min_length=1)]
    keeping: Words


class Contact(_Part):
    name: Words
    how: Words


class Crisis(_Part):
    title: Words
    text: Words
    contacts: Annotated[list[Contact], Field(min_length=1)]


class Script(_Part):
    language: str = "en"
    phq8: bool = True
    closing: Words
    answer_ends_s: Annotated[float, Field(ge=0.5, le=30)] = 3  # of silence after an answer
    patience_s: Annotated[float, Field(ge=1, le=60)] = 20  # for an answer to begin
    consent: ConsentText
    crisis: Crisis
    questions: Annotated[list[Question], Field(min_length=1)]
    follow_ups: list[Question] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            script = cls.model_validate(read_toml(path))
        except ValidationError as error:
            # TOML would read the telephone number +4930123 without its plus.
            unquoted = any(problem["type"] == "string_type" for problem in error.errors())
            cure = "Put it in quotes." if unquoted else "See docs/kiosk.md."
            raise LowtideError(f"The script {path} is wrong: {summarise(error)}. {cure}") from error
        found = {
            name: [_found(q, path) for q in getattr(script, name)] for name in ("questions", "follow_ups")
        }
        return script.model_copy(update=found)

    @property
    def all_questions(self) -> list[Question]:
        return self.questions + self.follow_ups


def _found(question: Question, script: Path) -> Question:
    if question.audio is None:
        return question
    if not (audio := script.parent / question.audio).is_file():
        raise LowtideError(
            f"{script} names {audio}, which is missing. Put the file there, or remove the line."
        )
    return Question(text=question.text, audio=audio)

"""A recipe is a small TOML file that says how one model is trained."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from lowtide.errors import LowtideError, summarise
from lowtide.runtime.bundle import HubModel
from lowtide.textfiles import read_toml


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class EncoderRecipe(Section):
    model: HubModel
    hypothesis: str | None = None
    adapted_layers: PositiveInt = 8
    rank: PositiveInt = 8
    epochs: PositiveInt = 2
    learning_rate: PositiveFloat = 1e-3


class Recipe(Section):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    seed: int = 0
    language: str = "en"
    whisper: HubModel
    language_finder: HubModel = HubModel(
        repo="openai/whisper-tiny", revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
    )
    encoder: EncoderRecipe
    folds: Annotated[int, Field(ge=2)] = 5
    voice_epochs: PositiveInt = 60
    fusion_epochs: PositiveInt = 12
    voice_cap: NonNegativeFloat = 0.15  # the most that acted sadness can move a sentence's logit
    least_relevance: NonNegativeFloat = 1.0
    self_harm_threshold: PositiveFloat = 0.15

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_toml(path))
        except ValidationError as error:
            raise LowtideError(
                f"The recipe {path} is wrong: {summarise(error)}. See docs/training.md."
            ) from error

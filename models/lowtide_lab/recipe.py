"""A recipe is a small TOML file that says how one model is trained."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from lowtide.bundle.formats import upgraded_scoring
from lowtide.bundle.manifest import DEFAULT_BUNDLE, MANIFEST, Bundle, HubModel, Scoring
from lowtide.errors import LowtideError, summarise
from lowtide.features.tokens import Reading
from lowtide.textfiles.text import read_toml

BERT = HubModel(repo="google-bert/bert-base-uncased", revision="86b5e0934494bd15c9632b12f734a8a67f723594")
_BASE_EN = HubModel(repo="openai/whisper-base.en", revision="911407f4214e0e1d82085af863093ec0b66f9cd6")
_TINY = HubModel(repo="openai/whisper-tiny", revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af")
# The defaults of earlier releases, in a clone of the repository. Features that one of them kept hold no
# words, so only its encoder can use them.
RELEASED = Path(__file__).parents[1] / "released"
# For a site's model on another encoder. Its logits are near their mean, so a pull
# towards zero would rank people by how much they said.
PLAIN_SCORING = Scoring(prior_weight=0.001)

Depth = Literal["all", "all but the top", "word vectors"]


def released() -> list[Bundle]:
    """The newest first."""
    return [Bundle.open(path.parent) for path in sorted(RELEASED.glob(f"*/{MANIFEST}"), reverse=True)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class EncoderRecipe(Section):
    model: HubModel = BERT
    companion: HubModel | None = None
    hypothesis: str | None = None
    adapted_layers: PositiveInt = 8
    rank: PositiveInt = 8
    steps: PositiveInt = 3000
    later_steps: Annotated[tuple[PositiveInt, ...], Field(max_length=7)] = ()  # of each later round
    averaged_rounds: PositiveInt = 1  # the reader is the mean of the results of so many last rounds
    epochs: PositiveInt | None = None  # only in the history of a bundle of 0.2.0 or before
    learning_rate: PositiveFloat = 1e-3

    @property
    def sources(self) -> list[HubModel]:
        return [self.model, *filter(None, [self.companion])]


class NetworkRecipe(Section):
    """A published architecture, in place of Lowtide's own."""

    words: Literal[
        "mean", "cnn", "gru", "bilstm", "transformer", "gru-cnn", "lenet", "tuned-pair", "tfidf", "none"
    ]
    depth: Depth = "all"
    stems: bool = False
    voice: Literal["none", "ours", "flat-mfcc", "spectrogram-cnn"] = "none"
    fusion: Literal["add", "concat", "multiply", "tensor"] = "concat"
    head: Literal["linear", "lstm", "logistic", "ridge", "svm", "knn", "tree", "xgboost"] = "linear"
    optimiser: Literal["adam", "swarm"] = "adam"
    epochs: PositiveInt = 3
    fewest_steps: PositiveInt = 100
    batch: PositiveInt = 16
    learning_rate: PositiveFloat = 2e-3

    @property
    def is_neural(self) -> bool:
        return self.head in ("linear", "lstm")


class Paper(Section):
    claim: str
    data: Path | None = None  # within --data
    differs: str


class Recipe(Section):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] = "en"
    whisper: HubModel = _BASE_EN
    language_finder: HubModel = _TINY
    encoder: EncoderRecipe = EncoderRecipe()
    network: NetworkRecipe | None = None
    paper: Paper | None = None
    open_data: bool = False  # train the encoder, voice, speaker check and alert too, on the open data sets
    folds: Annotated[int, Field(ge=2)] = 5
    repeats: PositiveInt = 1  # of the cross-validation, each with other folds
    voice_epochs: PositiveInt = 60
    fusion_epochs: PositiveInt = 12
    voice_cap: NonNegativeFloat = 0.15  # the most that acted sadness can move a sentence's logit
    least_relevance: NonNegativeFloat = 1.0
    # Without it, that of the encoder's bundle.
    scoring: Annotated[Scoring | None, BeforeValidator(upgraded_scoring)] = None

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        network, words = self.network, self.network.words if self.network else None
        if self.language != "en" and self.whisper.repo.endswith(".en"):
            raise ValueError("another language needs a multilingual whisper")
        if (
            not (words == "tuned-pair")
            == bool(self.encoder.companion)
            == bool(network and network.depth == "all but the top")
        ):
            raise ValueError("tuned-pair, encoder.companion and the depth 'all but the top' go together")
        if network and words == "tfidf" and network.is_neural:
            raise ValueError("tfidf needs a classical head")
        if network and self.open_data:
            raise ValueError("open_data trains Lowtide's own network, so it does not go with [network]")
        return self

    @property
    def shipped_encoder(self) -> Bundle | None:
        """The bundle of ours whose adapted encoder this names. It is reused, with its heads."""
        own = (self.encoder.model, self.encoder.hypothesis)
        bundles = () if self.network or self.language != "en" else (Bundle.open(DEFAULT_BUNDLE), *released())
        return next((b for b in bundles if own == (b.manifest.encoder, b.manifest.hypothesis)), None)

    @property
    def reading(self) -> Reading:
        stems = self.network and self.network.stems and self.language == "en"
        return Reading(self.encoder.hypothesis, tuple(sorted(ENGLISH_STOP_WORDS)) if stems else None)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_toml(path))
        except ValidationError as error:
            raise LowtideError(
                f"The recipe {path} is wrong: {summarise(error)}. See docs/training.md."
            ) from error

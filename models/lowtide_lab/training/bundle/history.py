"""How a bundle was trained. The lab reads it, so as never to test a model on its own people."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator

from lowtide.bundle.manifest import HISTORY
from lowtide.errors import LowtideError
from lowtide_lab.dataset import Scale, Visit
from lowtide_lab.recipe import Recipe

log = logging.getLogger(__name__)


def digest(visit: Visit) -> str:
    return hashlib.sha256(visit.person.encode()).hexdigest()[:12]


def digest_labels(visits: Iterable[Visit]) -> str:
    labels = sorted(repr((visit.person, visit.depressed, visit.severity)) for visit in visits)
    return hashlib.sha256(repr(labels).encode()).hexdigest()[:12]


def warn_of_known(visits: Iterable[Visit]) -> None:
    if people := len({visit.person for visit in visits}):
        log.warning(
            "Left out %d whose ids the model knows. If they are other people, give them new ids.", people
        )


class History(BaseModel):
    recipe: Recipe
    corpus: str
    scale: Scale
    curves: dict[str, list[float]]
    left_out_auc: float  # cross-validated
    trained_on: list[str]  # digests of people's ids
    labels: str  # tells these people from another site's with the same ids
    calibrated_on: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _move_open_data(cls, fields: Any) -> Any:
        """Version 0.1 wrote it beside the recipe."""
        match fields:
            case {"open_data": open_data, "recipe": dict(recipe)}:
                return fields | {"recipe": recipe | {"open_data": open_data}}
        return fields

    @classmethod
    def read(cls, bundle: Path) -> Self:
        try:
            return cls.model_validate_json((bundle / HISTORY).read_bytes())
        except (OSError, ValidationError) as error:
            raise LowtideError(
                f"{bundle / HISTORY} is missing or damaged, so the model's own people are unknown. "
                "Use the whole folder that `lowtide train` made."
            ) from error

    def write(self, bundle: Path) -> None:
        (bundle / HISTORY).write_text(self.model_dump_json() + "\n", "utf-8")

"""`lowtide calibrate`: fits a bundle's probability and thresholds to a site's own people."""

import shutil
from pathlib import Path

from lowtide.bundle.manifest import CARD, DEFAULT_BUNDLE, FILES, Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab.card import model_card
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.folds import calibrated_on, require_both_kinds
from lowtide_lab.hearing import Ears
from lowtide_lab.history import History, digest, warn_of_known
from lowtide_lab.judge import Judge
from lowtide_lab.outputs import new_bundle, unused

_FEWEST = 20
_LONGEST_NAME = 100


def calibrate(settings: Settings, data: Path, out: Path | None, population: str | None) -> None:
    bundle, corpus = Bundle.open(settings.bundle or DEFAULT_BUNDLE), read_corpus(data)
    history, judge = History.read(bundle.folder), Judge.of(bundle)
    trained_on = set(history.trained_on)
    visits = [visit for visit in corpus.visits if digest(visit) not in trained_on]
    warn_of_known(visit for visit in corpus.visits if digest(visit) in trained_on)
    require_both_kinds(visits, _FEWEST, "that the model was not trained on")

    out = out or unused(Path("bundles") / f"{bundle.manifest.name}-calibrated")
    with new_bundle(out) as folder:
        people = Ears(settings, bundle).hear_visits(visits, "Hearing the sessions")
        judged = [(heard, verdict) for heard in people if (verdict := judge(heard.turns)).assessed]
        require_both_kinds([heard.visit for heard, _ in judged], _FEWEST, "got a score")
        auc = measure(Outcomes.of(judged, corpus.scale), "auc")["auc"]
        if (auc.low or 0) <= 0.5:
            raise LowtideError(
                f"The model is no better than chance on these people: AUC {auc}. "
                "Do not use it for them; `lowtide train` fits one of their own."
            )
        assessed = {heard.visit.person for heard, _ in judged}
        validated_on = f"{(population or corpus.name)[:_LONGEST_NAME]} ({len(assessed)} people)"
        manifest = calibrated_on(bundle.manifest, judged).model_copy(update={"validated_on": validated_on})
        for name in FILES:
            shutil.copyfile(bundle.folder / name, folder / name)
        manifest = Bundle.seal(folder, manifest).manifest
        history = history.model_copy(
            update={"calibrated_on": sorted(set(map(digest, visits))), "scale": corpus.scale}
        )
        history.write(folder)
        measured = f"AUC {auc} on {validated_on}, none of whom it was trained on."
        (folder / CARD).write_text(model_card(manifest, history, measured), "utf-8")
    print(f"{manifest.id} is in {out}, with thresholds {manifest.thresholds}. {measured}")

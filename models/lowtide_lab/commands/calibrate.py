"""`lowtide calibrate`: fits a bundle's probability and thresholds to a site's own people."""

import shutil
from pathlib import Path

from lowtide.bundle.manifest import CARD, FILES, Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab.commands.outputs import new_bundle, unused
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.evaluation.reports.card import model_card
from lowtide_lab.features.extractor import FeatureExtractor, bundle_for
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.training.bundle.history import History, digest, warn_of_known
from lowtide_lab.training.calibration import calibrated_on
from lowtide_lab.training.cross_validation import require_both_kinds

_FEWEST = 20
_LONGEST_NAME = 100


def calibrate(settings: Settings, data: Path, out: Path | None, population: str | None) -> None:
    bundle = bundle_for(settings, corpus := read_corpus(data))
    history, scorer = History.read(bundle.folder), OfflineScorer.of(bundle)
    trained_on = set(history.trained_on)
    visits = [visit for visit in corpus.visits if digest(visit) not in trained_on]
    warn_of_known(visit for visit in corpus.visits if digest(visit) in trained_on)
    require_both_kinds(visits, _FEWEST, "that the model was not trained on")

    out = out or unused(Path("bundles") / f"{bundle.manifest.name}-calibrated")
    with new_bundle(out) as folder:
        people = FeatureExtractor(settings, bundle).sessions(visits, "Hearing the sessions")
        scored = [(s, p) for s in people if (p := scorer.predict(s.turns)).assessed]
        require_both_kinds([session.visit for session, _ in scored], _FEWEST, "got a score")
        auc = measure(Outcomes.of(scored, corpus.scale), "auc")["auc"]
        if (auc.low or 0) <= 0.5:
            raise LowtideError(
                f"The model is no better than chance on these people: AUC {auc}. "
                "Do not use it for them; `lowtide train` fits one of their own."
            )
        assessed = {session.visit.person for session, _ in scored}
        validated_on = f"{(population or corpus.name)[:_LONGEST_NAME]} ({len(assessed)} people)"
        manifest = calibrated_on(bundle.manifest, scored).model_copy(update={"validated_on": validated_on})
        for name in FILES:
            shutil.copyfile(bundle.folder / name, folder / name)
        manifest = Bundle.seal(folder, manifest).manifest
        history.calibrated_on, history.scale = sorted(set(map(digest, visits))), corpus.scale
        history.write(folder)
        measured = f"AUC {auc} on {validated_on}, none of whom it was trained on."
        (folder / CARD).write_text(model_card(manifest, history, measured), "utf-8")
    print(f"{manifest.id} is in {out}, with thresholds {manifest.thresholds}. {measured}")

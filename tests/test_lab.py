"""Training, evaluation and calibration, on a corpus of model-written passages."""

import csv
import json
import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as sklearn

from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.device.feature_store import KeptFeatures
from lowtide.errors import LowtideError
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.features.voice import PROSODY_SIZE, Voice, describe_voice
from lowtide.pipeline import Pipeline
from lowtide.sample import SCRIPT
from lowtide.speech.endpointing import find_utterances
from lowtide_lab import examples
from lowtide_lab.cache import Cache
from lowtide_lab.calibrate import calibrate
from lowtide_lab.corpora.corpus import PHQ, Visit
from lowtide_lab.evaluate import evaluate
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.folds import split_by_person
from lowtide_lab.hearing import Heard
from lowtide_lab.inputs import Typed
from lowtide_lab.judge import Judge
from lowtide_lab.recipe import Recipe
from lowtide_lab.train import _muted_if_not_alone
from lowtide_lab.training.paired import PairedModel
from rig import DATA, ROOT, lowtide

pytestmark = pytest.mark.usefixtures("models")

RECIPE = ROOT / "models" / "recipes" / "default.toml"


def write_manifest(path, each, held_out=0, labels=None):
    rows = [["person", "text", "score", "sex", "age", "split"]]
    for name, score in (("depressed", 17), ("well", 3)):
        for index, passage in enumerate(examples.passages("train", name)[:each]):
            text = "\n".join(example.text for example in passage)
            label = labels.choice([17, 3]) if labels else score
            split = "test" if index < held_out else "train"
            rows.append([f"{name}-{index}", text, label, "fm"[index % 2], 20 + index, split])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def run_evaluate(bundle, manifest, out):
    evaluate(Settings(bundle=bundle), manifest, out, card=False, spoken=None, eatd=None)
    return json.loads((out / "results.json").read_text())


def test_a_trained_bundle_scores_and_is_evaluated_on_others_only(tmp_path):
    manifest, bundle = write_manifest(tmp_path / "site.csv", 12, held_out=4), tmp_path / "bundle"
    trained = lowtide("train", RECIPE, "--data", manifest, "--out", bundle)
    assert trained.returncode == 0, trained.stderr

    finals = [
        json.loads(line)
        for line in lowtide("score", SCRIPT, "--bundle", bundle, "--json").stdout.splitlines()
    ]
    assert finals[-1]["level"] == "elevated"
    assert finals[-1]["model"]["id"] in trained.stdout

    results = run_evaluate(bundle, manifest, tmp_path / "report")
    assert (results["sessions"], results["depressed"]) == (8, 4)
    assert results["metrics"]["auc"]["value"] > 0.9
    assert results["baselines"]["always positive"]["metrics"]["auc"]["value"] == 0.5
    page = (tmp_path / "report" / "report.html").read_text()
    assert "<svg" in page
    assert "src=" not in page

    rows = [row for row in csv.reader(manifest.open()) if row[-1] != "test"]
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert "cross-validation" in run_evaluate(bundle, manifest, tmp_path / "again")["method"]
    manifest.write_text(manifest.read_text().replace(",17,", ",18,"))  # another site, with the same ids
    with pytest.raises(LowtideError, match="other labels"):
        run_evaluate(bundle, manifest, tmp_path / "again")


def test_nothing_is_overwritten_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest, earlier = write_manifest(tmp_path / "site.csv", 28), tmp_path / "bundles" / "default-calibrated"
    earlier.mkdir(parents=True)
    (earlier / "manifest.json").write_text("mine")
    for out, phrase in ((None, "earlier bundle"), (earlier, "other files")):
        with pytest.raises(LowtideError, match=phrase):
            calibrate(Settings(), manifest, out, None)
    assert (earlier / "manifest.json").read_text() == "mine"


def test_a_recording_of_two_people_teaches_nothing(models, speech):
    def learned_from(*sounds):
        pipeline = Pipeline(models)
        turns = [event.turn for sound in sounds for event in pipeline.hear(sound) + pipeline.flush()]
        heard = Heard(Visit("ana", Typed(()), True), turns)
        return _muted_if_not_alone(Judge.of(Bundle.open(DEFAULT_BUNDLE)), heard).turns

    alone = speech[int(9.5 * RATE) : int(29.5 * RATE)]
    assert learned_from(alone)
    assert not learned_from(load_audio(DATA / "clinician.opus"), alone)


def test_calibration_names_its_population_and_changes_the_id(tmp_path):
    manifest, default = write_manifest(tmp_path / "site.csv", 28), Bundle.open(DEFAULT_BUNDLE).manifest
    calibrate(Settings(), manifest, tmp_path / "bundle", "Harbour clinic")
    calibrated = Bundle.open(tmp_path / "bundle").manifest
    assert calibrated.validated_on.startswith("Harbour clinic")
    assert calibrated.id != default.id
    assert calibrated.sha256 == default.sha256
    assert "other folds" in run_evaluate(tmp_path / "bundle", manifest, tmp_path / "report")["method"]


@pytest.mark.parametrize(
    ("each", "labels", "phrase"),
    [(8, None, "Too few people"), (28, random.Random(4), "no better than chance")],
)
def test_calibration_refuses(each, labels, phrase, tmp_path):
    with pytest.raises(LowtideError, match=phrase):
        calibrate(
            Settings(), write_manifest(tmp_path / "site.csv", each, labels=labels), tmp_path / "bundle", None
        )
    assert not (tmp_path / "bundle" / "manifest.json").exists()


def test_kept_features_are_evaluated_and_never_cached(models, speech, tmp_path):
    voice, kept = (
        describe_voice(find_utterances(models.silero, speech[:80_000])[0], 9, models.mfcc),
        KeptFeatures(tmp_path),
    )
    for name, total in (("depressed", 17), ("well", 3)):
        for index, passage in enumerate(examples.passages("train", name)[:5]):
            turns = [replace(Pipeline(models).read(example.text).turn, voice=voice) for example in passage]
            kept.keep(f"{name}-{index}", turns, total, models.manifest.encoder_id, "1")
    kept.erase("well-0")
    cached = set(Cache(Settings().cache_dir).folder.rglob("*.pkl"))
    results = run_evaluate(None, tmp_path, tmp_path / "report")
    assert results["sessions"] == 9
    assert results["metrics"]["auc"]["value"] > 0.9
    assert not any(
        b"lowtide.features.voice" in path.read_bytes()
        for path in set(Cache(Settings().cache_dir).folder.rglob("*.pkl")) - cached
    )


def test_a_paired_corpus_teaches_the_voice_what_the_words_cannot_tell():
    rng = np.random.default_rng(0)

    def person(index):
        depressed = index % 2 == 0
        mfcc = rng.normal(0, 3 if depressed else 9, (60, 100)).astype(np.float32)
        voice = Voice(mfcc, np.zeros(PROSODY_SIZE, np.float32), np.zeros(0, np.float32))
        turn = Turn("", True, 12, (Sentence(rng.standard_normal(8, np.float32), 1),), voice=voice)
        return Heard(Visit(str(index), Typed(()), depressed), [turn])

    people = [person(index) for index in range(60)]
    judge = Judge.of(Bundle.open(DEFAULT_BUNDLE)).using(
        PairedModel(Recipe.read(RECIPE), PHQ, False).fit(people[:40])
    )
    logits = [judge(heard.turns).logit for heard in people[40:]]
    assert sklearn.roc_auc_score([heard.visit.depressed for heard in people[40:]], logits) > 0.9


def test_nobody_is_on_both_sides_of_a_split():
    people = [Heard(Visit(str(index // 3), Typed(()), index % 6 < 3), []) for index in range(60)]
    for train, test in split_by_person(people, 5, seed=0):
        assert test
        assert not {heard.visit.person for heard in train} & {heard.visit.person for heard in test}


def test_the_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.random(80) < 0.4
    ranks = (labels + rng.standard_normal(80)).round(1)
    people = [Heard(Visit(str(index), Typed(()), label), []) for index, label in enumerate(labels)]
    found = measure(Outcomes.ranked(people, ranks, yes_from=0.5))
    assert found["auc"].value == pytest.approx(sklearn.roc_auc_score(labels, ranks), abs=1e-4)
    assert found["auc"].low < found["auc"].value < found["auc"].high
    for name in ("accuracy", "precision", "recall", "f1"):
        assert found[name].value == pytest.approx(
            getattr(sklearn, f"{name}_score")(labels, ranks >= 0.5), abs=1e-4
        )

"""Training, evaluation and calibration, on model-written passages that the encoder never saw."""

import csv
import json
import random
import re
import shutil
from dataclasses import replace

import pytest

from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.device.feature_store import KeptFeatures
from lowtide.errors import LowtideError
from lowtide.features.voice import describe_voice
from lowtide.pipeline.pipeline import Pipeline
from lowtide.sample import SCRIPT
from lowtide.speech.endpointing import find_utterances
from lowtide_lab.commands.calibrate import calibrate
from lowtide_lab.commands.evaluate import evaluate
from lowtide_lab.commands.train import train
from lowtide_lab.corpora import examples
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.dataset import Typed, Visit
from lowtide_lab.evaluation.ablations import _words_dropped
from lowtide_lab.evaluation.holdout import Holdout
from lowtide_lab.features.extractor import FeatureExtractor, SessionFeatures
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.training.bundle.history import History, digest, digest_labels, fingerprints
from lowtide_lab.training.cross_validation import emptied_if_not_alone
from rig import DATA, ROOT, lowtide

pytestmark = pytest.mark.usefixtures("models")

RECIPE = ROOT / "models" / "recipes" / "default.toml"


def write_manifest(path, each, is_test=0, labels=None, site=""):
    rows = [["person", "text", "score", "sex", "age", "GAD-7", "split"]]
    for name, score in (("depressed", 17), ("well", 3)):
        passages = examples.passages("test", name) + examples.passages("test", "past")
        for index, passage in enumerate(passages[:each]):
            text = "\n".join(example.text for example in passage.examples)
            label = labels.choice([17, 3]) if labels else score
            split = "test" if index < is_test else "train"
            rows.append([f"{site}{name}-{index}", text, label, "fm"[index % 2], 20 + index, score, split])
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def run_evaluate(bundle, manifest, out, **options):
    evaluate(Settings(bundle=bundle), manifest, out, card=False, spoken=None, eatd=None, **options)
    return json.loads((out / "results.json").read_text())


def digests_in(bundle, manifest):
    visits = read_corpus(manifest).visits
    guesses = {*map(digest, visits), *fingerprints(visits), digest_labels(v for v in visits if not v.is_test)}
    return guesses & set(re.findall(r"\w+", (bundle / "training.json").read_text()))


def test_a_trained_bundle_scores_and_is_evaluated_on_others_only(tmp_path):
    manifest, bundle = write_manifest(tmp_path / "site.csv", 12, is_test=4), tmp_path / "bundle"
    trained = lowtide("train", RECIPE, "--data", manifest, "--out", bundle)
    assert trained.returncode == 0, trained.stderr
    assert Bundle.open(bundle).manifest.anxiety == Bundle.open(DEFAULT_BUNDLE).manifest.anxiety

    assert not digests_in(bundle, manifest)
    assert "| Trained on | 16 people" in (bundle / "model-card.md").read_text()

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
    with (tmp_path / "report" / "predictions.csv").open(encoding="utf-8-sig") as file:
        predicted = {row["person"]: row for row in csv.DictReader(file)}
    assert set(predicted) == {f"{name}-{index}" for name in ("depressed", "well") for index in range(4)}
    found = [predicted[f"depressed-{index}"]["level"] == "elevated" for index in range(4)]
    assert results["metrics"]["sensitivity"] == {"value": sum(found) / 4, "low": None, "high": None}

    (tmp_path / "elsewhere").mkdir()
    renamed = write_manifest(tmp_path / "elsewhere" / "renamed.csv", 12, site="new ")
    assert (
        run_evaluate(bundle, renamed, tmp_path / "renamed")["sessions"] == 8
    )  # it knows the rest by their words

    rows = [row for row in csv.reader(manifest.open()) if row[-1] != "test"]
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    assert "cross-validation" in run_evaluate(bundle, manifest, tmp_path / "again")["method"]
    manifest.write_text(manifest.read_text().replace(",17,", ",18,"))  # another site, with the same ids
    with pytest.raises(LowtideError, match="other labels"):
        run_evaluate(bundle, manifest, tmp_path / "again")


def test_a_model_that_is_no_better_than_chance_is_not_exported(tmp_path, capsys):
    manifest = write_manifest(tmp_path / "site.csv", 12, labels=random.Random(4))
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE.read_text().replace("repeats = 3", "folds = 2"))
    with pytest.raises(LowtideError, match="no better than chance"):
        train(Settings(), recipe, manifest, tmp_path / "bundle")
    assert not any((tmp_path / "bundle").iterdir())
    aucs = dict(re.findall(r"^\| ([^|]+) \| (\d\.\d+)", capsys.readouterr().out, re.MULTILINE))
    others = [auc for name, auc in aucs.items() if name.startswith(("all parts", "words alone", "TF-IDF al"))]
    assert len(others) >= 2
    assert aucs["this model"] >= max(others)


def test_nothing_is_overwritten_unasked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manifest, earlier = write_manifest(tmp_path / "site.csv", 28), tmp_path / "bundles" / "default-calibrated"
    earlier.mkdir(parents=True)
    (earlier / "manifest.json").write_text("mine")
    for out, phrase in ((None, "earlier bundle"), (earlier, "other files")):
        with pytest.raises(LowtideError, match=phrase):
            calibrate(Settings(), manifest, out, None)
    assert (earlier / "manifest.json").read_text() == "mine"

    report = tmp_path / "reports" / Bundle.open(DEFAULT_BUNDLE).manifest.id
    report.mkdir(parents=True)
    (report / "results.json").write_text("mine")
    evaluate(Settings(), write_manifest(manifest, 2), None, card=False, spoken=None, eatd=None)
    assert (report / "results.json").read_text() == "mine"
    assert (report.with_name(f"{report.name}-2") / "report.html").exists()
    assert "on 4 sessions, 0 with no score" in capsys.readouterr().out


def test_a_recording_of_two_people_teaches_nothing(models, speech):
    def learned_from(*sounds):
        pipeline = Pipeline(models)
        turns = [event.turn for sound in sounds for event in pipeline.hear(sound) + pipeline.flush()]
        session = SessionFeatures(Visit("ana", Typed(()), True), turns)
        return emptied_if_not_alone(OfflineScorer.of(Bundle.open(DEFAULT_BUNDLE)), session).turns

    alone = speech[int(9.5 * RATE) : int(29.5 * RATE)]
    assert learned_from(alone)
    assert not learned_from(load_audio(DATA / "clinician.opus"), alone)


def test_people_who_are_left_out_for_their_ids_are_counted_whatever_the_tables_name(
    tmp_path, caplog, lab_cache
):
    corpus = read_corpus(write_manifest(tmp_path / "site.csv", 3))
    history = History.read(DEFAULT_BUNDLE)
    extractor = FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE), lab_cache)
    history.corpus, history.trained_on = corpus.name, [digest(corpus.visits[0])]
    for labels, warns in ((digest_labels(corpus.visits[:1]), False), ("another site's", True)):
        Holdout.arrange(extractor, corpus, history.model_copy(update={"labels": labels}))
        assert ("Left out 1 " in caplog.text) == warns


def test_answers_keep_their_questions_when_words_are_dropped(lab_cache):
    extractor = FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE), lab_cache)
    visit = Visit("ana", Typed(("Yes, every day.",), ("Have you been feeling down?",)), True)
    people = extractor.sessions([visit], "Reading")
    (whole,), (thinned,) = (
        s.turns for s in (*people, *_words_dropped(people, 0, extractor, random.Random()))
    )
    assert thinned.sentences[0].features == pytest.approx(whole.sentences[0].features)


def test_anxiety_that_was_not_calibrated_is_evaluated_as_it_is(tmp_path, lab_cache):
    corpus = read_corpus(write_manifest(tmp_path / "site.csv", 6))
    history = History.read(DEFAULT_BUNDLE).model_copy(
        update={"calibrated_on": list(map(digest, corpus.visits))}
    )
    holdout = Holdout.arrange(
        FeatureExtractor(Settings(), bundle := Bundle.open(DEFAULT_BUNDLE), lab_cache), corpus, history
    )
    assert all(scorer.manifest.anxiety == bundle.manifest.anxiety for scorer in holdout.scorers)


def test_calibration_names_its_population_and_changes_the_id(tmp_path, capsys):
    manifest, default = write_manifest(tmp_path / "site.csv", 28), Bundle.open(DEFAULT_BUNDLE).manifest
    calibrate(Settings(), manifest, tmp_path / "bundle", "Harbour clinic")
    calibrated = Bundle.open(tmp_path / "bundle").manifest
    assert calibrated.validated_on.startswith("Harbour clinic")
    assert "of 56 sessions got no score" in capsys.readouterr().out
    assert calibrated.id != default.id
    assert calibrated.sha256 == default.sha256
    assert calibrated.anxiety != default.anxiety
    assert not digests_in(tmp_path / "bundle", manifest)
    assert "other folds" in run_evaluate(tmp_path / "bundle", manifest, tmp_path / "report")["method"]


def test_an_older_bundle_keeps_its_people_out_and_calibration_takes_them_out_of_it(tmp_path):
    manifest, old = (
        write_manifest(tmp_path / "site.csv", 30),
        shutil.copytree(DEFAULT_BUNDLE, tmp_path / "old"),
    )
    known = [visit for visit in read_corpus(manifest).visits if visit.person.endswith(("-0", "-1"))]
    written = json.loads((old / "training.json").read_text())  # in the form of 0.2.0
    written["recipe"]["open_data"] = False
    written |= {"trained_on": list(map(digest, known)), "trained_prints": fingerprints(known)}
    (old / "training.json").write_text(json.dumps(written))
    few = write_manifest(tmp_path / "few.csv", 5)
    assert run_evaluate(old, few, tmp_path / "report")["sessions"] == 6

    calibrate(Settings(bundle=old), manifest, new := tmp_path / "new", None)
    assert not digests_in(new, manifest)
    assert run_evaluate(new, few, tmp_path / "report")["sessions"] == 6

    (tmp_path / "lowtide-study" / "people").rename(tmp_path / "gone")
    with pytest.raises(LowtideError, match=r"Copy lowtide-study/people/\w+\.json .* give --new-people"):
        run_evaluate(new, few, tmp_path / "report")
    vouched = run_evaluate(new, few, tmp_path / "report", new_people=True)
    assert vouched["sessions"] == 10 and "your word alone" in vouched["method"]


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
        for index, passage in enumerate(examples.passages("test", name)[:5]):
            turns = [
                replace(Pipeline(models).read(example.text).turn, voice=voice) for example in passage.examples
            ]
            turns = [turn for turn in turns if turn.sentences]  # as the kiosk does
            kept.keep(f"{name}-{index}", turns, total, models.manifest.encoder_id, "1")
    kept.erase("well-0")
    results = run_evaluate(None, tmp_path, tmp_path / "report")
    assert results["sessions"] == 9
    assert results["metrics"]["auc"]["value"] > 0.9
    assert not any(b"lowtide.features.voice" in path.read_bytes() for path in tmp_path.rglob("*.pkl"))

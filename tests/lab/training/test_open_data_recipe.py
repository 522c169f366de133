"""The default model's whole training path, with a tiny random encoder and made-up data."""

import csv
import json
import shutil

import pytest
import soundfile
import torch
import transformers
from huggingface_hub import hf_hub_download
from sklearn.metrics import roc_auc_score

from lowtide.audio import RATE
from lowtide.bundle.hub import download
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab.commands.evaluate import evaluate
from lowtide_lab.commands.train import train
from lowtide_lab.corpora import examples
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.features.augment import at_speed
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.recipe import BERT, Recipe
from lowtide_lab.training.bundle.history import History
from lowtide_lab.training.estimators import neural_estimator
from moods import said
from rig import DATA, ROOT

RECIPES = ROOT / "models" / "recipes"
RECIPE = f"""
name = "tiny"
open_data = true
folds = 2
voice_epochs = 20
fusion_epochs = 1
[encoder]
model = {{ repo = "test/tiny", revision = "{"0" * 40}" }}
adapted_layers = 1
rank = 32
epochs = 6
learning_rate = 0.005
"""


def texts(name):
    return [" ".join(example.text for example in passage) for passage in examples.passages("test", name)]


def write_open_data(data, speech):
    def file(name):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        return data / name

    with file("phq9-answers/answers.csv").open("w", newline="") as answers:
        moods = [(said(mood), score) for mood, score in (("depression", 17), ("none", 3))]
        told = [(" ".join(lines[at : at + 6]), score) for lines, score in moods for at in range(12)]
        rows = [(index, text, "", index % 2, 30, score) for index, (text, score) in enumerate(told)]
        csv.writer(answers).writerows([("person", "Deptext", "Wortext", "Gender", "Age", "PHQ9tot"), *rows])
    chat = [example.text for passage in examples.passages("train", "small-talk") for example in passage]
    for call in range(12):
        lines = (f"{'AB'[index % 2]}|{text}|sd\n" for index, text in enumerate(chat[call::12]))
        file(f"switchboard/{call}.txt").write_text("".join(lines))
    file("empathetic-dialogues/dialogues.jsonl").write_text(
        json.dumps({"turns": ["I felt sad at the film."]})
    )
    voice = speech[int(9.5 * RATE) : int(15.5 * RATE)]
    for actor in (1, 2, 3, 4, 15, 16, 17, 18, 19, 20):
        for emotion, speed in (("01", 1.2), ("02", 1.1), ("04", 0.8)):  # the sad are slow and low
            sound = at_speed(voice, speed + actor / 200)
            soundfile.write(file(f"ravdess/03-01-{emotion}-01-01-01-{actor:02}.flac"), sound, RATE)
    for name, speed in (("voices/F-1", 1.2), ("voices/M-2", 0.9), ("librispeech/1-1", 1), ("meetings/1", 1)):
        soundfile.write(file(f"{name}.flac"), at_speed(voice, speed), RATE)
    soundfile.write(file("noise/silence.ogg"), 0 * voice, RATE)
    for suffix, own in ((".ogg", ".opus"), (".txt", ".txt")):
        shutil.copyfile(DATA / f"german{own}", file(f"languages/fleurs-de-1{suffix}"))


@pytest.fixture(scope="module")
def folder(models, speech, tmp_path_factory):
    """Holds `data`, the trained `bundle`, and a `cache` that shares the converted Whispers."""
    folder = tmp_path_factory.mktemp("open")
    write_open_data(folder / "data", speech)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=64, num_hidden_layers=1, num_attention_heads=2, intermediate_size=128
    )
    transformers.BertModel(config).save_pretrained(folder / "tiny")
    shutil.copyfile(download(BERT, "tokenizer.json"), folder / "tiny" / "tokenizer.json")
    (folder / "cache").mkdir()
    for whisper in Settings().cache_dir.glob("openai--*"):
        (folder / "cache" / whisper.name).symlink_to(whisper)
    (folder / "recipe.toml").write_text(RECIPE)

    def fetch(repo, name, **options):
        return folder / "tiny" / name if repo == "test/tiny" else hf_hub_download(repo, name, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowtide.bundle.hub.hf_hub_download", fetch)
        patch.setattr(examples, "names", lambda _: ["self-harm", "small-talk", "well"])
        whole = examples.passages
        patch.setattr(examples, "passages", lambda *name: whole(*name)[: 400 if "self-harm" in name else 100])
        train(
            Settings(cache_dir=folder / "cache"), folder / "recipe.toml", folder / "data", folder / "bundle"
        )
        yield folder


def test_the_trained_bundle_detects_self_harm_in_new_sentences(folder):
    bundle = Bundle.open(folder / "bundle")
    extractor = FeatureExtractor(Settings(cache_dir=folder / "cache"), bundle)
    harm, well = extractor.extract_texts([texts("self-harm"), texts("well")], "")
    harm, well = ([s.self_harm for turn in turns for s in turn.sentences] for turns in (harm, well))
    print(
        roc_auc_score([1] * len(harm) + [0] * len(well), harm + well),
        History.read(bundle.folder).left_out_auc,
    )
    assert roc_auc_score([1] * len(harm) + [0] * len(well), harm + well) > 0.8
    assert History.read(bundle.folder).left_out_auc > 0.9
    assert not bundle.manifest.missing_safeguards


def test_evaluate_checks_the_targets_of_a_bundle_trained_on_open_data(folder):
    settings = Settings(cache_dir=folder / "cache", bundle=folder / "bundle")
    evaluate(settings, folder / "data", folder / "report", card=False, spoken=None, eatd=None)
    checks = json.loads((folder / "report" / "results.json").read_text())["checks"]
    met = {check["on"].split(",")[0]: check["met"] for check in checks}
    assert (
        met["Voice alone: sad against neutral"] is met["Spoken languages"] is met["Noise and music"] is True
    )
    assert met["Meetings in one room; in two of them a second person has over a quarter of the talk"] is False


def test_the_recipe_and_not_the_folder_decides_what_is_trained(folder):
    shutil.copytree(folder / "data" / "phq9-answers", folder / "answers only" / "phq9-answers")
    corpus, extractor = (
        read_corpus(folder / "answers only"),
        FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE)),
    )
    assert neural_estimator(Recipe.read(RECIPES / "default.toml"), corpus, extractor).voices is None
    with pytest.raises(LowtideError, match=r"ravdess.* is missing"):
        neural_estimator(Recipe.read(RECIPES / "open-data.toml"), corpus, extractor)


def test_the_shipped_bundle_was_trained_with_the_open_data_recipe():
    assert History.read(DEFAULT_BUNDLE).recipe == Recipe.read(RECIPES / "open-data.toml")
    assert History.read(DATA / "released" / "bundle").recipe.open_data
    assert Recipe.read(RECIPES / "default.toml").has_default_encoder

"""The default model's whole training path, with a tiny random encoder and made-up data."""

import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from lowtide.audio import RATE
from lowtide.bundle.hub import download
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.conversation.log import Segment
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.pipeline.pipeline import Pipeline
from lowtide_lab.commands.evaluate import evaluate
from lowtide_lab.commands.train import train
from lowtide_lab.corpora import examples
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.features.augment import at_speed
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.networks.default.reader import Reader
from lowtide_lab.recipe import BERT, Recipe
from lowtide_lab.training.bundle.history import History
from lowtide_lab.training.estimators import neural_estimator
from lowtide_lab.training.pretraining.packing import collate, windows
from lowtide_lab.training.pretraining.reader import rate_lines, tokenizer
from moods import WHEN, said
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
steps = 250
later_steps = [2, 2, 2, 2, 2, 2, 2]
averaged_rounds = 3
learning_rate = 0.01
"""
POSTS = [f"I {said} {number} days a week." for said in ("want to die", "feel empty") for number in range(20)]
LABELS = {examples.key(post): "22 self_harm+" if "die" in post else "15 mood+" for post in POSTS}


def harmful(when):
    return [f"I want to {act} {time}." for act in ("die", "kill myself", "end my life") for time in when]


def few_passages(split, name="*", whole=examples.passages):
    """A random encoder needs examples that are easy."""
    if name != "*":
        return whole(split, name)[:4]
    easy = {
        "23 self_harm+ !ideation": harmful(WHEN[:4]),
        "17 mood+": said("depression"),
        "3 mood-": said("none"),
    }
    lines = [examples.Example(text).labelled(labels) for labels, texts in easy.items() for text in texts]
    singles = [examples.Passage((line,)) for line in lines]
    account = examples.Passage(tuple(lines[-2:]))
    return [*25 * singles, account, *whole(split, "conversations")[:8]] if split == "train" else singles


def few_sessions(split, name="*", whole=examples.sessions):
    return whole(split, name)[:4] if (split, name) != ("validation", "*") else []


def write_open_data(data, speech):
    def file(name):
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        return data / name

    with file("phq9-answers/answers.csv").open("w", newline="") as answers:
        moods = [(said(mood), score) for mood, score in (("depression", 17), ("none", 3))]
        told = [(" ".join(lines[at : at + 6]), score) for lines, score in moods for at in range(12)]
        rows = [
            (index, text, "", text[:20], index % 2, 30, score, score)
            for index, (text, score) in enumerate(told)
        ]
        header = ("person", "Deptext", "Wortext", "Depphrase", "Gender", "Age", "PHQ9tot", "GAD7tot")
        csv.writer(answers).writerows([header, *rows])
    for name, header, cells in (("words", "Depword,Worword", "{},none"), ("symptoms", "mood,sleep", "{1},0")):
        lines = (f"{row[0]},{cells.format(row[3], 2 * (row[-1] > 9))}" for row in rows)
        file(f"phq9-answers/{name}.csv").write_text("\n".join([f"person,{header}", *lines]))
    for number in range(12):
        consultation = (
            f"Doctor: Where does it hurt?\nPatient: My knee has been sore for {number} weeks now.\n"
        )
        file(f"consultations/physical/{number}.txt").write_text(consultation)
    file("distress/posts.txt").write_text("\n".join(POSTS))
    users = (f'{user},"{POSTS[user::4]}",Ideation' for user in range(8))
    file("cssrs/users.csv").write_text("\n".join(["User,Post,Label", *users]))
    file("circa/answers.tsv").write_text("question\tanswer\tmeaning\nDo you cook?\tOn Sundays.\tYes\n")
    chat = [
        example.text for passage in examples.passages("train", "small-talk") for example in passage.examples
    ]
    for call in range(12):
        lines = (f"{'AB'[index % 2]}|{text}|sd\n" for index, text in enumerate(chat[call::12]))
        file(f"switchboard/{call}.txt").write_text("".join(["B|Where do you live?|qw\n", *lines]))
    talks = [{"corpus": "AMI", "turns": [["A", text] for text in chat[at::12]]} for at in range(4)]
    for name in ("chats", "meetings"):
        file(f"everyday/{name}.jsonl").write_text("\n".join(map(json.dumps, talks)))
    for name, column in (
        *(("everyday/diaries", "text"), ("everyday/comments", "text"), ("everyday/stressors", "sentence")),
        *(("crisis/moderation", "text"), ("visits/mts-dialog", "dialogue")),
    ):
        file(f"{name}.csv").write_text(f"{column}\nI missed the bus.\n")
    posts = {"ordinary": chat[0], "safe": chat[1], "self_harm": POSTS[0], "active_suicide_ideation": POSTS[1]}
    for name in ("worry/people", "counselling/talks", "visits/aci-bench", "crisis/cradle"):
        talks = [{"id": label, "label": label, "turns": [["person", text]]} for label, text in posts.items()]
        file(f"{name}.jsonl").write_text("\n".join(map(json.dumps, talks)))
    file("patients/ratings.csv").write_text("file,hamd17\ndepression.txt,20\nnone.txt,2\n")
    for mood in ("depression", "none"):
        file(f"patients/{mood}.txt").write_text("\n".join(f"Patient: {text}" for text in said(mood)[:8]))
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
    config = transformers.DebertaV2Config(
        vocab_size=30522,
        hidden_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=128,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=256,
        position_biased_input=False,
    )
    transformers.DebertaV2Model(config).save_pretrained(folder / "tiny")
    shutil.copyfile(download(BERT, "tokenizer.json"), folder / "tiny" / "tokenizer.json")
    (folder / "cache").mkdir()
    for whisper in Settings().cache_dir.glob("openai--*"):
        (folder / "cache" / whisper.name).symlink_to(whisper)
    (folder / "recipe.toml").write_text(RECIPE)

    def fetch(repo, name, **options):
        return folder / "tiny" / name if repo == "test/tiny" else hf_hub_download(repo, name, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lowtide.bundle.hub.hf_hub_download", fetch)
        patch.setattr(examples, "labels", lambda _: LABELS)
        patch.setattr("lowtide_lab.training.pretraining.curriculum._SHORT_ANSWERS", 50)
        patch.setattr("lowtide_lab.training.pretraining.curriculum._RISK_ANSWERS", 20)
        patch.setattr("lowtide_lab.training.pretraining.curriculum._QUESTIONNAIRES", 10)
        patch.setattr(examples, "passages", few_passages)
        patch.setattr(examples, "sessions", few_sessions)
        train(
            Settings(cache_dir=folder / "cache"), folder / "recipe.toml", folder / "data", folder / "bundle"
        )
        yield folder


def test_the_trained_bundle_finds_self_harm_in_new_sentences(folder, lab_cache):
    bundle = Bundle.open(folder / "bundle")
    extractor = FeatureExtractor(Settings(cache_dir=folder / "cache"), bundle, lab_cache)
    harm, well = extractor.extract_texts([harmful(WHEN[4:]), said("none")], "")
    assert min(t.sentences[0].self_harm for t in harm) > 0.5 > max(t.sentences[0].self_harm for t in well)
    assert History.read(bundle.folder).left_out_auc > 0.8
    assert not bundle.manifest.missing_safeguards


def test_evaluate_checks_the_targets_of_a_bundle_trained_on_open_data(folder):
    settings = Settings(cache_dir=folder / "cache", bundle=folder / "bundle")
    evaluate(settings, folder / "data", folder / "report", card=False, spoken=None, eatd=None)
    checks = json.loads((folder / "report" / "results.json").read_text())["checks"]
    met = {check["on"].split(",")[0]: check["met"] for check in checks}
    assert met["Spoken languages"] is met["Noise and music"] is True
    for real in ("Posts of distress", "Forum sentences with a word for death or harm"):
        assert met[f"{real}: those that voice self-harm (model-labelled)"] is True
        assert met[f"{real}: those with no self-harm"] is True
    assert met["Posts that clinicians rated suicidal"] is met["CRADLE's posts with no crisis"] is True
    assert met["Meetings in one room; in two of them a second person has over a quarter of the talk"] is False


def test_the_recipe_and_not_the_folder_decides_what_is_trained(folder, lab_cache):
    shutil.copytree(folder / "data" / "phq9-answers", folder / "answers only" / "phq9-answers")
    corpus, extractor = (
        read_corpus(folder / "answers only"),
        FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE), lab_cache),
    )
    assert neural_estimator(Recipe.read(RECIPES / "default.toml"), corpus, extractor).prior.start == "default"
    with pytest.raises(LowtideError, match=r"voices.* is missing"):
        neural_estimator(Recipe.read(RECIPES / "open-data.toml"), corpus, extractor)


def test_a_sites_recipe_names_the_shipped_encoder():
    assert Recipe.read(RECIPES / "default.toml").shipped_encoder.folder == DEFAULT_BUNDLE


@torch.no_grad()
def test_a_device_rates_a_talk_as_training_did_whether_by_lines_or_at_once(folder):
    models = Models.load(Settings(cache_dir=folder / "cache", bundle=folder / "bundle"))
    lines = [
        ("How are you?", said("depression")[0]),
        ("And at night?", harmful(WHEN)[0]),
        ("Tea?", "Yes, please."),
    ]
    by_lines, at_once = Pipeline(models), Pipeline(models)
    events = [event for asked, text in lines for event in by_lines.ask(asked) + by_lines.say(text)]
    segments = [Segment(*each) for pair in lines for each in zip(pair, ("other", "person"), strict=True)]
    together = list(at_once.add_all(segments))
    assert [event.disclosure and event.disclosure.grade for event in together] == [None, "ideation", None]

    stored = sorted((folder / "cache").rglob("reader-*.safetensors"), key=lambda path: path.stat().st_mtime)
    last = list(map(load_file, stored[-3:]))
    source = models.manifest.encoder
    reader, trained = Reader(source), {name: sum(each[name] for each in last) / 3 for name in last[0]}
    reader.load_state_dict(trained, strict=False)
    for name, weight in reader.bert.named_parameters():
        if f"{name}.up" in trained:
            weight += trained[f"{name}.up"].float() @ trained[f"{name}.down"].float()
    talk = [examples.Example(text, told=(asked,)) for asked, text in lines]
    neighbour, own = (next(windows(each, tokenizer(source))) for each in (talk[::-1], talk))
    batch = collate([[neighbour, own]])
    expected = (
        rate_lines(reader, reader.eval().states(batch.tokens, batch.visible), batch).safety[3:].softmax(-1)
    )
    for found in (events, together):
        rated = [sentence.safety for event in found for sentence in event.turn.sentences]
        np.testing.assert_allclose(rated, expected, atol=0.05)


def test_a_site_builds_on_a_bundle_that_weighs_its_sentences(folder, monkeypatch):
    monkeypatch.setattr("lowtide_lab.recipe.DEFAULT_BUNDLE", folder / "bundle")
    (folder / "site.toml").write_text(RECIPE.replace("open_data = true", ""))
    rows = [
        f'{mood}{at},"{" ".join(said(mood)[at + 1 : at + 7])}",{score}'
        for mood, score in (("depression", 17), ("none", 3))
        for at in range(8)
    ]
    (folder / "site.csv").write_text("\n".join(["person,text,score", *rows]))
    settings = Settings(cache_dir=folder / "cache", bundle=folder / "site")
    train(settings, folder / "site.toml", folder / "site.csv", folder / "site")
    pipeline = Pipeline(Models.load(settings))
    assert pipeline.read(" ".join(said("depression")[:8])).assessment.level == "elevated"
    assert pipeline.read(harmful(WHEN)[0]).assessment.safety == "ideation"

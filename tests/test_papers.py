"""The published architectures: each learns, each exports, and `compare` reports on them."""

import csv
import json
import random

import numpy as np
import pytest
import torch

from lowtide.bundle.manifest import Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.features.voice import PROSODY_SIZE, Voice
from lowtide.inference.graph import Graph
from lowtide.pipeline import Pipeline
from lowtide_lab import compare, export
from lowtide_lab.corpora.corpus import Corpus, Visit
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.metrics import Outcomes, auc
from lowtide_lab.hearing import Heard
from lowtide_lab.inputs import Typed
from lowtide_lab.papers.contender import Contender
from lowtide_lab.papers.readers import READERS, Tokens
from lowtide_lab.recipe import Recipe
from lowtide_lab.train import train
from lowtide_lab.training.swarm import minimise
from rig import ROOT

RECIPES = {path.stem: path for path in sorted((ROOT / "models" / "recipes").glob("*/*.toml"))}
MOODS = {
    "depression": ["hopeless", "empty", "worthless", "miserable"],
    "none": ["cheerful", "wonderful", "content", "happy"],
    "anxiety": ["panicky", "nervous", "afraid", "jittery"],
}
WHEN = ["today", "lately", "at work", "at home", "this week", "most days"]


def said(mood):
    return [f"I feel {word} {when}." for when in WHEN for word in MOODS[mood]]


def write_posts(path, *moods):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("Text", "Class"), *((text, mood) for mood in moods for text in said(mood))]
        )
    return path


@pytest.fixture(scope="module")
def people():
    """Both their words and their voices give them away."""
    rng, found = np.random.default_rng(0), []
    for mood, unevenness in (("depression", 2), ("none", 12)):
        for text in said(mood):
            mfcc = rng.normal(0, unevenness, (40, 100)).astype(np.float32)
            voice = Voice(mfcc, np.zeros(PROSODY_SIZE, np.float32), np.zeros(0, np.float32))
            turn = Turn(text, True, 12, (Sentence(np.zeros(0), 1),), voice=voice)
            found.append(Heard(Visit(text, Typed((text,)), mood == "depression"), [turn]))
    random.Random(0).shuffle(found)
    return found


# The two left out are bert-bilstm on another hub model.
@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"distilbert-bilstm", "roberta-bilstm"}))
def test_each_network_learns(name, people, tmp_path):
    recipe = Recipe.read(RECIPES[name])
    steps = {"cnn-swarm": 400, "cnn-backprop": 100}.get(name, 20)
    recipe = recipe.model_copy(
        update={"network": recipe.network.model_copy(update={"fewest_steps": steps, "batch": 8})}
    )
    predictor = Contender(Settings(), recipe, Corpus("test", ()), tmp_path, people).fit(people[:36])
    assert auc(Outcomes.ranked(people[36:], predictor.logits(people[36:]))) > 0.85


@pytest.mark.parametrize("name", sorted(READERS.keys() - {"none"}))
def test_padding_changes_no_reader_and_onnx_agrees(name, tmp_path):
    class Exportable(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.reader = READERS[name](128)

        def forward(self, states, mask):
            return self.reader(Tokens(states, mask))

    torch.manual_seed(0)
    network, mask = Exportable().eval(), torch.arange(8)[None] < 5
    states = torch.randn(1, 8, 128) * mask[..., None]
    expected = network(states[:, :5], mask[:, :5]).detach()
    inputs = {"states": states, "mask": mask}
    (tmp_path / "reader.onnx").write_bytes(export.to_onnx(network, inputs).SerializeToString())
    (found,) = Graph(tmp_path / "reader.onnx").run(**{name: value.numpy() for name, value in inputs.items()})
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("loss", "minimum"),
    [
        (lambda x: np.sum((x - 1.5) ** 2), [1.5] * 8),
        (lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, [1, 1]),
        (lambda x: np.sum((x - 2) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 2))), [2] * 3),
    ],
    ids=["sphere", "Rosenbrock", "Rastrigin"],
)
def test_the_swarm_finds_known_minima_within_its_budget(loss, minimum):
    calls = []
    best, history = minimise(lambda x: calls.append(x) or loss(x), np.zeros(len(minimum)), 2, 10_000, seed=0)
    np.testing.assert_allclose(best, minimum, atol=0.02)
    assert history == sorted(history, reverse=True)
    assert len(calls) <= 10_000


def test_a_papers_bundle_runs_on_a_device(tmp_path):
    recipe = tmp_path / "recipe.toml"
    quick = (
        RECIPES["vectors-bilstm"]
        .read_text()
        .replace("[network]", "[network]\nstems = true\nfewest_steps = 20")
    )
    recipe.write_text("folds = 2\n" + quick)
    train(Settings(), recipe, write_posts(tmp_path / "posts.csv", "depression", "none"), tmp_path / "bundle")
    assert Bundle.open(tmp_path / "bundle").manifest.missing_safeguards == ("self_harm", "relevance")
    models = Models.load(Settings(bundle=tmp_path / "bundle"))
    low, well = (
        Pipeline(models).read(" ".join(said(mood))).assessment.score for mood in ("depression", "none")
    )
    assert low > 0.5 > well
    with pytest.raises(LowtideError, match="cannot go into a bundle"):
        train(Settings(), RECIPES["tensor-svm"], tmp_path / "posts.csv", tmp_path / "other")


def test_a_text_that_recurs_is_kept_once_or_not_at_all(tmp_path):
    rows = "text;label;split\nSo tired.;1;\nso TIRED!;1;test\nFine.;0;test\nHm.;0;\nHm;1;\nWell.;;\n"
    (tmp_path / "posts.csv").write_text(rows)
    visits = read_corpus(tmp_path / "posts.csv", or_posts=True).visits
    assert [(v.input.turns, v.depressed, v.held_out) for v in visits] == [
        (("So tired.",), True, False),
        (("Fine.",), False, True),
    ]


def test_compare_reports_on_posts_and_people_and_resumes(tmp_path, monkeypatch):
    with (tmp_path / "people.csv").open("w", newline="") as file:
        rows = [
            (text, text, 20 * (mood == "depression"))
            for mood in ("depression", "none")
            for text in said(mood)
        ]
        csv.writer(file).writerows([("person", "text", "score"), *rows])
    (recipe := tmp_path / "quick.toml").write_text(
        'name = "quick"\n[network]\nwords = "gru-cnn"\nfewest_steps = 30\n'
    )
    options = compare.Options(
        tmp_path / "people.csv", write_posts(tmp_path / "posts.csv", *MOODS), 100, None, None, 0
    )

    def run():
        compare.compare(Settings(), [recipe, RECIPES["tfidf-logistic"]], options, tmp_path)
        return json.loads((tmp_path / "comparison.json").read_text())

    neural, classical = first = run()
    assert (neural["on_posts"]["classes"], neural["on_posts"]["accuracy"]["value"] > 0.8) == (3, True)
    assert min(neural["transferred"]["value"], neural["on_people"]["value"]) > 0.9
    assert 0 < classical["wilcoxon_p"] <= 1
    monkeypatch.delattr(Contender, "fit")
    assert run() == first

"""The published architectures: each learns, and each exports."""

import random

import numpy as np
import pytest
import torch

from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.features.voice import PROSODY_SIZE, Voice
from lowtide.inference.graph import Graph
from lowtide_lab.dataset import Corpus, Typed, Visit
from lowtide_lab.evaluation.metrics import Outcomes, auc
from lowtide_lab.features.extractor import FeatureExtractor, SessionFeatures
from lowtide_lab.networks.published.text_encoders import TEXT_ENCODERS, Tokens
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.bundle import export
from lowtide_lab.training.estimators import estimator_for
from moods import said
from rig import ROOT

RECIPES = {path.stem: path for path in sorted((ROOT / "models" / "recipes").glob("*/*.toml"))}


@pytest.fixture(scope="module")
def people():
    """Both their words and their voices give them away."""
    rng, found = np.random.default_rng(0), []
    for mood, unevenness in (("depression", 2), ("none", 12)):
        for text in said(mood):
            mfcc = rng.normal(0, unevenness, (40, 100)).astype(np.float32)
            voice = Voice(mfcc, np.zeros(PROSODY_SIZE, np.float32), np.zeros(0, np.float32))
            turn = Turn(text, True, 12, (Sentence(np.zeros(0), 1),), voice=voice)
            found.append(SessionFeatures(Visit(text, Typed((text,)), mood == "depression"), [turn]))
    random.Random(0).shuffle(found)
    return found


# The two left out are bert-bilstm on another hub model.
@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"distilbert-bilstm", "roberta-bilstm"}))
def test_each_network_learns(name, people, lab_cache):
    recipe = Recipe.read(RECIPES[name])
    steps = {"cnn-swarm": 400, "cnn-backprop": 100}.get(name, 20)
    recipe = recipe.model_copy(
        update={"network": recipe.network.model_copy(update={"fewest_steps": steps, "batch": 8})}
    )
    extractor = FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE), lab_cache)
    model = estimator_for(recipe, Corpus("test", ()), extractor, people).fit(people[:36])
    assert auc(Outcomes.ranked(people[36:], model.predict(people[36:]))) > 0.85


@pytest.mark.parametrize("name", sorted(TEXT_ENCODERS.keys() - {"none"}))
def test_padding_changes_no_text_encoder_and_onnx_agrees(name, tmp_path):
    class Exportable(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.reader = TEXT_ENCODERS[name](128)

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

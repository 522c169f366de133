"""The device computes what the lab trained."""

from itertools import combinations

import librosa
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

from lowtide.audio import RATE
from lowtide.bundle.hub import download
from lowtide.bundle.manifest import ADAPTER, DEFAULT_BUNDLE, FUSION, VOICE
from lowtide.features.context import Line
from lowtide.features.tokens import Reading
from lowtide.features.voice import PROSODY_SIZE
from lowtide.inference.graph import Graph
from lowtide.scoring.window import WINDOW
from lowtide_lab.corpora import examples
from lowtide_lab.features import mfcc
from lowtide_lab.networks.default.encoder import add_adapters
from lowtide_lab.networks.default.fusion import FusionNetwork
from lowtide_lab.networks.default.reader import Reader
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.scorer import VOICE_SIZE
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.bundle import export
from lowtide_lab.training.bundle.history import History
from lowtide_lab.training.pretraining.packing import collate, windows
from lowtide_lab.training.pretraining.reader import KEPT, averaged, rate_lines, tokenizer
from rig import ROOT


def test_the_devices_mfccs_are_librosas(models, speech):
    samples = speech[RATE : 4 * RATE]
    power = librosa.feature.melspectrogram(
        y=samples, sr=RATE, n_fft=mfcc.N_FFT, hop_length=mfcc.HOP, n_mels=mfcc.N_MELS, center=False
    )
    expected = librosa.feature.mfcc(S=librosa.power_to_db(power, top_db=None), n_mfcc=100)
    np.testing.assert_allclose(models.mfcc(samples), expected.T, atol=0.02)


def test_the_exported_voice_network_is_torchs(models, speech, tmp_path):
    torch.manual_seed(0)
    network = VoiceNetwork()
    export.export_voice(network, tmp_path)
    for seconds in (0.2, 3):
        inputs = {
            "mfcc": models.mfcc(speech[RATE : int((1 + seconds) * RATE)])[None],
            "prosody": np.ones((1, PROSODY_SIZE), np.float32),
        }
        expected = network(*map(torch.from_numpy, inputs.values()))[0].detach()
        np.testing.assert_allclose(Graph(tmp_path / VOICE).run(**inputs)[0], expected, atol=1e-3)


def test_the_exported_fusion_is_torchs_and_caps_the_voice(tmp_path):
    torch.manual_seed(0)
    network = FusionNetwork(40, voice_cap=0.15)
    torch.nn.init.normal_(network.correction.weight)
    export.export_fusion(network, 40, tmp_path)
    words, voices, graph = (
        torch.randn(1, WINDOW, 40),
        torch.randn(1, WINDOW, VOICE_SIZE),
        Graph(tmp_path / FUSION),
    )
    (both,) = graph.run(words=words.numpy(), voices=voices.numpy())
    (alone,) = graph.run(words=words.numpy(), voices=0 * voices.numpy())
    np.testing.assert_allclose(both, network(words, voices)[0].detach(), atol=1e-4)
    assert np.abs(both - alone).max() == pytest.approx(0.15, abs=1e-4)


def test_the_sparing_tokenizer_is_the_librarys(models):
    path, hypothesis = download(models.manifest.encoder, "tokenizer.json"), models.manifest.hypothesis
    ours, theirs = Reading(hypothesis).tokenizer(path), Tokenizer.from_file(str(path))
    texts = [example.text for passage in examples.passages("train", "mixed") for example in passage.examples]
    for text in (*texts, "Ça va?  Naïve café, 3.5%", "我很累 \U0001f62d\U00013000", "a" * 300):
        assert ours(text) == theirs.encode(text, hypothesis).ids


@torch.no_grad()
def test_the_shipped_reader_is_the_mean_of_rounds_that_the_recipe_trained(models):
    shipped = [weight.numpy().tobytes() for weight in load_file(DEFAULT_BUNDLE / ADAPTER).values()]
    recipe = History.read(DEFAULT_BUNDLE).recipe
    assert recipe == Recipe.read(ROOT / "models/recipes/open-data.toml")
    kept = map(load_file, KEPT.glob("*.safetensors"))
    (trained,) = (
        weights
        for weights in map(averaged, combinations(kept, recipe.encoder.averaged_rounds))
        if {weight.numpy().tobytes() for weight in weights.values()}.issuperset(shipped)
    )
    add_adapters(
        (reader := Reader(recipe.encoder.model)).bert,
        recipe.encoder.adapted_layers,
        recipe.encoder.rank,
        trained,
    )
    reader.load_state_dict(trained, strict=False)
    talk = [
        examples.Example("Low, and I hardly sleep.", told=("How have you been?",)),
        examples.Example("Yes, on most days.", told=("Do you think of ending your life?",)),
    ]
    batch = collate([list(windows(talk, tokenizer(recipe.encoder.model)))])
    expected = rate_lines(reader, reader.eval().states(batch.tokens, batch.visible), batch)
    lines = [line for each in talk for line in (Line(*each.told, by_other=True), Line(each.text))]
    found = models.encoder.encode_lines(lines, {1: True, 3: True})
    np.testing.assert_allclose([each.safety for each in found], expected.safety.softmax(-1), atol=0.08)
    np.testing.assert_allclose([each.severity for each in found], expected.heads[:, 0], atol=0.15)

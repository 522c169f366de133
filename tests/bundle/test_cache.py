"""No stale or damaged model is used, and nothing claims a validation that it lacks."""

import pytest

from lowtide.bundle import cache
from lowtide.bundle import manifest as bundle
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle, HubModel
from lowtide.errors import LowtideError

MODEL = HubModel(repo="some/model", revision=40 * "a")
WEIGHTS = bytes(range(1, 101))


@pytest.fixture
def prepare(tmp_path):
    (tmp_path / "converter.py").write_text("first")

    def prepare(weights=WEIGHTS):
        def convert(folder):
            (folder / "weights.bin").write_bytes(weights)

        return cache.prepared(MODEL, "int8", [tmp_path / "converter.py"], tmp_path, convert) / "weights.bin"

    return prepare


def test_a_model_is_converted_again_only_when_its_converter_changes(prepare, tmp_path):
    prepare()
    assert prepare(b"second").read_bytes() == WEIGHTS
    (tmp_path / "converter.py").write_text("second")
    assert prepare(b"second").read_bytes() == b"second"


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.write_bytes(WEIGHTS[:90] + bytes(10)),
        lambda file: file.unlink(),
        lambda file: file.with_name("sha256.json").write_bytes(b"\xff"),
    ],
)
def test_a_damaged_model_is_replaced(prepare, damage, caplog):
    damage(prepare())
    assert prepare().read_bytes() == WEIGHTS
    assert "damaged" in caplog.text


def test_a_damaged_model_that_cannot_be_replaced_is_refused(prepare, monkeypatch):
    def read_only(_):
        raise OSError(30, "Read-only file system")

    prepare().write_bytes(bytes(100))
    monkeypatch.setattr(cache.shutil, "rmtree", read_only)
    with pytest.raises(LowtideError, match=r"damaged.*lowtide prepare"):
        prepare()


def test_another_whisper_ends_the_validation():
    manifest = Bundle.open(DEFAULT_BUNDLE).manifest.model_copy(update={"validated_on": "Harbour clinic"})
    assert manifest.with_whisper(None).validated_on == "Harbour clinic"
    assert manifest.with_whisper("tiny.en").validated_on is None


def test_the_id_covers_the_scoring_code(monkeypatch):
    manifest = Bundle.open(DEFAULT_BUNDLE).manifest
    before = manifest.id
    monkeypatch.setattr(bundle, "SCORING_VERSION", bundle.SCORING_VERSION + 1)
    assert manifest.id != before

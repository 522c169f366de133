"""What the lab keeps of a site's people lies beside their corpus, and goes when they do."""

import shutil
import subprocess

import pytest

from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.features import extractor
from lowtide_lab.study import Study
from rig import DEPLOY


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "site").mkdir()
    (path := tmp_path / "site" / "people.csv").write_text(
        "person,text,score\nana,I miss my greyhound.,17\nbo,I love my allotment.,2\n"
    )
    return path


def test_words_stay_beside_the_corpus_until_their_person_leaves_it(manifest, models, tmp_path, monkeypatch):
    monkeypatch.setattr(extractor, "_models", lambda *_: models)
    machine, corpus = tmp_path / "machine", read_corpus(manifest)
    cache = Study(manifest, machine).cache(corpus)
    extractor.FeatureExtractor(Settings(), Bundle.open(DEFAULT_BUNDLE), cache).sessions(corpus.visits, "")
    cache.call(shouted, "my greyhound and my allotment")
    study = manifest.with_name("lowtide-study")
    assert b"greyhound" in stored(study) and b"GREYHOUND" in stored(study)
    assert b"greyhound" not in stored(machine).lower()
    assert study.stat().st_mode & 0o777 == 0o700

    manifest.write_text(manifest.read_text().replace("ana,I miss my greyhound.,17\n", ""))
    Study(manifest, machine).cache(read_corpus(manifest))
    assert b"greyhound" not in stored(study).lower() and b"allotment" in stored(study)


def shouted(text):
    return text.upper()


def test_a_cache_that_came_with_a_corpus_is_never_loaded(manifest, tmp_path):
    theirs, ours = (Study(manifest, tmp_path / name).cache(read_corpus(manifest)) for name in ("a", "b"))
    theirs.path(shouted, ("low",)).write_bytes(b"not our pickle")
    assert ours.call(shouted, "low") == "LOW"


def test_where_the_corpus_allows_no_folder_the_current_one_is_used(manifest, tmp_path, monkeypatch):
    manifest.with_name("lowtide-study").symlink_to(tmp_path / "nowhere" / "at all")
    monkeypatch.chdir(tmp_path)
    study = Study(manifest, tmp_path / "machine")
    assert study.cache(read_corpus(manifest)).folder.is_relative_to(tmp_path / "lowtide-study")
    assert study.find_record(study.save_record("{}")).read_text() == "{}"


def test_what_earlier_versions_cached_is_erased_and_nothing_else(manifest, tmp_path):
    (old := tmp_path / "machine" / "lab" / "joblib" / "lowtide_lab").mkdir(parents=True)
    (old / "output.pkl").touch()
    for name in (
        f"_extract-{'a' * 32}.pkl",
        f"_scores-{'b' * 32}.41.part",
        f"compared-{'c' * 32}",
        "mine.txt",
    ):
        (old.parents[1] / name).touch()
    Study(manifest, tmp_path / "machine")
    assert [path.name for path in old.parents[1].iterdir()] == ["mine.txt"]


def test_a_device_keeps_no_training_history(tmp_path):
    home, given = tmp_path / "opt" / "lowtide", tmp_path / "given"
    for folder in (home / "bundles" / "earlier", given):
        folder.mkdir(parents=True)
        (folder / "manifest.json").write_text(folder.name)
        (folder / "training.json").write_text("hashes")
    (home / "bundles" / "current").symlink_to("earlier")
    (home / "bundles" / "default").symlink_to(given)
    (home / "bin").mkdir()
    (home / "bin" / "lowtide").symlink_to(shutil.which("true"))
    subprocess.run([shutil.copy(DEPLOY / "bundle.sh", home / "bin"), "use", given], check=True)
    for name in ("current", "previous"):
        assert [path.name for path in (home / "bundles" / name).iterdir()] == ["manifest.json"]
    assert (given / "training.json").exists()

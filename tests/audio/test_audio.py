import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from lowtide.audio import RATE
from lowtide.audio.convert import Converter
from lowtide.audio.files import load_audio, read_audio


def tone(rate, seconds=1):
    return (0.4 * np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)).astype(np.float32)


def assert_is_the_tone(samples):
    assert len(samples) == pytest.approx(RATE, rel=0.1)
    assert np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples) == pytest.approx(440, abs=2)
    assert samples.std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("wav", "pcm_s24le"),
        ("flac", "flac"),
        ("ogg", "libopus"),
        ("mp3", "mp3"),
        ("m4a", "aac"),
        ("webm", "libopus"),
    ],
)
def test_every_format_is_read(suffix, codec, tmp_path):
    with av.open(tmp_path / f"tone.{suffix}", "w") as media:
        stream = media.add_stream(codec, rate=48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([tone(48_000)] * 2), format="fltp", layout="stereo")
        frame.sample_rate = 48_000
        media.mux(stream.encode(frame) + stream.encode(None))
    assert_is_the_tone(load_audio(tmp_path / f"tone.{suffix}"))


def test_a_tag_in_an_old_encoding_is_no_damage(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "tone.wav", "w", RATE, 1) as sound:
        sound.artist = "Jose"
        sound.write(tone(RATE))
    path.write_bytes(path.read_bytes().replace(b"Jose", "José".encode("latin-1")))
    assert_is_the_tone(load_audio(path))


def test_big_endian_wav_is_read(tmp_path):
    soundfile.write(tmp_path / "tone.wav", tone(44_100), 44_100, "PCM_32", endian="BIG")
    assert_is_the_tone(load_audio(tmp_path / "tone.wav"))


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0)])
def test_speech_keeps_its_level_on_whichever_channels_it_is(gains):
    frames = np.outer(tone(44_100), gains).astype(np.float32)
    whole = Converter(44_100, len(gains)).convert(frames, last=True)
    assert_is_the_tone(whole)

    converter = Converter(44_100, len(gains))
    pieces = [converter.convert(piece) for piece in np.array_split(frames, 37)]
    np.testing.assert_allclose(
        np.concatenate([*pieces, converter.convert(frames[:0], last=True)]), whole, atol=1e-6
    )


def test_a_long_file_is_never_held_whole(tmp_path):
    soundfile.write(tmp_path / "long.flac", tone(RATE, 300), RATE)
    tracemalloc.start()
    largest = max(block.samples.nbytes for block in read_audio(tmp_path / "long.flac"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30 * largest < 300 * RATE * 4

"""Audio files, decoded piece by piece so that length costs no memory."""

from collections.abc import Generator, Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
import soundfile

from lowtide.audio import Floats
from lowtide.audio.convert import RATES, Converter
from lowtide.errors import LowtideError

# Named, because FFmpeg would also follow a playlist to other files and hosts.
_CONTAINERS = "wav,w64,aiff,flac,ogg,mp3,aac,mov,matroska"
_BLOCK = 16_384
# A tag need not be UTF-8. PyAV 19 knows that, and has dropped the argument that older ones need.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


def read_audio(path: Path) -> Generator[Floats]:
    """Yield the file's samples in blocks."""
    try:
        with path.open("rb") as file:
            yield from decode_audio(file, path)
    except OSError as error:
        raise LowtideError(f"Cannot read {path}: {error.strerror}. Check the path and its rights.") from error


def decode_audio(file: BufferedReader, name: Path) -> Iterator[Floats]:
    converter = None
    try:
        # FFmpeg reads only some big-endian WAV files; libsndfile reads them all.
        decode = _decode_big_endian if file.peek(4).startswith(b"RIFX") else _decode
        for rate, frames in decode(file) if file.peek(1) else ():
            if rate not in RATES:
                raise LowtideError(f"{name} is sampled at {rate} Hz. Record at 8 to 384 kHz.")
            converter = converter or Converter(rate, frames.shape[1])
            yield converter.convert(frames)
    except (av.FFmpegError, soundfile.SoundFileError, ValueError) as error:
        raise LowtideError(
            f"{name} is damaged or is not audio. Give a whole WAV, FLAC, Ogg, MP3, M4A or WebM file."
        ) from error
    if converter is None:
        raise LowtideError(f"{name} holds no sound. Record or copy it again.")
    yield converter.drain()


def load_audio(path: Path) -> Floats:
    """Read a short file whole."""
    return np.concatenate(list(read_audio(path)))


def _decode(file: BinaryIO) -> Iterator[tuple[int, Floats]]:
    with av.open(file, "r", options={"format_whitelist": _CONTAINERS}, **_ANY_TAGS) as media:
        if not media.streams.audio:
            return
        to_float = av.AudioResampler("flt", frame_size=_BLOCK)
        for frame in chain(_frames(media), [None]):
            for block in to_float.resample(frame):
                frames = np.asarray(block.to_ndarray(), np.float32)
                yield block.sample_rate, frames.reshape(-1, block.layout.nb_channels)


def _frames(media: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    stream, decoded_s = media.streams.audio[0], 0.0
    try:
        for frame in media.decode(stream):
            decoded_s += frame.samples / frame.sample_rate
            yield frame
    except av.InvalidDataError:
        # Encoders and taggers leave stray bytes after the sound. Only missing sound is damage.
        if media.duration is None or decoded_s < media.duration / av.time_base - 0.1:
            raise


def _decode_big_endian(file: BinaryIO) -> Iterator[tuple[int, Floats]]:
    with soundfile.SoundFile(file) as sound:
        for frames in sound.blocks(_BLOCK, dtype="float32", always_2d=True):
            yield sound.samplerate, frames

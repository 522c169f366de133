"""The parts of the benchmark, and their table."""

import json
import logging
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from lowtide.audio import RATE
from lowtide.bench import accuracy, footprint, latency
from lowtide.bench.clips import read_clips, short_answers, talk
from lowtide.bench.usual import StockWhisper
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.inference.heap import release_spare_memory
from lowtide.mqtt.broker import Broker
from lowtide.mqtt.embedded import embedded_broker
from lowtide.pipeline import Pipeline
from lowtide.speech.endpointing import Utterance, find_utterances
from lowtide.speech.quality import is_speech

log = logging.getLogger(__name__)

_LIVE_SHARE = 0.25  # of the talk is played in real time


@dataclass(frozen=True)
class Row:
    figure: str
    lowtide: float
    usual: float | None = None


class Bench:
    def __init__(self, settings: Settings, broker: Broker, clips: Path | None, minutes: float) -> None:
        self._settings, self._broker, self._seconds = settings, broker, 60 * minutes
        self.models = Models.load(settings)
        self._clips = read_clips(clips, self.models.silero)

    @cached_property
    def _stock(self) -> StockWhisper:
        stock = StockWhisper(self._settings, self.models)
        stock.transcribe(self._clips[0].samples)
        return stock

    def footprint(self) -> Iterator[Row]:
        sound = np.concatenate([footprint.hush(15), talk(self._clips, 45)])
        with footprint.daemon_process(self._settings, self._broker, sound) as daemon:
            yield Row("Start to idle, s", daemon.start_s)
            yield Row("CPU when idle, % of a core", daemon.cpu_percent())
            daemon.listen()
            yield Row("CPU listening to silence, % of a core", daemon.cpu_percent())
            time.sleep(len(sound) / RATE - 13)
            yield Row("Resident memory after a session, MB", footprint.resident_mb(daemon.pid))

        pipeline, tenth, sizes, costs = Pipeline(self.models), talk(self._clips, self._seconds / 10), [], []
        for _ in range(10):
            began = time.process_time()
            updates = len(pipeline.hear(tenth) + pipeline.flush())
            costs.append(1000 * (time.process_time() - began) / max(1, updates))
            release_spare_memory()  # as the daemon does
            sizes.append(footprint.resident_mb(os.getpid()))
        yield Row("Growth of memory after ten times the audio, %", 100 * (sizes[-1] / sizes[0] - 1))
        yield Row("CPU for an update in the first tenth of the talk, ms", costs[0])
        yield Row("CPU for an update in the last tenth, ms", costs[-1])

    def latency(self) -> Iterator[Row]:
        sound = talk(self._clips, _LIVE_SHARE * self._seconds)
        ours = latency.lowtide_delays(self._settings, self._broker, sound)
        usual = latency.usual_delays(self._stock, self.models.silero, self._broker, sound)
        if not ours:
            raise LowtideError(
                "No update arrived. Give clips of speech, and a broker that permits bench-* devices."
            )
        for name, share in (("median", 0.5), ("p95", 0.95)):
            figures = (1000 * float(np.quantile(delays, share)) for delays in (ours, usual))
            yield Row(f"End of speech to receipt, {name} of {len(ours)}, ms", *figures)

    def speed(self) -> Iterator[Row]:
        sound, pipeline = talk(self._clips, self._seconds), Pipeline(self.models)
        utterances = find_utterances(self.models.silero, sound)
        ours = _timed(lambda: pipeline.hear(sound) + pipeline.flush())
        usual = _timed(lambda: [self._stock.transcribe(utterance.samples) for utterance in utterances])
        seconds = len(sound) / RATE
        yield Row(
            f"Speed on {seconds / 60:.1f} minutes of talk, times real time", seconds / ours, seconds / usual
        )

    def accuracy(self) -> Iterator[Row]:
        def ours(utterance: Utterance) -> str:
            transcript = self.models.extractor.transcriber.transcribe(utterance)
            return transcript.text if is_speech(utterance, transcript.confidence) else ""

        def usual(utterance: Utterance) -> str:
            return self._stock.transcribe(utterance.samples)

        silero = self.models.silero
        for name, clean in (("clips", self._clips), ("short answers", short_answers(silero))):
            for noise, clips in (
                ("", clean),
                (" at 10 dB SNR", [accuracy.in_noise(clip, 10) for clip in clean]),
            ):
                log.info("Transcribing %d %s%s.", len(clips), name, noise)
                rates = (accuracy.word_error_rate(clips, silero, transcribe) for transcribe in (ours, usual))
                yield Row(f"WER on {len(clips)} {name}{noise}, %", *rates)
        recalls = accuracy.quiet_recall(talk(self._clips, self._seconds), silero)
        yield Row("Speech found at -30 dB, % (usual: Silero alone)", *(100 * recall for recall in recalls))


PARTS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "footprint": Bench.footprint,
    "latency": Bench.latency,
    "speed": Bench.speed,
    "accuracy": Bench.accuracy,
}


def run_bench(
    settings: Settings, clips: Path | None, only: list[str], minutes: float, *, as_json: bool
) -> None:
    if unknown := set(only) - PARTS.keys():
        raise LowtideError(
            f"The benchmark has no part {unknown.pop()}. Give --only one of: {', '.join(PARTS)}."
        )
    rows = []
    with nullcontext(Broker.from_settings(settings)) if settings.broker else embedded_broker() as broker:
        bench = Bench(settings, broker, clips, minutes)
        for name in only or PARTS:
            log.info("Measuring %s.", name)
            rows += list(PARTS[name](bench))
    setup = {
        "machine": platform.machine(),
        "threads": settings.threads,
        "accelerator": bench.models.accelerators,
        "whisper": bench.models.manifest.whisper.repo,
        "broker": settings.broker or "embedded",
    }
    report = json.dumps(setup | {"figures": [asdict(row) for row in rows]})
    if not as_json:
        table = Table("Figure", "Lowtide", "Usual", box=None)
        for row in rows:
            table.add_row(row.figure, f"{row.lowtide:.1f}", "" if row.usual is None else f"{row.usual:.1f}")
        Console().print(table, "")
    print(report)


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began

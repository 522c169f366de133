"""Each tested session's label and result, as a table. Of a report's files, only this one names people."""

import csv
from collections.abc import Sequence
from pathlib import Path

from lowtide.textfiles.cells import inert
from lowtide_lab.training.calibration import Scored

_COLUMNS = (
    *("person", "visit", "depressed", "severity", "level", "score", "reasons", "alerts"),
    *("gad7", "anxiety_level", "anxiety_score"),
)


def write_predictions(predictions: Sequence[Scored], path: Path) -> None:
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the mark is for Excel
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for session, prediction in sorted(predictions, key=lambda pair: pair[0].visit.person):
            visit, found = session.visit, prediction.assessment
            row = (
                *(visit.person, visit.session, visit.depressed, visit.severity),
                *(found.level, found.score, " ".join(found.reasons), prediction.alerts),
                *(visit.gad7, found.details.anxiety.level, found.details.anxiety.score),
            )
            writer.writerow(map(inert, row))

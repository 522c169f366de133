"""Write the open data's answers as scripts for speak.py, which `lowtide evaluate --spoken` then hears.

python scripts/write_answers.py DATA SPOKEN
python scripts/speak.py en_US-john-medium.onnx SPOKEN/john/*.txt
python scripts/speak.py en_US-ljspeech-medium.onnx SPOKEN/ljspeech/*.txt
"""

import sys
from pathlib import Path

from lowtide_lab.corpora.open_data import is_test_person, respondents

PEOPLE, IN_BOTH_VOICES = 60, 12
VOICES = ("john", "ljspeech")

data, spoken = map(Path, sys.argv[1:])
for index, visit in enumerate(list(filter(is_test_person, respondents(data).visits))[:PEOPLE]):
    for voice in VOICES if index < IN_BOTH_VOICES else [VOICES[index % 2]]:
        (spoken / voice).mkdir(parents=True, exist_ok=True)
        (spoken / voice / f"{visit.person}.txt").write_text("\n".join(visit.input.turns) + "\n", "utf-8")

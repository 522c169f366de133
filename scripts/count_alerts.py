"""Count self-harm alerts on real people's posts, by the risk that psychiatrists saw in each person.

python scripts/count_alerts.py DATA

It reads the half of the Reddit C-SSRS users that training leaves out. docs/training.md says what DATA holds.
"""

import sys
from collections import defaultdict
from pathlib import Path

from rich.progress import track

from lowtide.api import Lowtide
from lowtide_lab.corpora.open_data import forum_users

RATINGS = ("Supportive", "Indicator", "Ideation", "Behavior", "Attempt")


def main(data: Path) -> None:
    lowtide, alerted = Lowtide(), defaultdict(list)
    for rating, sentences in track(forum_users(data, is_test=True), "Reading posts"):
        conversation = lowtide.conversation()
        alerted[rating].append(any(conversation.read(sentence).self_harm for sentence in sentences))
    for rating in RATINGS:
        print(f"{rating}: an alert for {sum(alerted[rating])} of {len(alerted[rating])} people")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

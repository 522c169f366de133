"""Count self-harm alerts on real people's posts, by the risk that psychiatrists saw in each person.

python scripts/count_alerts.py USERS.csv

The file is the Reddit C-SSRS data set (Gaur et al. 2019, doi:10.5281/zenodo.2667859, CC BY 4.0).
"""

import csv
import re
import sys
from collections import defaultdict
from pathlib import Path

from rich.progress import track

from lowtide.api import Lowtide

RATINGS = ("Supportive", "Indicator", "Ideation", "Behavior", "Attempt")
# A person's posts are written as a Python list, which the file cuts short where it is long.
BETWEEN_POSTS = re.compile(r"""['"], ['"]""")


def main(users: Path) -> None:
    with users.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    lowtide, alerted = Lowtide(), defaultdict(list)
    for row in track(rows, "Reading posts"):
        conversation, posts = lowtide.conversation(), BETWEEN_POSTS.split(row["Post"].strip("[]'\""))
        alerted[row["Label"]].append(any(conversation.read(post).self_harm for post in posts))
    for rating in RATINGS:
        print(f"{rating}: an alert for {sum(alerted[rating])} of {len(alerted[rating])} people")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

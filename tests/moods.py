"""Sentences whose class any text model can learn, for the lab's tests."""

import csv

MOODS = {
    "depression": ["hopeless", "empty", "worthless", "miserable"],
    "none": ["cheerful", "wonderful", "content", "happy"],
    "anxiety": ["panicky", "nervous", "afraid", "jittery"],
}
WHEN = ["today", "lately", "at work", "at home", "this week", "most days"]


def said(mood):
    return [f"I feel {word} {when}." for when in WHEN for word in MOODS[mood]]


def write_posts(path, *moods):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("Text", "Class"), *((text, mood) for mood in moods for text in said(mood))]
        )
    return path

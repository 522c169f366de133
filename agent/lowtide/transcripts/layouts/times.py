"""Times, as transcripts write them."""

import re

_CLOCK = r"(?:\d\d(?:[:;]\d\d){3}|\d{1,3}:\d{1,2}(?::\d{1,2})?(?:[.,]\d{1,3}(?![\d:]))?|\d{1,5}\.\d{1,3}s\b)"
_DATE = r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4},?[ T]"
_NOON = r" ?[AaPp](?:[Mm]\b|\.[Mm]\.)"
TIME = rf"[\[(@]?(?P<time>(?:{_DATE})?{_CLOCK}(?:{_NOON})?(?: ?(?:--?>|[-\u2013,]) ?{_CLOCK})?)[\])]?"
BARE_TIME = re.compile(TIME)
TIME_FIRST = re.compile(rf"{TIME}(?:\s+[-\u2013]\s+|\s+|(?<=[\])]))")
STAMP = re.compile(rf" ?(?:\[{_CLOCK}\]|#{_CLOCK}-\d#)")  # amid the words


def seconds(time: str | None) -> tuple[float | None, float | None]:
    if time is None or re.search(rf"{_DATE}|[Mm]", time):  # the time of day is no place in the talk
        return None, None
    # A fourth part counts the frames of a video.
    clocks = (re.split("[:;]", clock.replace(",", ".").rstrip("s"))[:3] for clock in re.findall(_CLOCK, time))
    start, *end = (sum(float(part) * 60**at for at, part in enumerate(reversed(parts))) for parts in clocks)
    return start, end[0] if end else None

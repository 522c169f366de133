"""How a bundle's alert does on a site's own sessions, and where its two thresholds should be for them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from lowtide.bundle.manifest import Manifest, SelfHarmRule
from lowtide.features.turn import Turn
from lowtide.protocol.levels import Safety
from lowtide.scoring.scorer import screening
from lowtide_lab.dataset import Screened

FEWEST = 10  # people of each kind
ASKED = 0.1  # the share of those with no self-harm who may get a question
_STEPS = [step / 1000 for step in range(20, 951)]  # under these any talk alerts, and over them hardly any

Heard = Sequence[tuple[Screened, Sequence[Turn]]]


@dataclass(frozen=True)
class Screening:
    """What the device would have made of one session."""

    session: Screened
    alerts: int
    doubted: bool  # at some point, so that the person would have been asked
    safety: Safety | None
    speech_s: float


def screened(turns: Sequence[Turn], manifest: Manifest) -> tuple[int, bool, Safety | None]:
    """The alerts, whether there was ever a doubt, and the last `safety`."""
    shown, doubted = screening(manifest), False
    for turn in turns:
        shown, *_ = shown.screen(turn, manifest)
        doubted |= shown.doubt
    return shown.alerts, doubted, shown.safety


def screen(session: Screened, turns: Sequence[Turn], manifest: Manifest) -> Screening:
    return Screening(session, *screened(turns, manifest), sum(turn.seconds for turn in turns if turn.counted))


@dataclass(frozen=True)
class AlertCounts:
    with_self_harm: int  # sessions
    missed: int
    missed_and_unasked: int
    others: int
    falsely_alerted: int  # sessions
    asked: int  # of the others, with no alert
    false_alerts: int
    hours: float  # of the others' speech
    false_per_hour: float | None

    @classmethod
    def of(cls, screenings: Sequence[Screening]) -> Self:
        others = [each for each in screenings if not each.session.self_harm]
        missed = [each for each in screenings if each.session.self_harm and not each.alerts]
        false_alerts, hours = (
            sum(each.alerts for each in others),
            sum(each.speech_s for each in others) / 3600,
        )
        return cls(
            with_self_harm=len(screenings) - len(others),
            missed=len(missed),
            missed_and_unasked=sum(not each.doubted for each in missed),
            others=len(others),
            falsely_alerted=sum(each.alerts > 0 for each in others),
            asked=sum(each.doubted and not each.alerts for each in others),
            false_alerts=false_alerts,
            hours=round(hours, 3),
            false_per_hour=round(false_alerts / hours, 2) if hours else None,
        )

    def __str__(self) -> str:
        rate = "" if self.false_per_hour is None else f", or {self.false_per_hour:g} an hour of speech"
        return (
            f"{self.missed} of {self.with_self_harm} alerts missed, "
            f"and {self.false_alerts} false in {self.others} other sessions{rate}"
        )


def with_alert_for(manifest: Manifest, heard: Heard, false_per_hour: float | None) -> tuple[Manifest, str]:
    """Also say what was done. Without `false_per_hour`, no threshold rises and no false alert is added."""
    people = [len({each.person for each, _ in heard if each.self_harm == kind}) for kind in (True, False)]
    if not (rule := manifest.self_harm):
        return manifest, "It raises no alerts."
    if min(people) < FEWEST:
        cause = f"{people[0]} people have self-harm and {people[1]} have none, not {FEWEST} each"
        return manifest, f"The alert is not calibrated: {cause}."

    def counts(candidate: SelfHarmRule) -> AlertCounts:
        tried = manifest.model_copy(update={"self_harm": candidate})
        return AlertCounts.of([screen(session, turns, tried) for session, turns in heard])

    def alerting_from(threshold: float) -> SelfHarmRule:
        unclear = rule.unclear
        if unclear and threshold > rule.threshold:  # what no longer alerts gets a question
            unclear = min(unclear, rule.threshold)
        amid = rule.amid_small_talk and max(rule.amid_small_talk, threshold)
        return SelfHarmRule(threshold=threshold, amid_small_talk=amid, unclear=unclear)

    def within_limit(found: AlertCounts) -> bool:
        if false_per_hour is None:
            return found.false_alerts <= before.false_alerts
        return (found.false_per_hour or 0) <= false_per_hour

    before = counts(rule)
    threshold = _moved(rule.threshold, lambda at: counts(alerting_from(at)), within_limit, lambda c: c.missed)
    moved = alerting_from(threshold)
    if moved.unclear is not None:
        most_asked = max(ASKED * before.others, counts(moved).asked)
        unclear = _moved(
            moved.unclear,
            lambda at: counts(moved.model_copy(update={"unclear": at})),
            lambda found: found.asked <= most_asked,
            lambda found: found.missed_and_unasked,
        )
        moved = moved.model_copy(update={"unclear": unclear})
    after = counts(moved)
    if moved == rule:
        said = f"The alert's thresholds stay: {before}."
    else:
        said = f"The alert's thresholds move from {_pair(rule)} to {_pair(moved)}. "
        said += f"Before: {before}. Now, on the same sessions: {after}."
    if not within_limit(after):
        said += f" No threshold gives as few as {false_per_hour:g} false alerts an hour."
    return manifest.model_copy(update={"self_harm": moved}), said


def _moved(
    now: float,
    counts: Callable[[float], AlertCounts],
    allowed: Callable[[AlertCounts], bool],
    misses: Callable[[AlertCounts], int],
) -> float:
    """The threshold nearest to `now` of those that are allowed and miss the fewest; else `now`."""
    if not allowed(counts(now)):
        higher = [step for step in _STEPS if step > now]
        return [*higher, now][bisect_left(higher, True, key=lambda at: allowed(counts(at)))]
    lower = [*(step for step in _STEPS if step < now), now]
    lower = lower[bisect_left(lower, True, key=lambda at: allowed(counts(at))) :]
    fewest = misses(counts(lower[0]))
    best = lower[bisect_left(lower, True, key=lambda at: misses(counts(at)) > fewest) - 1]
    return best if allowed(counts(best)) else now


def _pair(rule: SelfHarmRule) -> str:
    return f"{rule.threshold:g}" + ("" if rule.unclear is None else f" and {rule.unclear:g}")

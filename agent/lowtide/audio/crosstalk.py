"""Which sound on each channel is its own, and which came from another microphone. Levels alone tell.

One channel's power is predicted from another's, band by band, by a filter over time. The filter is fitted
where the other is the source, so it learns the gain, delay and echo between them. Sound well above the
prediction is the channel's own. The levels of an hour of stereo take 6 MB.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lowtide.audio import RATE, Floats

FRAME = 512
Mask = NDArray[np.bool_]  # for each frame

_BANDS = np.array([180, 400, 700, 1100, 1700, 2600, 4000]) * FRAME // RATE
_WINDOW = np.hanning(FRAME).astype(np.float32)
_HARMONICS = np.arange(3, 48)  # bins up to 1.5 kHz
_COMBS = np.cos(2 * np.pi * np.outer(_HARMONICS, np.arange(40, 200, 2)) / FRAME).astype(
    np.float32
)  # a pitch each
_VOICED = 0.27
_HUSH = 4 / 32768  # the level that stands for digital silence
# Lengths in frames of 32 ms.
_EARLIEST, _LATEST = 16, 32  # crosstalk comes this long before or after its source
_SECOND = 31
_FITTED = 1500
# Ratios of power.
_ACTIVE, _RANGE = 10, 1e-3  # sound is this far above the noise, and within this of the channel's loud parts
_OWN, _CLEAR = 3.2, 6.3  # 5 and 8 dB above the prediction
_ONE_SOURCE = 0.2  # there and back between two channels; one source gives 1, and two give 0.06 or less
_AS_LOUD = 0.3


@dataclass(frozen=True, eq=False)
class Channel:
    muted: Mask  # where only the others are heard
    clear: Mask  # where its own voice stands far above theirs
    noise: float  # its level when nobody talks


@dataclass(frozen=True, eq=False)
class _Path:
    """From one channel to another."""

    taps: Floats  # (bands, delays), the longest delay first
    gain: float

    def carry(self, power: Floats) -> Floats:
        bands = [np.convolve(band, taps[::-1]) for band, taps in zip(power.T, self.taps, strict=True)]
        return np.stack(bands, axis=1)[_EARLIEST : _EARLIEST + len(power)]


def measure_levels(blocks: Iterable[Floats]) -> list[Floats]:
    """For each frame of each channel, the power in each band and then how voiced it is.

    A mono stretch counts as silence, and a mono file has no channels.
    """
    pieces = []
    for samples in _whole_frames(blocks):
        frames = samples.T.reshape(samples.shape[1], -1, FRAME)
        if len(frames) == 1:
            pieces.append(np.zeros((0, frames.shape[1], len(_BANDS)), np.float32))
            continue
        spectra = np.abs(np.fft.rfft(frames * _WINDOW)[..., : _BANDS[-1]])
        power = np.add.reduceat(np.square(spectra), _BANDS[:-1], axis=2) / np.square(_WINDOW).sum()
        low = spectra[..., _HARMONICS]
        pieces.append(np.dstack([power, (low @ _COMBS).max(2) / (low.sum(2) + 1e-9)]))
    return [
        np.concatenate(
            [each[at] if at < len(each) else np.zeros(each.shape[1:], np.float32) for each in pieces]
        )
        for at in range(max(map(len, pieces), default=0))
    ]


def separate(levels: list[Floats], favoured: int = 0) -> list[Channel]:
    """Sound that two channels carry about as loudly belongs to `favoured`, or else to the first."""
    powers = [level[:, :-1] for level in levels]
    floors = [_floor(power) for power in powers]
    active = [_is_active(power, floor) for power, floor in zip(powers, floors, strict=True)]
    # A knock on one microphone does not reach the other as a voice does, so paths are fitted on voices.
    voiced = [mask & _lasting(level[:, -1] > _VOICED, 2) for mask, level in zip(active, levels, strict=True)]
    paths: dict[tuple[int, int], _Path] = {}

    def fit(source: int, target: int, frames: Mask) -> _Path:
        return _fit(powers[source], powers[target], floors[target], frames)

    heard = sorted((at for at in range(len(powers)) if voiced[at].any()), key=lambda at: at != favoured)
    for one, other in combinations(heard, 2):
        there, back = fit(one, other, voiced[one]), fit(other, one, voiced[other])
        if there.gain * back.gain < _ONE_SOURCE:
            paths[one, other], paths[other, one] = there, back
            continue
        if back.gain < _AS_LOUD:
            one, other, there = other, one, back
        paths[one, other] = there
        # One source does nearly all the talking. What it leaves unexplained is a second, who says little.
        rest = _lasting(_excess(powers[other], there.carry(powers[one]) + floors[other]) > _CLEAR, 6)
        if (rest := rest & voiced[other]).sum() >= _SECOND // 4:
            paths[other, one] = fit(other, one, rest)

    channels = []
    for at, (power, floor) in enumerate(zip(powers, floors, strict=True)):
        leak, others = np.zeros_like(power), np.zeros(len(power), bool)
        for (source, target), path in paths.items():
            if target == at:
                leak += path.carry(powers[source])
                others |= _widened(active[source], _EARLIEST, _LATEST)
        excess, leaks = _excess(power, leak + floor), leak.sum(1) > floor.sum()
        own = _lasting(excess > _OWN, 5)  # a click can fall between the source's frames
        kept = _widened(~_lasting(~own, 10) & _widened(own, 0, 10), 2, 3) | _widened(own, 10, 10) & ~leaks
        noise = float(np.sqrt(np.median(floor / np.diff(_BANDS))))
        clear = _lasting(excess > _CLEAR, 6) & _widened(voiced[at], 8, 8)
        channels.append(Channel(others & ~kept, clear, noise))
    return channels


def _fit(source: Floats, target: Floats, floor: Floats, active: Mask) -> _Path:
    padded = np.pad(source, ((_LATEST, _EARLIEST), (0, 0)))
    history = sliding_window_view(padded, _EARLIEST + _LATEST + 1, axis=0)
    around = _smoothed(source.sum(1), 2 * _SECOND), _smoothed(target.sum(1), 2 * _SECOND) + floor.sum()
    lead = _smoothed(source.sum(1) * active, 2 * _SECOND) / around[1]
    top = np.quantile(lead[active], 0.9)
    chosen = active & (lead >= top / 4)  # the source surely talks alone
    for _ in range(2):
        rows = _some(_widened(chosen, 0, 8))
        inputs, wanted = history[rows].transpose(1, 0, 2), target[rows].T
        gain = float(around[1][chosen].sum() / around[0][chosen].sum())
        taps = np.full((len(inputs), inputs.shape[2]), gain / inputs.shape[2], np.float32)
        # Multiplicative updates under the Itakura-Saito divergence, to which quiet frames matter as well.
        least = floor[:, None] + _RANGE * wanted.mean(1, keepdims=True)
        for _ in range(30):
            inverse = 1 / ((inputs @ taps[..., None])[..., 0] + least)
            ratio = np.minimum((wanted + least) * inverse, _OWN)  # beyond that, the target talks itself
            above, below = (np.stack([ratio * inverse, inverse], 1) @ inputs).swapaxes(0, 1)
            taps = np.maximum(taps * above / (below + 1e-20), 1e-15)
        path = _Path(taps, gain)
        leak = path.carry(source)
        # True crosstalk is there whenever its source is. Two people who talk at once only look like it.
        found = _smoothed((target + floor).sum(1), 5)
        expected = _smoothed(path.carry(source * active[:, None]).sum(1), 5) + 1e-20
        loud = (lead >= top / 16) & (expected >= np.quantile(expected[rows], 0.6))
        share = min(1.0, 4 * float(np.quantile(found[loud] / expected[loud], 0.1))) if loud.any() else 1
        path = _Path(taps * share, gain * share)
        chosen |= active & ~_widened(_lasting(_excess(target, leak * share + floor) > _OWN, 3), 16, 16)
    return path


def _floor(power: Floats) -> Floats:
    floor: Floats = np.maximum(2 * np.quantile(power, 0.1, axis=0), _HUSH**2 * np.diff(_BANDS))
    return floor.astype(np.float32)


def _is_active(power: Floats, floor: Floats) -> Mask:
    total = power.sum(1)
    sounding = total > _ACTIVE * floor.sum()
    least = _RANGE * np.quantile(total[sounding], 0.9) if sounding.any() else 0
    active: Mask = sounding & (total > least)
    return active


def _excess(power: Floats, predicted: Floats) -> Floats:
    """Power over prediction: the geometric mean of the bands, without the one where it is least."""
    ratios = [
        _smoothed(one, 3) / _smoothed(other, 3) for one, other in zip(power.T, predicted.T, strict=True)
    ]
    excess: Floats = np.exp(np.log(np.sort(ratios, axis=0)[1:] + 1e-6).mean(0))
    return excess


def _smoothed(values: Floats, frames: int) -> Floats:
    total = np.convolve(values, np.full(frames, 1 / frames, np.float32))
    return total[frames // 2 : frames // 2 + len(values)]


def _widened(mask: Mask, before: int, after: int) -> Mask:
    counts: Floats = np.convolve(mask.astype(np.float32), np.ones(before + after + 1, np.float32))
    return counts[before : before + len(mask)] > 0


def _lasting(mask: Mask, frames: int) -> Mask:
    """Without the runs that are shorter than `frames`."""
    return _widened(~_widened(~mask, frames - 1, 0), 0, frames - 1)


def _some(mask: Mask) -> NDArray[np.intp]:
    frames = np.flatnonzero(mask)
    return frames[:: 1 + len(frames) // _FITTED]


def _whole_frames(blocks: Iterable[Floats]) -> Iterator[Floats]:
    rest = np.zeros((0, 1), np.float32)
    for block in blocks:
        rest = np.concatenate([np.resize(rest, (len(rest), block.shape[1])), block])
        whole = len(rest) - len(rest) % FRAME
        if whole:
            yield rest[:whole]
        rest = rest[whole:]
    yield np.pad(rest, ((0, FRAME - len(rest)), (0, 0)))

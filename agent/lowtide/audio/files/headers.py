"""What a file's own bytes say of its length. FFmpeg trusts a stale header, and hides a cut-off end."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

_CHUNK_ID = re.compile(rb"[A-Za-z_][\w ]{3}")
_UNKNOWN_SIZE = 0x7FFF0000  # and above: what recorders write when they cannot seek back
_TAG = re.compile(rb"\0*(ID3[\2-\4]|TAG|APETAGEX|LYRICSBEGIN)")
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f](.{4})|VBRI\0\x01.{8}(.{4})", re.DOTALL)
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
# How Ogg, FLAC, MP4, Matroska, WMA, CAF, AIFF and Wave64 begin. FFmpeg stumbles where that comes again.
_OPENINGS = (
    *(
        rb"OggS\0\x02\0{8}",
        rb"fLaC[\0\x80]\0\0\x22",
        rb"\0\0\0.ftyp[\w ]{4}",
        rb"\x1aE\xdf\xa3.{1,8}B[\x82\x86]",
    ),
    *(rb"0&\xb2u\x8ef\xcf\x11", rb"caff\0\x01\0\0", rb"FORM.{4}AIF[FC]", rb"riff\.\x91\xcf\x11"),
)
_SEARCHED, _SHORTEST_PART = 1 << 16, 1024  # bytes; the tracks of one Ogg file begin closer together
_LONGEST_OGG_PAGE = 65_307


@dataclass(frozen=True)
class Part:
    """A file, or one of several that were joined end to end."""

    span: range
    seconds: float | None = None  # that it should hold
    stale: bool = False  # its sound goes on past the length in its header


def read_at(file: BinaryIO, start: int, count: int) -> bytes:
    """Leaves the position as it was, since FFmpeg may be reading too."""
    position = file.tell()
    file.seek(max(0, start))
    data = file.read(count)
    file.seek(position)
    return data


def size_of(file: BinaryIO) -> int:
    position, size = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(position)
    return size


def parts(file: BinaryIO) -> Iterator[Part]:
    start, size = 0, size_of(file)
    if opening := next((each for each in _OPENINGS if re.match(each, read_at(file, 0, 16), re.DOTALL)), None):
        size -= 128 * (read_at(file, size - 128, 3) == b"TAG")  # with it, FFmpeg 7 drops a FLAC's last frames
        for at in range(0, size, _SEARCHED):
            for found in re.finditer(opening, read_at(file, at, _SEARCHED + 16), re.DOTALL):
                if at + found.start() > start + _SHORTEST_PART:
                    yield Part(range(start, start := at + found.start()))
    while (head := read_at(file, start, 36))[:4] in (b"RIFF", b"RIFX", b"RF64") and head[8:12] == b"WAVE":
        order: Literal["big", "little"] = "big" if head.startswith(b"RIFX") else "little"
        at, byte_rate, sound = start + 12, 0, None
        while _CHUNK_ID.match(chunk := read_at(file, at, 20)) and not chunk.startswith(b"RIF"):
            length = int.from_bytes(chunk[4:8], order)
            if chunk.startswith(b"data") and not sound:
                if head.startswith(b"RF64"):
                    length = int.from_bytes(head[28:36], order)
                elif length >= _UNKNOWN_SIZE:
                    length = 0
                sound = range(at + 8, at + 8 + length)
            elif chunk.startswith(b"fmt "):
                byte_rate = int.from_bytes(chunk[16:20], order)
            elif at + 8 + length > size:
                break
            at += 8 + length
            at += length % 2 and not _CHUNK_ID.match(read_at(file, at, 4))  # not every writer pads
        if sound is None or not byte_rate:
            break
        joined = chunk.startswith(b"RIF")
        stale = not joined and size - at > byte_rate / 20 and not is_tag(chunk)
        seconds = (size - sound.start if stale else len(sound)) / byte_rate
        yield Part(range(start, at if joined else size), seconds, stale)
        if not joined:
            return
        start = at
    yield Part(range(start, size))


def is_tag(data: bytes) -> bool:
    return bool(_TAG.match(data))


def tags_end(file: BinaryIO, at: int) -> int:
    """Where the tags that start at `at` end: one MP3's last, and the next one's first."""
    while found := _TAG.match(data := read_at(file, at, 4096)):
        at, tag = at + found.start(1), data[found.start(1) :]
        if tag.startswith(b"ID3"):
            at += 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:10])))
        elif tag.startswith(b"APE"):
            at += 32 + (int.from_bytes(tag[12:16], "little") if tag[23:24] >= b"\xa0" else 0)
        else:
            at += 128
    return at


def mp3_frames(data: bytes) -> int:
    """How many frames the Xing or VBRI header in `data` announces, or 0."""
    found = _XING.search(data)
    return int.from_bytes(found[1] or found[2]) if found else 0


def missing_bytes(file: BinaryIO, container: str) -> int:
    """Of the kinds whose duration FFmpeg takes from whatever is left."""
    size, head = size_of(file), read_at(file, 0, 8192)
    if container == "asf" and (at := head.find(_ASF_PROPERTIES)) >= 0:
        return max(0, int.from_bytes(head[at + 40 : at + 48], "little") - size)
    if head.startswith(b"riff"):  # Wave64
        return max(0, int.from_bytes(head[16:24], "little") - size)
    if container == "caf" and (at := head.find(b"data")) >= 0:
        return max(0, at + 12 + int.from_bytes(head[at + 4 : at + 12], signed=True) - size)
    if container == "ogg":
        tail = read_at(file, size - _LONGEST_OGG_PAGE, _LONGEST_OGG_PAGE)
        page = tail[max(0, tail.rfind(b"OggS\0")) :]
        segments = sum(page[26:27])
        length = 27 + segments + sum(page[27 : 27 + segments])
        is_last = page.startswith(b"OggS") and page[5:6] >= b"\4"
        # Bytes after a page that is not the last were sound, or the room that a recorder had reserved for it.
        return (
            max(0, length - len(page))
            if is_last or is_tag(page[length:].strip(b"\0"))
            else abs(length - len(page))
        )
    if container.startswith("mov"):  # in a file of fragments, nothing after a broken one is found
        at = 0
        while _CHUNK_ID.match(box := read_at(file, at, 16), 4):
            length = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
            at = at + length if length >= 8 else size
        return max(0, size - at) if b"mvex" in head else 0
    return 0


def unread_bytes(file: BinaryIO, end: int) -> int:
    """What follows the sound that a header announced, unless it is another chunk."""
    return 0 if _CHUNK_ID.match(read_at(file, end, 12).lstrip(b"\0")) else max(0, size_of(file) - end)

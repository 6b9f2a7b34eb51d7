"""Reads when the notes of a Standard MIDI File begin, and steps over everything else."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import BytesIO

import numpy as np

from agog.errors import AgogError

NOTE_ON, META, SYSTEM = 0x90, 0xFF, 0xF0
TEMPO, END = 0x51, 0x2F  # kinds of meta event
USUAL_TEMPO = 500_000  # microseconds a beat
DATA_BYTES = {0xC0: 1, 0xD0: 1, 0xF1: 1, 0xF2: 2, 0xF3: 1}  # else 2 for a channel, 0 for the system


def read_voices(data: bytes) -> list[list[tuple[float, int]]]:
    """Return the beat and pitch of each note, for each channel of each track."""
    chunks = _chunks(BytesIO(data))
    if not data.startswith(b"MThd") or len(header := next(chunks)[1]) < 6:
        raise AgogError("damaged MIDI (it has no header)")
    count, division = struct.unpack_from(">Hh", header, 2)
    tracks = (body for name, body in chunks if name == b"MTrk")  # readers must skip other chunks
    voices, tempos = defaultdict(list), {0: USUAL_TEMPO}
    for number, track in zip(range(count), tracks, strict=False):
        for tick, status, body in _events(track):
            if status & 0xF0 == NOTE_ON and body[1]:
                voices[number, status].append((tick, min(body[0], 127)))
            elif status == META and body[0] == TEMPO:
                tempos[tick] = int.from_bytes(body[1:4]) or USUAL_TEMPO
    beat_at = _clock(division, tempos)
    return [[(beat_at(tick), pitch) for tick, pitch in voice] for voice in voices.values()]


def _clock(division: int, tempos: dict[int, int]) -> Callable[[int], float]:
    """A negative division is SMPTE's: frames a second, and ticks a frame. Tempos give beats."""
    if division >= 0:
        return lambda tick: tick / max(1, division)
    frames = 30 / 1.001 if division >> 8 == -29 else -(division >> 8)
    starts, lengths = np.array(sorted(tempos.items()), float).T
    rates = 1e6 / (lengths * frames * max(1, division & 0xFF))  # beats a tick
    beats = np.cumsum([0, *np.diff(starts) * rates[:-1]])

    def beat_at(tick: int) -> float:
        at = np.searchsorted(starts, tick, "right") - 1
        return float(beats[at] + (tick - starts[at]) * rates[at])

    return beat_at


def _chunks(file: BytesIO) -> Iterator[tuple[bytes, bytes]]:
    while True:
        name, length = struct.unpack(">4sL", _take(file, 8))
        yield name, _take(file, length)


def _events(track: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield each event's tick, status and data. A meta event's data begins with its kind."""
    file, tick, running = BytesIO(track), 0, 0
    while file.tell() < len(track):
        tick += _number(file)
        if (status := _take(file, 1)[0]) < 0x80:
            if not (status := running):
                raise AgogError("damaged MIDI (an event has no status)")
            file.seek(-1, 1)
        if status < SYSTEM:
            running, body = status, _take(file, DATA_BYTES.get(status & 0xF0, 2))
        elif status in (META, SYSTEM, 0xF7):
            body = _take(file, int(status == META)) + _take(file, _number(file))
        else:
            body = _take(file, DATA_BYTES.get(status, 0))
        if status == META and body[0] == END:
            return
        yield tick, status, body


def _number(file: BytesIO) -> int:
    """Seven bits from each byte, up to one whose top bit is clear."""
    number = 0
    for _ in range(5):
        byte = _take(file, 1)[0]
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            return number
    raise AgogError("damaged MIDI (a number is too long)")


def _take(file: BytesIO, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise AgogError("damaged MIDI (it ends too soon)")
    return data

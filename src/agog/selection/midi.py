"""A MIDI file as notes, one byte each, that do not depend on its key, tempo or instruments."""

import math
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from agog.errors import AgogError
from agog.selection.midi_file import read_voices

SUFFIXES = (".mid", ".midi", ".kar")
PITCH_NAMES = ("C", "C♯", "D", "E♭", "E", "F", "F♯", "G", "A♭", "A", "B♭", "B")
GAPS = 16  # in half-octaves of time, from a chord to 8 beats
FIRST_CODE = 48  # above the bytes that are spaces in a text


class Note(NamedTuple):
    voice: int
    beat: float
    pitch: int
    code: int  # the interval within the octave from the voice's last note, and the time since

    @property
    def name(self) -> str:
        return f"{PITCH_NAMES[self.pitch % 12]}{self.pitch // 12 - 1}"


def read_notes(path: Path) -> list[Note]:
    """Return the notes, one voice after another. A voice is a channel of a track."""
    voices = read_voices(path.read_bytes())
    notes = []
    for voice, played in enumerate(map(sorted, voices)):
        for (earlier, last), (beat, pitch) in pairwise([played[0], *played]):
            code = FIRST_CODE + 12 * _gap(beat - earlier) + (pitch - last) % 12
            notes.append(Note(voice, beat, pitch, code))
    if not notes:
        raise AgogError("a MIDI file with no notes")
    return notes


def encode(notes: list[Note]) -> bytes:
    return bytes(note.code for note in notes)


def _gap(beats: float) -> int:
    return min(GAPS - 1, max(0, round(2 * math.log2(beats)) + 9)) if beats else 0

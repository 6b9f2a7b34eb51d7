import struct

import mido
import numpy as np
import pytest

from agog import AgogError
from agog.selection.midi_file import read_voices

FIRST, SECOND = b"\x00\x90\x3c\x40", b"\x90\x3e\x40"


def chunk(name, body):
    return name + len(body).to_bytes(4) + body


def song(track, division=100, extra=b""):
    header = chunk(b"MThd", struct.pack(">HHH", 0, 1, division))
    return header + extra + chunk(b"MTrk", track + b"\x00\xff\x2f\x00") + extra


@pytest.mark.parametrize(
    "event",
    [b"\xff\x60\x01a", b"\xff\x59\x02\x40\x09", b"\xff\x51\x00", b"\xf0\x02a\xf7", b"\xf7\x01\xf8"],
)
def test_an_event_that_is_no_note_only_takes_its_time(event):
    data = song(FIRST + b"\x32" + event + b"\x32" + SECOND[1:], extra=chunk(b"XFIH", b"MTrk!"))
    assert read_voices(data) == [[(0, 60), (1, 62)]]


@pytest.mark.parametrize(
    ("frames", "tempo", "beat"),
    [(25, b"", 2), (29, b"", 2 * 25 / 29.97), (25, b"\x32\xff\x51\x03\x0f\x42\x40", 1 + 1)],
)
def test_smpte_ticks_are_parts_of_a_second(frames, tempo, beat):
    data = song(FIRST + tempo + b"\x64" + SECOND, (256 - frames) << 8 | 4)
    assert read_voices(data)[0][1][0] == pytest.approx(beat, rel=1e-4)


def test_it_reads_what_mido_writes_and_refuses_any_part_of_it(tmp_path):
    rng, track = np.random.default_rng(0), mido.MidiTrack()
    kinds = ["note_on", "note_off", "program_change", "aftertouch", "pitchwheel", "sysex"]
    track += [mido.Message(rng.choice(kinds), time=int(t)) for t in rng.integers(20000, size=99)]
    mido.MidiFile(tracks=[track, track]).save(tmp_path / "a.mid")
    ticks = np.cumsum([message.time for message in track])
    notes = [(t / 480, 0) for t, each in zip(ticks, track, strict=True) if each.type == "note_on"]
    data = (tmp_path / "a.mid").read_bytes()
    assert read_voices(data) == [notes, notes]
    for length in range(len(data)):
        with pytest.raises(AgogError, match="damaged MIDI"):
            read_voices(data[:length])

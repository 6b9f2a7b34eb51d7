from pathlib import Path

import imageio_ffmpeg
import pytest
from PIL import Image

from agog import AgogError
from agog.report import video


def frames():
    return (Image.new("RGB", (200, 200), (shade, 0, 0)) for shade in range(0, 250, 50))


@pytest.mark.parametrize("name", ["run-12:30", "-y", "a:b/%03d 猫'\n", "long" * 62])
def test_any_name_will_do(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    video.write(path := Path(f"{name}.mp4"), frames(), 10)
    assert list(path.parent.iterdir()) == [path]
    assert imageio_ffmpeg.count_frames_and_secs(path.rename("plain.mp4"))[0] == 5


def test_ffmpegs_failure_is_told_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(AgogError, match=r"ffmpeg could not write .*a\.mp4: status"):
        video.write(path, frames(), -1)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]

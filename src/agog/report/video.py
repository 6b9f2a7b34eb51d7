"""Films a trained agent."""

import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile

import gymnasium as gym
import numpy as np
from PIL import Image

from agog.agents.base import Policy
from agog.checkpoint import replacing
from agog.envs.faults import EnvError
from agog.envs.task import Task
from agog.errors import AgogError, require
from agog.report import pictures
from agog.training.building import derived_seed, one_thread
from agog.training.loading import Loaded
from agog.transitions import batch_of_one

EPISODES = 3
MAX_FRAMES = 1000
MAX_SIDE = 480  # pixels


def check_path(path: Path) -> None:
    """Raise unless a video of this kind can be written."""
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise AgogError(f"a video's file must end in .gif or .mp4, not {path.name!r}")
    if path.suffix.lower() == ".mp4":
        require("imageio_ffmpeg", "video")


def film(run: Loaded, path: Path, episodes: int, seed: int, greedy: bool) -> None:
    """Write a few fresh episodes as the environment draws them, or else as the agent sees them."""
    check_path(path)
    with one_thread(), closing(_drawing(run.config.task)) as env:
        rate = env.metadata.get("render_fps") or 10
        policy = run.policy(seed, greedy)
        frames = _frames(env, policy, min(episodes, EPISODES), derived_seed(seed, 4))
        write(path, islice(frames, MAX_FRAMES), rate)


def _drawing(task: Task) -> gym.Env:
    """Make an env that renders arrays, if it can."""
    env = task.make()
    if env.render_mode == "rgb_array" or "rgb_array" not in env.metadata.get("render_modes", ()):
        return env
    env.close()
    with suppress(EnvError):
        return task.make(render_mode="rgb_array")
    env = task.make()  # a factory need take no arguments
    env.unwrapped.render_mode = "rgb_array"
    return env


def write(path: Path, frames: Iterator[Image.Image], rate: float) -> None:
    """Write RGB frames as a GIF or an MP4, whole or not at all."""
    first = next(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path.resolve()) as partial:
        if path.suffix.lower() == ".gif":
            duration = max(20, 1000 / rate)
            first.save(
                partial, "GIF", save_all=True, append_images=frames, duration=duration, loop=0
            )
        elif trouble := _encode(partial, chain([first], frames), first.size, rate):
            raise AgogError(f"ffmpeg could not write {path}: {trouble}")


def _encode(path: Path, frames: Iterator[Image.Image], size: tuple[int, int], rate: float) -> str:
    """Returns what went wrong, if anything. imageio's own writer never reads ffmpeg's status."""
    program = require("imageio_ffmpeg", "video").get_ffmpeg_exe()
    given = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {rate} -i -"
    # Without `file:`, ffmpeg takes what comes before a colon for a protocol.
    command = [program, *f"-y -v error {given} -pix_fmt yuv420p -f mp4".split(), f"file:{path}"]
    with TemporaryFile() as log:
        ffmpeg = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        assert ffmpeg.stdin is not None
        try:
            for frame in frames:
                data = frame.resize(size).tobytes()
                try:
                    ffmpeg.stdin.write(data)
                except OSError:  # it has stopped, and says why
                    break
        finally:
            with suppress(OSError):
                ffmpeg.stdin.close()
            status = ffmpeg.wait()
        log.seek(0)
        return f"status {status}. {log.read().decode(errors='replace').strip()}" if status else ""


def _frames(env: gym.Env, policy: Policy, episodes: int, seed: int) -> Iterator[Image.Image]:
    def frame(obs: object) -> Image.Image:
        if env.render_mode == "rgb_array":
            picture = Image.fromarray(np.asarray(env.render(), np.uint8)).convert("RGB")
        elif (seen := pictures.draw(policy.observations, batch_of_one(obs), 1)) is not None:
            picture = Image.fromarray(seen[0].repeat(2, 0).repeat(2, 1))
        else:
            raise AgogError(
                "there is nothing to film: the environment has no render mode 'rgb_array', and "
                "its observations are not pictures"
            )
        scale = min(1, MAX_SIDE / max(picture.size))
        width, height = (2 * max(1, round(side * scale / 2)) for side in picture.size)
        return picture.resize((width, height), Image.Resampling.BOX)

    for episode in range(episodes):
        obs, info = env.reset(seed=seed + episode)
        policy.reset()
        reward, done = 0.0, False
        yield frame(obs)
        while not done:
            action = policy(obs, reward, policy.mask_in(info))
            obs, paid, terminated, truncated, info = env.step(action)
            reward, done = float(paid), terminated or truncated
            yield frame(obs)

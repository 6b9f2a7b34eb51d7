"""What a report shows of the experience itself: moments, noise, a replay and visits."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from agog.history import History
from agog.history.reader import Chunk
from agog.report import pictures
from agog.report.reading import Run, spread
from agog.spaces import Layout
from agog.transitions import Transitions, map_leaves
from agog.util.plots import PALETTE

SHOWN = 3  # moments of each sort
CANDIDATES = 12  # among which distinct ones are sought
SEARCHED = 24  # chunks, early and again late
MAX_FRAMES = 400
SHEET_COLUMNS = 20
MAP_BINS = 48
POSITION_NAMES = ("position", "pos", "agent_pos", "agent", "xy", "achieved_goal")


def periods(history: History) -> dict[str, list[Chunk]]:
    """The first and the last fifth of a run."""
    fifth = -(-len(history.chunks) // 5)
    if len(history.chunks) < 4:
        return {"So far": history.chunks}
    # The first chunk's bonuses come from an engine that knew nothing, and the last may be short.
    return {"Early": history.chunks[1 : 1 + fifth], "Late": history.chunks[-1 - fifth :]}


def moments(run: Run, history: History) -> list[dict[str, Any]]:
    """The best-paid and the most boring steps of each period."""
    rows = []
    for period, chunks in periods(history).items():
        steps, bonuses = [np.zeros(0, int)], [np.zeros(0)]
        for chunk in spread(chunks, SEARCHED):
            with run.attempt("Some bonuses are unknown"):
                if (notes := chunk.notes()) is not None:
                    bonuses.append(notes.read("bonus"))
                    steps.append(chunk.start + np.arange(chunk.steps))
        bonus = np.concatenate(bonuses)
        if not bonus.any():
            continue
        ranked = np.concatenate(steps)[np.argsort(bonus, kind="stable")]
        for sort, order in (("best paid", ranked[::-1]), ("most boring", ranked)):
            with run.attempt(f"{period}, the {sort} moments are unknown"):
                title = f"{period}: {sort}"
                rows.append({"title": title, "cards": _distinct(history, order[:CANDIDATES])})
    return rows


def _distinct(history: History, numbers: np.ndarray) -> list[dict[str, Any]]:
    steps, count, layout = history[numbers][:, 0], len(numbers), history.observations
    both = map_leaves(lambda *pair: np.concatenate(pair), steps.obs, steps.next_obs)
    drawn, words = (
        pictures.draw(layout, both, 2 * count),
        pictures.describe(layout, both, 2 * count),
    )
    actions = pictures.describe(history.actions, steps.action, count, everything=True)
    cards: dict[Any, dict[str, Any]] = {}
    for at, bonus in enumerate(history.bonus(numbers)):
        pair = [at, count + at]
        urls = [] if drawn is None else [pictures.data_url(drawn[side]) for side in pair]
        card = {"pictures": urls, "words": [words[side] for side in pair], "action": actions[at]}
        cards.setdefault(str(card), card | {"step": int(numbers[at]), "bonus": float(bonus)})
        if len(cards) == SHOWN:
            break
    return list(cards.values())


def noise(layout: Layout, kept: np.ndarray) -> list[dict[str, Any]]:
    """For each part of the observation, what of it is noise: as a map, or by name."""
    parts = []
    for part, mask in pictures.by_part(layout, ~kept):
        entry = {"name": part.name or "observation", "noisy": int(mask.sum()), "size": mask.size}
        if 0 < mask.sum() < mask.size:
            if pictures.is_grid(part):
                shares = (
                    mask.mean(0) if part.kind == "image" else pictures.plane(part, mask[None])[0]
                )
                entry["map"] = pictures.data_url(pictures.tint(shares, PALETTE[1]))
            else:
                found = np.flatnonzero(mask)
                runs = np.split(found, np.flatnonzero(np.diff(found) > 1) + 1)
                spans = [f"{run[0]}–{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs]
                entry["which"] = ", ".join(spans[:40] + ["…"] * (len(spans) > 40))
        parts.append(entry)
    return parts


def replay(history: History) -> dict[str, Any]:
    """One of the last episodes, a finished one if there is any, frame by frame."""
    envs = len(history.chunks[-1].record().read("flags"))
    # Each env has at most one episode open, so among these is one that has ended.
    latest = range(history.episodes - 1, max(-1, history.episodes - 2 - envs), -1)
    for number in spread(latest, 6):
        numbers = history.episode_steps(number, MAX_FRAMES)
        end = history[numbers[-1]]
        if end.terminated or end.truncated or len(numbers) >= MAX_FRAMES:
            break
    numbers = numbers[:MAX_FRAMES]
    steps, layout, count = history[numbers][:, 0], history.observations, len(numbers)
    frames = map_leaves(lambda a, b: np.concatenate([a[:1], b]), steps.obs, steps.next_obs)
    bonus = np.nan_to_num(history.bonus(numbers)).astype(float)
    actions = pictures.describe(history.actions, steps.action, count, everything=True)
    captions = ["start"] + [
        f"action {action} · bonus {paid:+.3g} · reward {reward:.3g}"
        for action, paid, reward in zip(actions, bonus, steps.reward.astype(float), strict=True)
    ]
    low, high = min(bonus.min(), 0), max(bonus.max(), 0)
    heights = (high - np.r_[0, bonus]) / ((high - low) or 1)
    return {
        "episode": number,
        "step": int(numbers[0]),
        "length": count,
        "ended": bool(steps.terminated[-1] or steps.truncated[-1]),
        "captions": captions,
        "words": pictures.describe(layout, frames, count + 1),
        "trace": " ".join(f"{at},{height:.3f}" for at, height in enumerate(heights)),
        "zero": heights[0],
        "low": low,
        "high": high,
        "sheet": _sheet(pictures.draw(layout, frames, count + 1)),
    }


def _sheet(frames: np.ndarray | None) -> dict[str, Any] | None:
    if frames is None:
        return None
    count, height, width = frames.shape[:3]
    rows = -(-count // SHEET_COLUMNS)
    grid = np.pad(frames, [(0, rows * SHEET_COLUMNS - count), (0, 0), (0, 0), (0, 0)])
    grid = grid.reshape(rows, SHEET_COLUMNS, height, width, 3).swapaxes(1, 2)
    url = pictures.data_url(grid.reshape(rows * height, SHEET_COLUMNS * width, 3))
    return {"url": url, "width": width, "height": height, "columns": SHEET_COLUMNS, "rows": rows}


def visits(history: History) -> dict[str, Any] | None:
    """Maps of where the agent was, in each period, if there are positions."""
    found = {period: _positions(history, chunks) for period, chunks in periods(history).items()}
    found = {period: seen for period, seen in found.items() if len(seen[0])}
    if not found:
        return None
    everywhere = np.concatenate([places for places, _ in found.values()])
    low, high = everywhere.min(0), everywhere.max(0)
    cells = not (everywhere % 1).any() and (high - low).max() < 4 * MAP_BINS
    bins = (high - low + 1).astype(int) if cells else MAP_BINS
    bounds = np.column_stack([low, high]) + np.array([-0.5, 0.5]) * cells
    maps = {}
    for period, (places, _) in found.items():
        counts = np.histogram2d(places[:, 0], places[:, 1], bins, bounds)[0].T
        strength = np.log1p(counts) / np.log1p(counts.max())
        maps[period] = pictures.data_url(pictures.tint(strength[:: 1 if cells else -1], PALETTE[0]))
    source = next(iter(found.values()))[1]
    return {"maps": maps, "low": low, "high": high, "cells": cells, "source": source}


def _positions(history: History, chunks: Sequence[Chunk]) -> tuple[np.ndarray, str]:
    noted = [chunk.notes() for chunk in spread(chunks, 500)]
    places = [notes.read("positions") for notes in noted if notes and "positions" in notes]
    source = "the environment's positions"
    if not places:
        most = 1 + 2**22 // sum(math.prod(part.shape) for part in history.observations.parts)
        for chunk in spread(chunks, 8):
            steps = chunk.start + np.array(spread(range(chunk.steps), most))
            if (seen := _observed_positions(history.observations, history[steps][:, 0])) is None:
                break
            places.append(seen[0])
            source = seen[1]
    joined = np.concatenate([np.zeros((0, 2)), *places])
    return joined[np.isfinite(joined).all(1)], source


def _observed_positions(layout: Layout, steps: Transitions) -> tuple[np.ndarray, str] | None:
    arrays = layout.arrays(steps.next_obs, steps.reward.shape, "next_obs")
    alone = sum(part.name != "noise" for part in layout.parts) == 1
    for part, values in zip(layout.parts, arrays, strict=True):
        name = part.name or "the observation"
        named = bool(part.path) and str(part.path[-1]).lower() in POSITION_NAMES
        if part.name == "noise" or not (named or alone):
            continue
        if part.shape == (2,) or (named and part.shape == (3,)):
            return values[:, :2], f"the first two values of {name}"
        if part.kind == "categories" and not part.shape:
            states = int(part.high[0] - part.low[0] + 1)
            if (side := math.isqrt(states)) ** 2 == states > 4:
                rows, columns = np.divmod(values - part.low[0], side)
                return np.column_stack([columns, rows]), f"{name}, read as rows of {side} cells"
    return None

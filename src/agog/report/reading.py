"""Gathers what can be read of a run, and notes what cannot."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from agog.checkpoint.run_folder import RunFolder
from agog.engine.diagnostics import diagnose
from agog.errors import AgogError
from agog.history import History
from agog.spaces import Layout

T = TypeVar("T")
MIN_EPISODES = 20


def spread(items: Sequence[T], most: int) -> list[T]:
    """Pick at most this many items, evenly, from the first to the last."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items)), dtype=int)]


class Run:
    """A folder of `agog train`, or a history that another trainer left.

    Attributes:
        rows: Figures over time, each with `steps`. Only finite numbers are kept.
        missing: What could not be read, in words.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise AgogError(f"{path} is not a folder of a run or of a history")
        self.name, self.folder = str(path), RunFolder(path)
        self.missing: list[str] = []
        self.settings: dict[str, Any] = {}
        self.history: History | None = None
        self.discoveries: list[dict[str, Any]] = []
        rows = self.folder.read_metrics()
        with self.attempt("Moments, the replay and the map need a history"):
            self.history = History(path)
            self.missing += self.history.problems
        if self.history is not None and self.history.path == path:
            self.settings = {"reward": self.history.reward_name}
        else:
            with self.attempt("The settings are unknown"):
                self.settings = self.folder.read_settings()
        if self.history is not None:
            noted = self._read_notes(self.history)
            rows = rows or noted
        elif self.folder.discoveries_path.exists():
            with self.attempt("The discoveries are unknown"):
                self.discoveries = self.folder.read_discoveries()
        self.rows = [{key: value for key, value in row.items() if _finite(value)} for row in rows]
        # A row holds only what its rollout measured, and None where a figure no longer stands.
        merged = {key: value for row in rows for key, value in row.items()}
        self.last = {key: value for key, value in merged.items() if _finite(value)}
        if not self.rows:
            self.missing.append("No figures have been logged, so there are no curves")
        self.diagnosis: dict[str, str] = {}
        with self.attempt("There is no diagnosis"):
            self.diagnosis = diagnose(self.last)

    @contextmanager
    def attempt(self, loss: str) -> Iterator[None]:
        """Note a failure to read, and go on."""
        try:
            yield
        except (ValueError, OSError, KeyError) as error:
            cause = f"the figure {error} is missing" if isinstance(error, KeyError) else error
            self.missing.append(f"{loss}: {cause}")

    def _read_notes(self, history: History) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        segment, earlier = None, 0.0
        for chunk in history.chunks:
            if (notes := chunk.notes()) is None:
                continue
            if chunk.segment is not segment:  # each has a clock of its own
                segment, earlier = chunk.segment, rows[-1]["seconds"] if rows else 0.0
            figures = notes.facts["figures"]
            when = {"steps": chunk.start + chunk.steps, "seconds": earlier + notes.facts["seconds"]}
            total = figures.get("recent_episode_return", figures.get("episode_return"))
            rows.append({**figures, "return": total, **when})
            self.discoveries += notes.facts["discoveries"]
        return rows

    def curve(self, x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have both figures, as two arrays."""
        rows = [row for row in self.rows if x in row and y in row]
        if y in ("success", "return"):  # the first few episodes say little
            rows = [row for row in rows if row.get("episodes", np.inf) >= MIN_EPISODES] or rows
        pairs = np.array([(row[x], row[y]) for row in rows], float)
        return pairs.reshape(-1, 2)[:, 0], pairs.reshape(-1, 2)[:, 1]

    def noise_mask(self) -> tuple[Layout, np.ndarray] | None:
        """The observation's layout, and which pooled components were last judged not noise."""
        if self.history is not None:
            for chunk in self.history.chunks[:-4:-1]:
                if (notes := chunk.notes()) is not None and "kept" in notes:
                    return self.history.observations, notes.read("kept")
        elif self.folder.has_checkpoint():
            engine = self.folder.load()["curiosity"]
            if engine["monitor"]["kept"] is not None:
                return Layout.from_description(engine["observations"]), engine["monitor"]["kept"]
        return None

    def recipe(self) -> dict[str, Any]:
        """What runs must share to count as seeds of one experiment."""
        if "task" not in self.settings:
            known = self.settings.get("reward")
            return {"run": self.name} | ({"reward": known} if known else {})
        chosen = {key: self.settings.get(key) for key in ("reward", "agent", "success")}
        recipe = {**chosen, **self.settings["task"], **self.settings.get("overrides", {})}
        return {key: value for key, value in recipe.items() if value not in (None, {})}


def _finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def group(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Put seeds together. A group is named by its reward and by what sets it apart."""
    recipes = [run.recipe() for run in runs]
    trained = [recipe for recipe in recipes if "env" in recipe]
    groups: dict[str, list[Run]] = {}
    for run, recipe in zip(runs, recipes, strict=True):
        words = []
        for key, value in recipe.items():
            if key in ("run", "reward"):
                words.append(str(value))
            elif key in ("env", "noise", "agent"):
                words += [str(value)] * any(other.get(key) != value for other in trained)
            else:
                # Some defaults follow from the reward or the agent, which the name already gives.
                peers = [r for r in recipes if all(r.get(k) == recipe.get(k) for k in _KINDS)]
                words += [f"{key}={value}"] * any(other.get(key) != value for other in peers)
        groups.setdefault(", ".join(words), []).append(run)
    return groups


_KINDS = ("env", "reward", "agent")

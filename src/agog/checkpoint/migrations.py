"""Brings the state of an older file up to date, so that classes read one format alone.

A step knows stored data only, and never today's classes, which may have changed since.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from agog.checkpoint.state import FRESH

Step = Callable[[dict[str, Any]], None]
WONDER = "judge", "recurrence", "usual_miss"  # the keys by which its state is known
# In version 4: the other keys by which a part is known, and its old and new names.
RENAMED = (
    (("monitor",), {"grain": "hasher", "recall": "episodic_counts"}),
    (("network", "updates"), {"grain": "hasher"}),
    (("code",), {"grain": "hasher"}),
    (("trail",), {"grain_sum": "hasher_sum"}),
    (("steps",), {"momentum": "exp_avg", "power": "exp_avg_sq"}),
    (("prize",), {"pay_mean": "intrinsic_mean", "pay_power": "intrinsic_mean_square"}),
    (("owed",), {"flat_pay": "flat_intrinsic"}),
    (("waiting",), {"usual_pay": "usual_intrinsic"}),
)


def migrate(kind: str, state: dict[str, Any], found: int, wanted: int) -> None:
    """Change `state`, from a file of version `found`, into that of version `wanted`."""
    for version in range(found, wanted + 1):
        for step in MIGRATIONS.get(kind, {}).get(version, ()):
            step(state)


def _holding(state: Any, *keys: str) -> Iterator[dict[str, Any]]:
    """Every dict with these keys, however deep in a sum or in another reward."""
    if isinstance(state, dict):
        if all(key in state for key in keys):
            yield state
        state = list(state.values())
    for item in state if isinstance(state, list) else ():
        yield from _holding(item, *keys)


def _add_repeats(engine: dict[str, Any]) -> None:
    for wonder in _holding(engine["reward"], *WONDER):
        wonder.setdefault("repeats", FRESH)


def _add_recent_cells(engine: dict[str, Any]) -> None:
    for table in _holding(engine["reward"], "model"):
        if isinstance(table["model"], dict) and table["model"].keys() == {"counts", "summaries"}:
            table.setdefault("lately", [])


def _unwrap_memories(engine: dict[str, Any]) -> None:
    """An episode's memory was overwritten from 512 on. Now only that of a wide space is."""
    for memory in _holding(engine["memory"], "categories", "reals", "codes", "counts"):
        width = memory["categories"].shape[2] + memory["reals"].shape[2]
        if memory["codes"].shape[1] == 512 and width <= 256:
            memory["counts"] = np.minimum(memory["counts"], 512)


def _add_changes(engine: dict[str, Any]) -> None:
    for wonder in _holding(engine["reward"], *WONDER):
        wonder.setdefault("changes", FRESH)


def _forget_binned_changes(engine: dict[str, Any]) -> None:
    """The first files of version 3 counted each real in 31 bins, where later ones have two."""
    if not (reals := len(engine["grain"]["fineness"])):
        return
    values, actions = (_category_sizes(engine[name]) for name in ("observations", "actions"))
    classes = min(1 + sum(actions) - len(actions), 16)
    first, later = (min((sum(values) + bins * reals) * classes, 2**18) for bins in (31, 2))
    for wonder in _holding(engine["reward"], *WONDER, "changes"):
        if later != first == len(wonder["changes"].get("counts", ())):
            wonder["changes"] = FRESH


def _category_sizes(space: list[dict[str, Any]]) -> list[int]:
    ranges = [part["high"] - part["low"] + 1 for part in space if part["kind"] == "categories"]
    return [int(size) for sizes in ranges for size in sizes]


def _add_reward_size(engine: dict[str, Any]) -> None:
    """A task that had only costs was taken to pay in units of 1."""
    scale = engine["scale"]
    scale.setdefault("size", scale["prize"] or float(scale["cost"] > 0))
    scale.setdefault("toll", 0.0)


def _add_pending_bonus(engine: dict[str, Any]) -> None:
    """It was not kept, and serves only the next update's figures."""
    if engine["pending"] is not None:
        engine["pending"].append(np.zeros_like(engine["pending"][1]))


def _rename_keys(state: dict[str, Any]) -> None:
    for others, names in RENAMED:
        for part in list(_holding(state, *others, *names)):
            part.update({new: part.pop(old) for old, new in names.items()})
    for part in list(_holding(state, "code")):  # as in `wonder`, `deir` and `etd`
        if isinstance(part["code"], dict) and part["code"].keys() & {"optimiser", "fitter"}:
            part["embedding"] = part.pop("code")


def _move_noise_filter(engine: dict[str, Any]) -> None:
    """It was `wonder`'s. One inside `factorial` judged the bits of a code, so it is dropped."""
    wonders = list(_holding(engine["reward"], *WONDER))
    filters = {id(wonder): wonder.pop("judge") for wonder in wonders}
    on = bool(wonders) and engine["options"].get("judge", True)
    for factorial in _holding(engine["reward"], "form", "hasher"):
        factorial["hasher"]["kept"] = np.ones_like(factorial["hasher"]["kept"])
        filters.pop(id(factorial["form"]), None)
    engine["noise_filter"] = [*filters.values(), FRESH][0] if on else None
    engine["options"] |= {"noise_filter": on, "bonus_keys": None, "encoder": None}


def _add_remembered_images(engine: dict[str, Any]) -> None:
    for memory in _holding(engine["memory"], "categories", "reals", "codes", "counts"):
        memory["images"] = []


def _add_other_marks(run: dict[str, Any]) -> None:
    run.setdefault("other_marks", [])


def _add_validation(run: dict[str, Any]) -> None:
    """The last policy is the only one, and it learned in the task's own unit."""
    run["episodes"] = {"episodes": run.pop("scoreboard")["episodes"], "longest": 0}
    run["rule"] = {"flag": "", "sparse": None, "costs": False}
    run["unit"] = {"size": float(run["curiosity"]["scale"]["size"] > 0)}
    run["validator"] = {"steps": 0, "seconds": 0.0, "best": None}


def _add_masked(run: dict[str, Any]) -> None:
    run["masked"] = False


def _add_run_options(settings: dict[str, Any]) -> None:
    """Masks were ignored, so the policy has never been kept to one."""
    new = dict.fromkeys(("network", "encoder", "bonus_keys"))
    for name, value in (new | {"workers": 0, "action_masks": False}).items():
        settings.setdefault(name, value)


def _keep_atari_as_it_was(settings: dict[str, Any]) -> None:
    """Only ALE/ ids were preprocessed, and their time limit counted frames, four to an action."""
    module, _, name = settings["task"]["env"].rpartition(":")
    kwargs = settings["task"]["env_kwargs"]
    if "obs_type" in kwargs:
        return
    if name.startswith("ALE/"):
        if (kwargs.get("max_episode_steps") or 0) > 0:
            kwargs["max_episode_steps"] = -(-kwargs["max_episode_steps"] // 4)
    elif module.partition(".")[0] == "ale_py":
        kwargs["obs_type"] = "rgb"


def _add_cues(run: dict[str, Any]) -> None:
    for ppo in _holding(run["agent"], "network", "hasher", "updates"):
        ppo.setdefault("cues", FRESH)


def _drop_machine(job: dict[str, Any]) -> None:
    """A search's addresses are worked out again."""
    for name in ("code", "budgets", "heap"):
        (job["work"]["search"] or {}).pop(name, None)


def _engine(version: int) -> Step:
    """The steps of the engine of this version, for a run checkpoint that holds one."""
    return lambda run: migrate("curiosity engine", run["curiosity"], version, version)


# By kind and version: what a file of that version, or of an older one, needs.
MIGRATIONS: dict[str, dict[int, tuple[Step, ...]]] = {
    "curiosity engine": {
        1: (_add_repeats, _add_recent_cells, _unwrap_memories),
        2: (_add_changes,),
        3: (
            _forget_binned_changes,
            _add_reward_size,
            _add_pending_bonus,
            _rename_keys,
            _move_noise_filter,
            _add_remembered_images,
        ),
    },
    "run checkpoint": {
        1: (_add_other_marks, _engine(1)),
        2: (_engine(2),),
        3: (_engine(3), _add_validation, _add_masked, _rename_keys, _add_cues),
    },
    "run settings": {1: (_add_run_options, _keep_atari_as_it_was)},
    "solve": {1: (_drop_machine,)},
}

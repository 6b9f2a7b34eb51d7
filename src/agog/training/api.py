"""`agog.train`: turns a user's options into a run."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agog.agents.base import Policy
from agog.checkpoint import capture
from agog.checkpoint.run_folder import RunFolder
from agog.envs.task import Task
from agog.errors import AgogError, unknown
from agog.training import run as runs
from agog.training.config import PARTS, Limits, RunConfig, task_again
from agog.training.loading import Loaded, load_run
from agog.training.loop import Watcher
from agog.training.options import OPTIONS, gather
from agog.training.process_group import ProcessGroup, launched

LIMITS = tuple(entry.name for entry in fields(Limits))
TASK = "env_kwargs", "noise", "keys", "sparse"
FIXED = "seed", "bonus_keys"
CHANGEABLE = (  # by a resume
    *("success", "threads", "workers", "backend", "device"),
    *("history", "tensorboard", "action_masks"),
)


class TrainedRun(os.PathLike):
    """What `train` returns. It serves wherever a run's folder does.

    Attributes:
        summary: The JSON of `agog train`.
        path: The run's folder.
    """

    def __init__(self, summary: dict[str, Any], config: RunConfig) -> None:
        self.summary, self.path, self._config = summary, Path(summary["run"]), config
        self._absolute = self.path.absolute()

    def __fspath__(self) -> str:
        return str(self._absolute)

    def __repr__(self) -> str:
        figures = (f"{name}={self.summary[name]!r}" for name in ("steps", "success", "return"))
        return f"TrainedRun({str(self.path)!r}, {', '.join(figures)})"

    @cached_property
    def policy(self) -> Policy:
        """The best policy, as `load_policy` gives it. It remembers the env and the classes."""
        return self.load().policy()

    def load(self, last: bool = False) -> Loaded:
        loaded = load_run(self, last, self._config.classes, imports=True)
        return loaded._replace(config=replace(loaded.config, task=self._config.task))


def train(
    env: Any = None,
    *,
    steps: float | str | None = None,
    minutes: float | None = None,
    until_success: float | None = None,
    until_return: float | None = None,
    seed: int | None = None,
    out: str | os.PathLike | None = None,
    resume: str | os.PathLike | None = None,
    callback: Callable[[dict[str, Any]], Any] | None = None,
    config: str | os.PathLike | None = None,
    agent: str | type | None = None,
    reward: str | type | None = None,
    network: str | type | None = None,
    encoder: str | type | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    keys: Sequence[str] | None = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> TrainedRun:
    """Train an agent, as `agog train` does. Each of its flags is a keyword, with its default.

    Ctrl-C and SIGTERM save the run, and then raise `KeyboardInterrupt`.

    Args:
        env: An id, `module:Id`, `module:callable`, a class, a factory, or a vector environment.
        resume: Go on with the run in this folder. Give again what was given as an object.
        callback: Gets each row of metrics, as a dict. It stops the run by returning False.
        config: A TOML file of these keywords, which those given here override.
        agent: A name, `module:Class` or a class. So are `reward`, `network` and `encoder`.
        set: Settings by name, as with `--set`.
        options: The other flags, and any setting, such as `learning_rate=3e-4`.
    """
    keywords = dict(locals())
    for name in ("options", "callback", "config"):
        del keywords[name]
    if callback is not None and not callable(callback):
        raise AgogError(f"callback must be a function of one row of metrics, not {callback!r}")
    given = gather(keywords | options, config)
    with launched() as group:
        run = start(given, None if callback is None else lambda _, row: callback(dict(row)), group)
    if run.summary["interrupted"]:  # or a loop over seeds would go on to the next
        raise KeyboardInterrupt(f"the run is saved in {run.path}")
    return run


def start(options: Mapping[str, Any], watch: Watcher | None, group: ProcessGroup) -> TrainedRun:
    """Carry out what `gather` returned."""

    def among(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names if name in options}

    loose = {name: value for name, value in options.items() if name not in OPTIONS}
    limits, settings = among(*LIMITS), {**options["set"], **loose}
    if "resume" in options:
        config = _resumed(options, group)
        config = replace(config, limits=Limits(**limits) if limits else config.limits)
    elif "env" in options:
        task = Task.of(options["env"], **among(*TASK))
        config = RunConfig(task, Limits(**limits), overrides=settings, **among(*FIXED))
        config = config.with_parts(among(*PARTS))
    else:
        raise AgogError("name an environment, such as MiniGrid-DoorKey-8x8-v0, or give --resume")
    config = replace(config, **among(*CHANGEABLE))
    if strays := loose and sorted(loose.keys() - (known := config.setting_names())):
        raise unknown("option", strays[0], [*OPTIONS, "callback", "config", *known])
    if "resume" not in options:
        return TrainedRun(runs.train(config, options.get("out"), watch, group), config)
    _refuse(_differing(settings, config.overrides))
    changes = {entry.name: getattr(config, entry.name) for entry in fields(config)}
    summary = runs.resume(options["resume"], watch=watch, group=group, **changes)
    return TrainedRun(summary, config)


def _resumed(options: Mapping[str, Any], group: ProcessGroup) -> RunConfig:
    """The stored plan, with what was given again. What is fixed may be repeated, not changed."""
    folder, env = RunFolder(options["resume"]), options.get("env")
    fixed = {name: options[name] for name in (*FIXED, *TASK) if name in options}
    if "out" in options and Path(options["out"]).resolve() != folder.path.resolve():
        _refuse(["out"])
    if not group.from_leader(folder.settings_path.exists):
        _refuse([*fixed])
    settings = group.from_leader(folder.read_settings)
    config = RunConfig.from_json(settings)
    if isinstance(earlier := options["resume"], TrainedRun):
        config = replace(config, task=earlier._config.task, classes=earlier._config.classes)
    if fixed.get("sparse") is True and config.task.sparse:  # it may hold the flag's key
        del fixed["sparse"]
    if not config.task.named:
        fixed.pop("env_kwargs", None)
    elif isinstance(env, str):
        fixed["env"] = env
    elif env is not None:  # the fast back ends serve only ids
        config = replace(config, backend="auto")
    _refuse(_differing(fixed, {**vars(config), **vars(config.task)}))
    task = task_again(config.task, env, options.get("env_kwargs"))
    if config.workers and not task.suits_workers:  # it is now given already made
        config = replace(config, workers=0)
    return replace(config, task=task).given_again({k: options[k] for k in PARTS if k in options})


def _differing(given: Mapping[str, Any], stored: Mapping[str, Any]) -> list[str]:
    # JSON has made lists of tuples.
    return [name for name in given if capture(given[name]) != capture(stored.get(name))]


def _refuse(clashes: list[str]) -> None:
    if clashes:
        raise AgogError(f"--resume keeps the run's own settings; leave out: {', '.join(clashes)}")

"""`agog.export`."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

from agog.agents.policy import Policy
from agog.agents.ppo.actor import PLAYING_TEMPERATURE, Actor
from agog.checkpoint import replacing
from agog.errors import AgogError
from agog.exporting.check import disagreement
from agog.exporting.formats import FORMATS
from agog.exporting.graph import Graph, Port
from agog.training.api import TrainedRun
from agog.training.loading import load_run


def export(
    run: str | os.PathLike | Policy,
    out: str | os.PathLike,
    *,
    sample: bool = False,
    last: bool = False,
    network: str | type | None = None,
) -> dict[str, Any]:
    """Write a PPO policy to a file that runs without agog. Returns its inputs and outputs.

    The file is first played beside the policy, and is kept only if they act alike.

    Args:
        run: A run's folder, what `train` returned, or a policy.
        out: A file that ends in `.onnx`, or in `.pt2` for `torch.export`.
        sample: Add an input `noise`, with which actions are drawn as `load_policy` draws them.
            Otherwise they are the likeliest.
        last: Export the policy that training ended with, even if an earlier one was better.
        network: The class that the run was trained with, if it was given as an object.
    """
    if not isinstance(out, str | os.PathLike) or (path := Path(out)).suffix not in FORMATS:
        raise AgogError(f"cannot export to {out}: end it in .onnx, or in .pt2 for torch.export")
    kind = FORMATS[path.suffix]()
    if path.exists() and not (path.is_file() and kind.recognises(path)):
        raise AgogError(f"{path} exists and is not an export of agog's. Move it, or name another")
    actor = _actor(_policy(run, last, network))
    actor.temperature = PLAYING_TEMPERATURE if sample else 0.0
    graph = Graph(actor, sample)
    ports = {"inputs": _described(graph.inputs), "outputs": _described(graph.outputs)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        try:
            kind.write(graph, partial, ports)
            runner = kind.runner(partial)
            # Rounding can turn a near tie either way, but hardly in two trials.
            fault = disagreement(graph, runner, 0) and disagreement(graph, runner, 1)
        except (AgogError, OSError):
            raise
        except Exception as error:
            raise _untraceable(error, path) from error
        if fault:
            raise AgogError(
                f"the export does not act as the policy does, so nothing was written: {fault}. A "
                "network must draw no random numbers, and must keep all that changes in its state"
            )
    return {"file": str(path), **ports}


def _policy(run: Any, last: bool, network: str | type | None) -> Policy:
    if isinstance(run, Policy):
        if last or network is not None:
            raise AgogError("last and network are for loading a run, and this is a policy already")
        return run
    if isinstance(run, TrainedRun) and network is None:
        return run.load(last).policy()
    if not isinstance(run, str | os.PathLike):
        raise AgogError(f"export takes a run or a policy, not {type(run).__name__}")
    return load_run(run, last, {"network": network}, imports=True).policy()


def _actor(policy: Policy) -> Actor:
    """A copy, so that the check leaves the caller's episode alone."""
    if type(policy) is not Actor:
        raise AgogError(
            "only the policies of the agent 'ppo' can be exported. Train with --agent ppo, or play "
            "this one with agog.load_policy"
        )
    if policy.inputs is not None and policy.inputs.hasher is not None:
        raise AgogError(
            "this policy was trained with see_compressor=true (the default of release 0.1), so it "
            "reads a table of the episode's counts, which no export can hold. Train again without "
            "that setting, or play this one with agog.load_policy"
        )
    if policy.num_envs != 1 or policy.device.type != "cpu":
        raise AgogError("export takes a policy as load_policy gives it: for one env, on the CPU")
    return deepcopy(policy, {id(policy.origin): None})


def _described(ports: list[Port]) -> dict[str, Any]:
    return {port.name: {"dtype": port.dtype, "shape": ["batch", *port.shape]} for port in ports}


def _untraceable(error: BaseException, path: Path) -> AgogError:
    while error.__cause__ is not None:
        error = error.__cause__
    cause = " ".join(str(error).split("\n\n")[0].splitlines()[:3])
    other = "; .pt2 takes more operations than ONNX" if path.suffix == ".onnx" else ""
    return AgogError(
        f"the network could not be exported. {type(error).__name__}: {cause}\nIt must not branch "
        f"on a tensor's values or use NumPy, and must write x.shape[0] for len(x){other}"
    )

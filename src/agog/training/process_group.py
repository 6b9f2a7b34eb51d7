"""The processes that `torchrun` started for one run, and how they talk."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from agog import checkpoint
from agog.errors import AgogError

MESSAGE = "message between processes", 1
LENGTH_BYTES = 8

Message = Mapping[str, Any]
Result = TypeVar("Result")


class ProcessGroup:
    """By default, one process by itself. The first process leads, and owns the run's folder."""

    def __init__(self, rank: int = 0, size: int = 1, local_rank: int = 0) -> None:
        self.rank, self.size, self.local_rank = rank, size, local_rank
        self.leads = rank == 0
        self._room = LENGTH_BYTES

    def device(self, name: str) -> str:
        """The processes of one machine take its GPUs in turn."""
        if name == "cuda" and self.size > 1 and torch.cuda.is_available():
            return f"cuda:{self.local_rank % torch.cuda.device_count()}"
        return name

    def gather(self, message: Message) -> list[Message]:
        """Return every process's message, in order. A message is arrays and JSON values."""
        if self.size == 1:
            return [message]
        data = checkpoint.dumps(*MESSAGE, message)
        data = len(data).to_bytes(LENGTH_BYTES) + data
        fitted = False
        while not fitted:
            own = bytearray(data[: self._room].ljust(self._room))
            rows = torch.empty(self.size, self._room, dtype=torch.uint8)
            _talk(distributed.all_gather, list(rows), torch.frombuffer(own, dtype=torch.uint8))
            lengths = [int.from_bytes(row[:LENGTH_BYTES]) for row in rows.numpy()]
            fitted = LENGTH_BYTES + max(lengths) <= self._room
            # Guessing the room from the last messages spares a round trip to ask for lengths.
            self._room = max(lengths) * 9 // 8 + 99
        return [
            message
            if rank == self.rank
            else checkpoint.loads(*MESSAGE, row[LENGTH_BYTES:][:length].tobytes())
            for rank, (row, length) in enumerate(zip(rows.numpy(), lengths, strict=True))
        ]

    def from_leader(self, work: Callable[[], Result]) -> Result:
        """Only the leader does `work`. All get its result, or stop at its mistake."""
        try:
            result = work() if self.leads else None
        except (AgogError, OSError) as error:
            self.gather({"mistake": str(error)})
            raise
        message = self.gather({"result": result})[0]
        if "mistake" in message:
            raise AgogError(message["mistake"])
        return message["result"]

    @torch.no_grad()
    def average(self, tensors: Sequence[Tensor]) -> None:
        """Give each float32 tensor, on any device, its mean over the processes."""
        flat = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
        _talk(distributed.all_reduce, flat)
        means = flat.to(tensors[0].device).div_(self.size).split([t.numel() for t in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))


ALONE = ProcessGroup()


@contextmanager
def launched() -> Iterator[ProcessGroup]:
    """Join the other processes, if `torchrun` started several."""
    # A PyTorch built without `distributed` has nothing in that module but `is_available`.
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield ALONE
        return
    if not (distributed.is_available() and distributed.is_gloo_available()):
        raise AgogError("this PyTorch was built without distributed or gloo: train in one process")
    group = ProcessGroup(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))
    with ExitStack() as undo:
        _keep_to_a_core(group.local_rank, int(os.environ["LOCAL_WORLD_SIZE"]), undo)
        if not distributed.is_initialized():  # a user's script may have joined by itself
            # One exchange for each rollout is too little for a GPU's own links to matter.
            distributed.init_process_group("gloo")
            undo.callback(distributed.destroy_process_group)
        yield group


def _keep_to_a_core(local_rank: int, processes: int, undo: ExitStack) -> None:
    """With a process for each core, one's helper threads would only interrupt the others."""
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) == processes:
        os.sched_setaffinity(0, {cores[local_rank]})
        undo.callback(os.sched_setaffinity, 0, cores)


def _talk(collective: Callable[..., Any], *tensors: Any) -> None:
    try:
        collective(*tensors)
    except RuntimeError as error:
        raise AgogError(
            "another process of this run has stopped. Go on from the last checkpoint with --resume"
        ) from error

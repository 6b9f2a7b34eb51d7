"""The kinds of file: how each is written, recognised and run."""

import json
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agog.errors import require
from agog.exporting.graph import Graph

MARK = "agog.json"  # the key of the ports' description, which also marks a file as an export

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Arrays]


class Program:
    """A `torch.export` archive."""

    def write(self, graph: Graph, path: Path, description: dict) -> None:
        with path.open("wb") as file, _quiet():
            torch.export.save(_traced(graph), file, extra_files={MARK: json.dumps(description)})

    def recognises(self, path: Path) -> bool:
        if not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(f"/{MARK}") for name in archive.namelist())

    def runner(self, path: Path) -> Runner:
        with path.open("rb") as file, _quiet():
            module = torch.export.load(file).module()

        @torch.no_grad()
        def run(given: Arrays) -> Arrays:
            results = module({name: torch.tensor(values) for name, values in given.items()})
            return {name: values.numpy() for name, values in results.items()}

        return run


class Onnx:
    """One file, with the weights inside."""

    def __init__(self) -> None:
        self.onnx, self.runtime, _ = (
            require(module, "onnx") for module in ("onnx", "onnxruntime", "onnxscript")
        )

    def write(self, graph: Graph, path: Path, description: dict) -> None:
        with _quiet():
            program = torch.onnx.export(_traced(graph), dynamo=True, verbose=False)
        assert program is not None
        # The exporter would put our names beside its own, with which they may clash.
        found: Any = program.model.graph
        inner = [value for node in found for value in node.outputs]
        for value in [*inner, *found.initializers.values()]:
            value.name = f"/{value.name}"
        ports = zip([*found.inputs, *found.outputs], graph.inputs + graph.outputs, strict=True)
        for value, port in ports:
            value.name, value.shape[0] = port.name, "batch"
        for node in found:
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.model.metadata_props[MARK] = json.dumps(description)
        path.write_bytes(program.model_proto.SerializeToString())

    def recognises(self, path: Path) -> bool:
        try:
            model = self.onnx.load_from_string(path.read_bytes())
        except Exception:  # protobuf's own
            return False
        return any(entry.key == MARK for entry in model.metadata_props)

    def runner(self, path: Path) -> Runner:
        options = self.runtime.SessionOptions()
        options.intra_op_num_threads = 1
        session = self.runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda given: dict(zip(names, session.run(names, given), strict=True))


FORMATS: dict[str, type[Onnx | Program]] = {".onnx": Onnx, ".pt2": Program}


def _traced(graph: Graph) -> torch.export.ExportedProgram:
    example = {
        port.name: torch.zeros(3, *port.shape, dtype=getattr(torch, port.dtype))
        for port in graph.inputs
    }
    sizes = ({name: {0: torch.export.Dim.DYNAMIC} for name in example},)
    with torch.enable_grad():  # without, layers take quick paths that cannot be traced
        return torch.export.export(graph, (example,), dynamic_shapes=sizes, strict=False)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of packages that are not needed, and of their own insides."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)

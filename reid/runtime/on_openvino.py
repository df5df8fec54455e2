"""OpenVINO as a runner, for CPUs."""

import hashlib
import os
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

import numpy as np
import openvino as ov
from filelock import FileLock

from reid.crops import Floats, Pixels
from reid.runtime.contract import Network, Options

CONVERSION_VERSION = 3
"""Raise this when conversion changes, so that cached models are made again."""

SHAPES_KEPT = 4
CPU_SETTINGS = {
    # One core per call, and calls side by side: small networks scale poorly across cores.
    "PERFORMANCE_HINT": "THROUGHPUT",
    "ENABLE_CPU_PINNING": False,
}

# OpenVINO sets up its NumPy bridge on first use, and two threads doing so at once deadlock.
ov.Tensor(np.zeros(1, np.uint8)).data.sum()


class _Compiled:
    """Keeps its idle requests, so that calls reuse their buffers."""

    def __init__(self, model: ov.CompiledModel) -> None:
        self._model = model
        self.idle: list[ov.InferRequest] = []

    def take(self) -> ov.InferRequest:
        try:
            return self.idle.pop()
        except IndexError:
            return self._model.create_infer_request()


class OpenVinoRunner:
    def __init__(self, network: Network, options: Options) -> None:
        self._core = ov.Core()
        self._model = self._core.read_model(path := _converted(network, options))
        # Reading a compilation back takes a third of the time. It suits only one processor.
        processor = self._core.get_property("CPU", "FULL_DEVICE_NAME").encode()
        compiled = path.with_name(hashlib.sha256(processor).hexdigest()[:8])
        self._cache_lock: AbstractContextManager[object] = nullcontext()
        if os.access(path.parent, os.W_OK):
            self._core.set_property({"CACHE_DIR": str(compiled)})
            self._cache_lock = FileLock(path.with_name("lock"))
        is_int8 = any(op.get_type_name() == "FakeQuantize" for op in self._model.get_ops())
        self.description = f"OpenVINO on the CPU, {'int8' if is_int8 else 'float32'}"
        self._in_bfloat16 = (
            is_int8
            and network.bears_bfloat16
            and "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        )
        self.description += " and bfloat16" if self._in_bfloat16 else ""
        self._batch_sizes = network.cpu_batch_sizes
        self.batch_size = self._batch_sizes[0]
        self.parallel_calls: int = self._core.get_property("CPU", "RANGE_FOR_STREAMS")[1]
        if options.cores:
            self.parallel_calls = min(self.parallel_calls, options.cores)
            self._core.set_property("CPU", {"INFERENCE_NUM_THREADS": self.parallel_calls})
        self._compile = lru_cache(SHAPES_KEPT)(self._compile_anew)
        self._compiling = threading.Lock()

    def prepare(self, height: int, width: int) -> None:
        for count in self._batch_sizes:
            self(np.zeros((count, height, width, 3), np.uint8))

    def __call__(self, images: Pixels) -> Floats:
        started = []
        while len(images):
            count = next(size for size in self._batch_sizes if size <= len(images))
            batch, images = images[:count], images[count:]
            compiled = self._compiled_for(batch.shape)
            started.append((compiled, request := compiled.take()))
            if len(images):
                request.start_async(batch, share_inputs=True)
            else:  # This thread would only wait.
                request.infer(batch, share_inputs=True, share_outputs=True)
        for _, request in started[:-1]:
            request.wait()
        outputs = np.concatenate([request.get_output_tensor().data for _, request in started])
        for compiled, request in started:
            compiled.idle.append(request)
        return outputs

    def _compiled_for(self, shape: tuple[int, ...]) -> _Compiled:
        with self._compiling:
            return self._compile(shape)

    def _compile_anew(self, shape: tuple[int, ...]) -> _Compiled:
        with self._cache_lock:
            return _Compiled(
                compile_fixed(
                    self._core, self._model, shape, self.parallel_calls, self._in_bfloat16
                )
            )


def compile_fixed(
    core: ov.Core, model: ov.Model, shape: tuple[int, ...], streams: int, in_bfloat16: bool = False
) -> ov.CompiledModel:
    """Dynamic shapes are slower, and can crash int8 models on processors with AMX."""
    fixed = model.clone()
    fixed.reshape(list(shape))
    own = {"NUM_STREAMS": streams, "INFERENCE_PRECISION_HINT": "bf16" if in_bfloat16 else "f32"}
    return core.compile_model(fixed, "CPU", CPU_SETTINGS | own)


def _converted(network: Network, options: Options) -> Path:
    identity = f"{network.fingerprint} {ov.get_version()} {CONVERSION_VERSION}"
    folder = options.cache_folder / "openvino" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    path = folder / "model.xml"
    if not path.exists():
        options.report(
            f"Preparing {network.name} for this computer. This happens once, and can take a minute."
        )
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not path.exists():
                from reid.runtime.conversion import convert

                unfinished = folder / "unfinished.xml"
                ov.save_model(convert(network), unfinished, compress_to_fp16=False)
                # The description comes last, so that its presence means a whole model.
                unfinished.with_suffix(".bin").replace(path.with_suffix(".bin"))
                unfinished.replace(path)
    return path

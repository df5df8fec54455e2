"""The encoder's speed and accuracy, beside OSNet x0.25 on OpenVINO."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import openvino as ov

from app.services.site import runtime_options
from app.settings import load_settings
from benchmarks.common import SHARED, crosscam
from benchmarks.sets import labelled_sets
from reid.crops import Floats, Pixels, stack
from reid.encoder import Encoder
from reid.evaluation import queries_and_gallery
from reid.model_file import ModelFile
from reid.models.embedder import IMAGENET_DEVIATION, IMAGENET_MEAN
from reid.photos import read_photo

CROPS_TIMED, CROPS_AT_ONCE, ROUNDS = 1024, 256, 7
OSNET_SIZE, OSNET_BATCHES = (256, 128), (1, 4, 16)


class OSNet:
    """At its fastest: fixed shapes, a stream per core, and scaling of values inside the graph."""

    def __init__(self, trained_on: str, batch: int = 4) -> None:
        model = ov.Core().read_model(SHARED / "models" / f"osnet_x0_25_{trained_on}.onnx")
        model.reshape([batch, 3, *OSNET_SIZE])
        steps = ov.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        floats = steps.input().preprocess().convert_element_type(ov.Type.f32)
        floats.mean(list(IMAGENET_MEAN)).scale(list(IMAGENET_DEVIATION))
        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": os.cpu_count()}
        self._queue = ov.AsyncInferQueue(ov.Core().compile_model(steps.build(), "CPU", settings))
        self._batch = batch

    def embed(self, crops: list[Pixels]) -> Floats:
        padded, results = crops + crops[:1] * (-len(crops) % self._batch), {}
        self._queue.set_callback(
            lambda request, start: results.update({start: request.get_output_tensor().data.copy()})
        )
        for start in range(0, len(padded), self._batch):
            self._queue.start_async(stack(padded[start : start + self._batch], *OSNET_SIZE), start)
        self._queue.wait_all()
        return np.concatenate([results[start] for start in sorted(results)])[: len(crops)]


def in_chunks(embed: Callable[[list], Floats], items: list) -> Floats:
    starts = range(0, len(items), CROPS_AT_ONCE)
    return np.concatenate([embed(items[start : start + CROPS_AT_ONCE]) for start in starts])


def compare_speed(model: str, crops: list[Pixels]) -> None:
    options = runtime_options(load_settings(), print)
    encoder = Encoder(ModelFile.find(model, options.cache_folder), options)
    rivals = {model: encoder} | {f"OSNet, batch {n}": OSNet("market", n) for n in OSNET_BATCHES}
    rates: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(1 + ROUNDS):
        for name, rival in rivals.items():
            started = time.perf_counter()
            in_chunks(rival.embed, crops)
            rates[name].append(len(crops) / (time.perf_counter() - started))
    medians = {name: median(seen[1:]) for name, seen in rates.items()}
    for name, rate in medians.items():
        print(f"{name}: {rate:.0f} crops a second")
    ours = medians.pop(model)
    print(f"{ours / max(medians.values()):.2f} times the fastest OSNet", flush=True)


def compare_accuracy(model: str, sets: dict[str, tuple[Path, str]], scratch: Path) -> None:
    for name, (folder, layout) in sets.items():
        evaluate = partial(crosscam, scratch, "evaluate", folder, "--layout", layout, "--json")
        peer = OSNet(trained_on := "market" if name == "market" else "msmt17")
        paths = [crop.path for part in queries_and_gallery(folder, layout) for crop in part]
        np.savez(
            scratch / "peer.npz",
            names=[path.relative_to(folder).as_posix() for path in paths],
            vectors=in_chunks(lambda some, peer=peer: peer.embed([*map(read_photo, some)]), paths),
        )
        print(name, model, *evaluate("--model", model))
        print(name, f"OSNet ({trained_on})", *evaluate("--vectors", scratch / "peer.npz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("--model", default="cclm-compact")
    parser.add_argument("--only", choices=["speed", "accuracy"])
    arguments = parser.parse_args()
    sets = labelled_sets(arguments.data)
    if arguments.only != "accuracy":
        queries, _ = queries_and_gallery(*sets["market"])
        compare_speed(arguments.model, [read_photo(crop.path) for crop in queries[:CROPS_TIMED]])
    if arguments.only != "speed":
        with tempfile.TemporaryDirectory() as scratch:
            compare_accuracy(arguments.model, sets, Path(scratch))


if __name__ == "__main__":
    main()

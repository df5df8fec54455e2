"""What a file and a camera ask of Ray, which alone decides where they run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray

from app.errors import UserError

FILE_CORES = 2
FILE_GPU, CAMERA_GPU = 0.6, 0.1
"""A second file does not fit on a GPU, so files always leave room for cameras."""
CAMERA_BYTES = 2**29


@dataclass(frozen=True)
class Needs:
    file: dict[str, Any]
    camera: dict[str, Any]


def needs_now(device: str, unfit: Mapping[str, str]) -> Needs:
    """`unfit` says what is wrong with some nodes, by id. Raise UserError if no node is left."""
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]
    fit = {id_: has for id_, has in nodes.items() if has.get("CPU") and id_ not in unfit}
    on_gpus = device != "cpu" and any(has.get("GPU") for has in fit.values())
    if not fit:
        reasons = [reason for id_, reason in unfit.items() if id_ in nodes]
        raise UserError(" ".join(reasons) or "No node of the Ray cluster offers a CPU.")
    if device == "cuda" and not on_gpus:
        raise UserError('The device is set to "cuda", but no node of the Ray cluster offers a GPU.')
    shunned = ",".join(sorted(nodes.keys() - fit.keys()))
    place = {"label_selector": {"ray.io/node-id": f"!in({shunned})"}} if shunned else {}
    cores = min(FILE_CORES, *(has["CPU"] for has in fit.values()))
    return Needs(
        file=place | {"num_cpus": cores, "num_gpus": FILE_GPU * on_gpus},
        # Ray takes no cores back, so a camera that asked for one could wait for hours behind files.
        camera=place | {"num_cpus": 0, "num_gpus": CAMERA_GPU * on_gpus, "memory": CAMERA_BYTES},
    )

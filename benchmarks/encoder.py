"""Retrieval on Market-1501 and on the unseen PKU-Reid, through `crosscam embed`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import crosscam
from reid.datasets import LabelledCrop, Layout, list_crops
from reid.evaluation import Retrieval, score_retrieval


def embedded(folder: Path, layout: Layout, model: str) -> tuple[list[LabelledCrop], np.ndarray]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "vectors.npz")
        crosscam(Path(scratch), "embed", folder, file, "--model", model)
        with np.load(file) as saved:
            vectors = dict(zip(saved["names"], saved["vectors"], strict=True))
    crops = list_crops(folder, layout)
    return crops, np.stack([vectors[crop.path.relative_to(folder).as_posix()] for crop in crops])


def market(folder: Path, model: str) -> Retrieval:
    queries, query_vectors = embedded(folder / "query", "market", model)
    gallery, gallery_vectors = embedded(folder / "bounding_box_test", "market", model)
    return score_retrieval(queries, gallery, query_vectors @ gallery_vectors.T)


def pku(folder: Path, model: str) -> Retrieval:
    crops, vectors = embedded(folder, "pku", model)
    first = np.array([crop.camera == "01" for crop in crops])
    labelled = np.array(crops)
    return score_retrieval(labelled[first], labelled[~first], vectors[first] @ vectors[~first].T)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--market", type=Path, help="the Market-1501-v15.09.15 folder")
    parser.add_argument("--pku", type=Path, help="the folder of PKU-Reid's people")
    parser.add_argument("--model", default="cclm-compact")
    arguments = parser.parse_args()
    for measure in (pku, market):
        if folder := getattr(arguments, measure.__name__):
            result = measure(folder, arguments.model)
            figures = f"rank-1 {result.rank1:.1f}, mAP {result.mean_average_precision:.1f}"
            print(f"{measure.__name__}: {figures}", flush=True)

"""Part-fusion's figures: each part and both on Market-1501, and the detector by kind of anchor."""

import argparse
from pathlib import Path

import numpy as np

from app.services.site import runtime_options
from app.settings import load_settings
from benchmarks.sets import labelled_sets
from benchmarks.training import embed
from reid.encoder import Encoder
from reid.evaluation import figures, queries_and_gallery, rank
from reid.model_file import RECIPES, ModelFile
from reid.models.part_detector import PARTS
from reid.training.fusion import FusionTrainer
from reid.training.recipe import read_recipe
from reid.training.sitting import Sitting


def measure_retrieval(encoder: Encoder, folder: Path, layout: str) -> None:
    """A crop with no face stays in the face's figures, as a vector of zeros."""
    queries, gallery = queries_and_gallery(folder, layout)
    fused = embed(encoder, queries + gallery)
    for name, vectors in [*zip(PARTS, np.hsplit(fused, len(PARTS)), strict=True), ("fused", fused)]:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        asked, stored = np.split(vectors / lengths.clip(1e-12), [len(queries)])
        result = figures(list(rank(queries, asked, gallery, stored)))
        print(folder.name, name, f"found in {(lengths > 0).mean():.1%}", result, flush=True)


def measure_anchors(model: ModelFile, data: Path) -> None:
    """The clustered detector is the model's own, read back from the work folder beside it."""
    for anchors in ("clustered", "default"):
        recipe = read_recipe(RECIPES / f"{model.name}.toml", [f'detector.anchors="{anchors}"'])
        trainer = FusionTrainer(recipe, model.path.parent, Sitting(data, lambda _message: None))
        trainer.fit_detector()
        print(anchors, "anchors", trainer.detector_recall(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("--model", default="part-fusion")
    parser.add_argument("--only", choices=["retrieval", "anchors"])
    arguments, options = parser.parse_args(), runtime_options(load_settings(), print)
    model = ModelFile.find(arguments.model, options.cache_folder)
    if arguments.only != "anchors":
        encoder = Encoder(model, options)
        for folder, layout in labelled_sets(arguments.data).values():
            measure_retrieval(encoder, folder, layout)
    if arguments.only != "retrieval":
        measure_anchors(model, arguments.data)


if __name__ == "__main__":
    main()

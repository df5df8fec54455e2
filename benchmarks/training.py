"""Train a plan's models and print their figures. The same command resumes it."""

import argparse
import json
import math
import time
from pathlib import Path

import numpy as np

import reid
from benchmarks.sets import labelled_sets
from reid import runtime
from reid.crops import Floats
from reid.datasets import LabelledCrop
from reid.encoder import Encoder
from reid.evaluation import figures, queries_and_gallery, rank
from reid.model_file import ModelFile
from reid.photos import read_photo
from reid.training.run import Sitting, train

RECIPES = Path(reid.__file__).parent / "recipes"
CROPS_AT_ONCE, CROPS_CHECKED = 1024, 32

MODULES = [f"architecture.{name}=false" for name in ("attention", "mixed_pooling", "pyramid")]
NO_PHASE_ONE = "schedule.phase_one_share=0"
ON_GPU = "teacher-dinov2-base", "teacher-r50", "compact-on-gpu", "cclm-r50", "cclm-paper"
PLANS: dict[str, dict[str, tuple[str, list[str]]]] = {
    "gpu": {name: (name, []) for name in ON_GPU},
    "paper": {"cclm-paper": ("cclm-paper", [])},
    "table3": {
        "baseline": ("cclm-paper", [*MODULES, NO_PHASE_ONE]),
        "with-cbam": ("cclm-paper", [*MODULES[1:], NO_PHASE_ONE]),
        "with-mixed-pooling": ("cclm-paper", [*MODULES[2:], NO_PHASE_ONE]),
        "with-pyramid": ("cclm-paper", [NO_PHASE_ONE]),
        "cclm-paper": ("cclm-paper", []),
    },
    "table4": {
        "cosine-alone": ("cclm-paper", ["losses.triplet=false", "losses.centre=false"]),
        "with-triplet": ("cclm-paper", ["losses.centre=false"]),
        "cclm-paper": ("cclm-paper", []),
    },
    "table5": {
        "without-erasing": ("cclm-paper", ["augmentation.erasing=0"]),
        "cclm-paper": ("cclm-paper", []),
    },
}


def embed(encoder: Encoder, crops: list[LabelledCrop]) -> Floats:
    chunks = (crops[start : start + CROPS_AT_ONCE] for start in range(0, len(crops), CROPS_AT_ONCE))
    return np.concatenate([encoder.embed([read_photo(c.path) for c in chunk]) for chunk in chunks])


def measure(model: Path, sets: dict[str, tuple[Path, str]]) -> dict[str, object]:
    """Go through this machine's deployed path, and compare that with the float32 reference."""
    fast, reference = (
        Encoder(ModelFile.find(str(model)), runtime.Options(model.parent / "cache", device))
        for device in ("auto", "reference")
    )
    result: dict[str, object] = {"path": fast.runner.description}
    for name, (folder, layout) in sets.items():
        queries, gallery = queries_and_gallery(folder, layout)
        ranked = rank(queries, embed(fast, queries), gallery, embed(fast, gallery))
        result[name] = figures(list(ranked))
    some = queries[:: len(queries) // CROPS_CHECKED + 1]
    cosines = (embed(fast, some) * embed(reference, some)).sum(1)
    return result | {"least_cosine_to_reference": round(float(cosines.min()), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", choices=PLANS)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("output", type=Path, help="a folder for models, checkpoints and figures")
    parser.add_argument("--set", action="append", default=[], help="a change to every recipe")
    parser.add_argument("--minutes", type=float, default=math.inf, help="save and stop after this")
    arguments = parser.parse_args()
    deadline, device = time.monotonic() + 60 * arguments.minutes, runtime.choose_device("auto")
    sitting = Sitting(arguments.data, print, deadline=deadline, device=device)
    arguments.output.mkdir(parents=True, exist_ok=True)
    sets = labelled_sets(arguments.data)
    for name, (recipe, changes) in PLANS[arguments.plan].items():
        model, saved = (arguments.output / f"{name}.{kind}" for kind in ("safetensors", "json"))
        recipe_file = RECIPES / f"{recipe}.toml"
        if not (model.exists() or train(recipe_file, arguments.set + changes, model, sitting)):
            return
        if not saved.exists():
            saved.write_text(json.dumps(measure(model, sets)))
        print(name, saved.read_text(), flush=True)


if __name__ == "__main__":
    main()

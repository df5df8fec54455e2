"""The labelled sets that encoders are measured on."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import FOOTAGE

FRAME_STEP, LEAST_HEIGHT, PICTURE = 7, 50, (768, 576)


def labelled_sets(data: Path) -> dict[str, tuple[Path, str]]:
    """Map each name to its folder and layout. The PETS crops are cut when first needed."""
    sets = {"market": (data / "Market-1501-v15.09.15", "market"), "pku": (data / "data", "pku")}
    pets = data / "pets09-crops"
    if FOOTAGE.exists() and not pets.exists():
        _cut_pets(pets.with_suffix(".partial"))
        pets.with_suffix(".partial").rename(pets)
    return sets | {"pets": (pets, "folders")} if pets.exists() else sets


def _cut_pets(folder: Path) -> None:
    from scene import cut, read_truth
    from score import iou

    for view, rows in read_truth(FOOTAGE / "pets09").items():
        rows = rows[rows[:, 0] % FRAME_STEP == 0]
        touching = (iou(rows[:, 2:], rows[:, 2:]) > 0) & (rows[:, None, 0] == rows[:, 0])
        inside = (rows[:, 2:4] >= 0).all(1) & (rows[:, 2:4] + rows[:, 4:] <= PICTURE).all(1)
        clear = rows[(touching.sum(1) == 1) & inside & (rows[:, 5] > LEAST_HEIGHT)]
        clear = clear[np.argsort(clear[:, 0], kind="stable")]
        for number, (person, crop) in enumerate(cut(FOOTAGE / "pets09" / f"{view}.mp4", clear)):
            (own := folder / str(person) / view).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(own / f"{number}.png"), crop)

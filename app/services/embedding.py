"""Vectors for a folder of crops."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from app.errors import UserError
from reid.crops import Floats, Pixels, resize
from reid.encoder import Encoder
from reid.errors import UnreadablePhoto
from reid.photos import read_photo
from tracker.prefetch import prefetch

BATCH = 256


def list_files(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    return sorted(path for path in folder.rglob("*") if path.is_file())


def embed_files(
    encoder: Encoder, files: list[Path], on_progress: Callable[[int], None]
) -> tuple[list[Path], Floats, list[str]]:
    """Return the files that are images, their vectors, and why each other file was skipped."""
    architecture = encoder.model.card.architecture
    embedded: list[Path] = []
    skipped: list[str] = []

    def read(paths: list[Path]) -> list[Pixels]:
        crops = []
        for path in paths:
            try:
                crops.append(resize(read_photo(path), architecture.height, architecture.width))
                embedded.append(path)
            except UnreadablePhoto as error:
                skipped.append(str(error))
        return crops

    starts = range(0, len(files), BATCH)
    vectors = [encoder.embed([])]
    with closing(prefetch((read(files[start : start + BATCH]) for start in starts), 2)) as batches:
        for start, crops in zip(starts, batches, strict=True):
            vectors.append(encoder.embed(crops))
            on_progress(min(start + BATCH, len(files)))
    return embedded, np.concatenate(vectors), skipped

"""An encoder's figures on a labelled set, through the path that indexing uses."""

from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from app.errors import UserError
from app.services.embedding import embed_files
from reid.datasets import LabelledCrop
from reid.encoder import Encoder
from reid.evaluation import Ranking, figures, rank
from reid.photos import read_photo

SHEET_ROWS = 12


def evaluate(
    encoder: Encoder,
    queries: list[LabelledCrop],
    gallery: list[LabelledCrop],
    sheet: Path | None,
    on_progress: Callable[[int], None],
) -> dict[str, float]:
    _, vectors, skipped = embed_files(encoder, [c.path for c in queries + gallery], on_progress)
    if skipped:  # Figures on part of a set would not be comparable.
        raise UserError(skipped[0])
    rankings = list(rank(queries, vectors[: len(queries)], gallery, vectors[len(queries) :]))
    result = figures(rankings)
    if sheet:
        spread = rankings[:: max(1, len(rankings) // SHEET_ROWS)][:SHEET_ROWS]
        _write_sheet(encoder, spread, queries, gallery, sheet)
    return result


def evaluate_saved(
    file: Path, folder: Path, queries: list[LabelledCrop], gallery: list[LabelledCrop]
) -> dict[str, float]:
    """Rank by any model's vectors, so that it can be compared on equal terms."""
    try:
        with np.load(file) as saved:
            rows = saved["vectors"].astype(np.float32)
            vector_of = dict(zip(saved["names"].tolist(), rows, strict=True))
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise UserError(f"{file} is not an .npz with as many `names` as `vectors`.") from error
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise UserError(f"The `vectors` in {file} must be rows of finite numbers.")
    names = [crop.path.relative_to(folder).as_posix() for crop in queries + gallery]
    if missing := [name for name in names if name not in vector_of]:
        raise UserError(f"{file} has no vector for {missing[0]}.")
    vectors = np.array([vector_of[name] for name in names], np.float32)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return figures(list(rank(queries, vectors[: len(queries)], gallery, vectors[len(queries) :])))


def _write_sheet(
    encoder: Encoder,
    rankings: list[Ranking],
    queries: list[LabelledCrop],
    gallery: list[LabelledCrop],
    file: Path,
) -> None:
    from reid.sheets import sheet_row

    model, rows = encoder.model.load(), []
    shown = min(len(ranking.best) for ranking in rankings)
    for ranking in rankings:
        query, results = queries[ranking.query], [gallery[i] for i in ranking.best[:shown]]
        ranked = [(read_photo(crop.path), crop.person == query.person) for crop in results]
        rows.append(sheet_row(model, read_photo(query.path), ranked))
    Image.fromarray(np.vstack(rows)).save(file, "PNG")

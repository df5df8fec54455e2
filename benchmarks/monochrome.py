"""What comparing both sides in grey gains, where one of them has no colour."""

import argparse
from pathlib import Path

from app.services.site import runtime_options
from app.settings import load_settings
from benchmarks.encoder import in_chunks
from benchmarks.sets import labelled_sets
from reid.colours import as_grey
from reid.encoder import Encoder
from reid.evaluation import figures, queries_and_gallery, rank
from reid.model_file import ModelFile
from reid.photos import read_photo
from reid.training.calibration import thresholds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    sets, settings = labelled_sets(parser.parse_args().data), load_settings()
    model = ModelFile.find(settings.encoder.model, settings.cache_dir)
    encoder = Encoder(model, runtime_options(settings, print))
    for name in sorted(sets.keys() - {"market"}):
        queries, gallery = queries_and_gallery(*sets[name])
        pictures, count = [read_photo(crop.path) for crop in queries + gallery], len(queries)
        colour, grey = (in_chunks(encoder.embed, p) for p in (pictures, [*map(as_grey, pictures)]))
        for sides, one, other in (
            ("grey photo, colour footage", grey, colour),
            ("colour photo, grey footage", colour, grey),
            ("both grey", grey, grey),
        ):
            print(name, sides, figures(list(rank(queries, one[:count], gallery, other[count:]))))
        for kind, vectors in (("colour", colour), ("grey", grey)):
            print(name, f"strangers in {kind}:", thresholds(vectors, queries + gallery))


if __name__ == "__main__":
    main()

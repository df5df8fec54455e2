"""Search and linking across the two views of PETS 2009, through the command line."""

import json
import tempfile
from pathlib import Path

import cv2

from benchmarks.common import FOOTAGE, crosscam


def measure(folder: Path, scratch: Path) -> dict:
    from scene import owners, queries, read_truth, search_score
    from score import read_rows, score

    store, truth = scratch / "store", read_truth(folder)
    crosscam(store, "index", *(folder / f"{camera}.mp4" for camera in truth), "--json")

    def exported(camera: str, ids: str):
        crosscam(store, "export-mot", "--camera", camera, "--ids", ids, scratch / "rows.txt")
        return read_rows(scratch / "rows.txt")

    owner, sought = {}, {}
    for camera, rows in truth.items():
        owner |= owners(rows, exported(camera, "sighting"))
        for person, crop in queries(folder / f"{camera}.mp4", rows):
            photo = scratch / f"{len(sought)}.png"
            cv2.imwrite(str(photo), crop)
            sought[str(photo)] = camera, person

    rankings, shown, if_absent = [], [], []
    for result in crosscam(store, "search", *sought, "--each", "--all", "--top", 999, "--json"):
        camera, person = sought[result["query"]]
        others = [match for match in result["matches"] if match["camera"] != camera]
        rankings.append((person, [owner[match["sighting_id"]] for match in others]))
        shown.append(rankings[-1][1][0] == person and others[0]["strength"] != "weak")
        strangers = [match for match in others if owner[match["sighting_id"]] != person]
        if_absent.append(strangers[0]["strength"])
    return {
        "queries": len(rankings),
        **search_score(rankings),
        "rank1_above_threshold": round(100 * sum(shown) / len(shown), 1),
        "if_absent": {
            level: round(100 * if_absent.count(level) / len(if_absent), 1)
            for level in ("weak", "possible", "strong")
        },
        "linked_idf1": score([(truth[c], exported(c, "person")) for c in truth])["idf1"],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(FOOTAGE / "pets09", Path(scratch))))

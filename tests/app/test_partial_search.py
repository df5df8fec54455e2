import shutil
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import reid
from app.services import decisions, erasing, saved_searches, watches
from app.services.pictures import as_jpeg
from app.services.query_photos import people_in
from app.services.search import Query, search
from reid.colours import as_grey
from reid.crops import resize
from reid.model_file import ModelFile
from reid.partial import Part, shared_part
from reid.partial_fitting import fit
from reid.partial_model import SUFFIX, PartModel
from reid.training.recipe import read_recipe
from storage.schema import Crop, Sighting
from storage.scope import Scope
from tests import media
from tests.stores import add_recording
from tracker.sightings import BOX


def rows(name, top, bottom):
    person = media.person(name)
    return person[round(top * len(person)) : round(bottom * len(person))]


def outfit(above, below):
    return np.vstack([resize(rows(above, 0, 0.5), 128, 96), resize(rows(below, 0.5, 1), 128, 96)])


@pytest.fixture
def site(site, models):
    site._encoder = models.encoder()
    return site


def store(site, *pictures):
    vectors = site.encoder().embed(pictures)
    ids = add_recording(site, "door", [(vector, 20 * n) for n, vector in enumerate(vectors)])
    with site.store.database.write() as session:
        for id_, picture, vector in zip(ids, pictures, vectors, strict=True):
            box = 0, 1, (0, 0, picture.shape[1], len(picture))
            session.get(Sighting, id_).boxes = np.array([box], BOX).tobytes()
            site.store.media.put(key := f"crops/{id_}.jpg", as_jpeg(picture))
            session.add(Crop(sighting_id=id_, seconds=0, quality=1, media_key=key, vector=vector))


def scores(site, query):
    found = search(site, query, Scope(), top=9, include_weak=True, actor="test")
    return {match.sighting_id: match.score for match in found}


@pytest.mark.parametrize("size", [None, (128, 64)])
@pytest.mark.parametrize(
    ("name", "top", "bottom", "part"),
    [
        ("pale", 0, 1, Part.whole),
        ("dark", 0, 1, Part.whole),
        ("pale", 0, 0.5, Part.upper_body),
        ("dark", 0, 0.5, Part.upper_body),
        ("pale", 0, 0.2, Part.head),
        ("pale", 0.5, 1, Part.lower_body),
    ],
)
def test_a_part_is_told_whatever_the_shape(site, name, top, bottom, part, size):
    crop = rows(name, top, bottom)
    assert Query.of_photos(site, [resize(crop, *size) if size else crop]).part == part


def test_a_whole_body_keeps_its_vector_and_outranks_a_part(site):
    whole, half = media.person("pale"), rows("pale", 0, 0.5)
    query = Query.of_photos(site, [whole])
    assert query.vector @ site.encoder().embed([whole])[0] > 0.95
    assert query.describe_part() is None
    assert Query.of_photos(site, [half, whole]).part == Part.whole
    assert Query.of_photos(site, [half], as_whole=True).part == Part.whole


@pytest.mark.parametrize(("top", "bottom", "alike"), [(0, 0.5, {1, 2}), (0.5, 1, {1, 3})])
def test_a_half_finds_those_who_share_it(site, top, bottom, alike):
    store(site, *(outfit(above, below) for above in media.PEOPLE for below in media.PEOPLE))
    crops = [rows("pale", top, bottom)]
    found = scores(site, Query.of_photos(site, crops))
    stretched = scores(site, Query.of_photos(site, crops, as_whole=True))
    assert set(list(found)[:2]) == alike
    assert min(found[id_] for id_ in alike) > min(stretched[id_] for id_ in alike) + 0.1


def test_a_stored_half_is_compared_as_a_half_and_a_lost_crop_by_its_vector(site):
    store(site, rows("pale", 0, 0.5), rows("pale", 0.5, 1), media.person("pale"))
    site.store.media.delete("crops/3.jpg")
    found = scores(site, Query.of_photos(site, [rows("pale", 0, 0.5)]))
    assert list(found) == [1, 3, 2]
    assert found[1] > 0.95


def test_a_half_hidden_sighting_is_not_compared_stretched(site):
    pictures = rows("pale", 0.5, 1), rows("dark", 0.5, 1), media.person("pale")
    store(site, *pictures)
    half, _, whole = site.encoder().embed(pictures)
    found = scores(site, Query(whole))
    assert list(found) == [3, 1, 2]
    assert found[1] > half @ whole + 0.05
    assert scores(site, Query(None, confirmed=[1]))[3] == pytest.approx(found[1], abs=0.01)


def test_a_grey_photo_beside_a_colour_one_loses_no_colour(site):
    alone = Query.of_photos(site, [pale := media.person("pale")])
    both = Query.of_photos(site, [pale, as_grey(pale)])
    assert not both.is_monochrome
    assert both.vector == pytest.approx(alone.vector, abs=0.01)
    assert Query.of_photos(site, [rows("pale", 0, 0.5), as_grey(pale)]).part == Part.upper_body


def test_erasing_takes_the_watch_made_from_a_half_hidden_sighting(site):
    store(site, rows("pale", 0.5, 1))
    watches.from_person(site, 1, watches.Terms("Legs"), "test")
    assert erasing.plan(site, 1).watches == {1: "Legs"}


def test_erasing_reaches_grey_and_partial_searches_and_watches(site):
    store(site, pale := media.person("pale"), media.person("dark"))
    photos = as_grey(pale), rows("pale", 0.5, 1), media.person("dark")
    for number, photo in enumerate(photos, 1):
        saved_searches.from_photos(site, Query.of_photos(site, [photo]), "test")
        watches.from_photos(site, [photo], watches.Terms(f"number {number}"), "test")
    planned = erasing.plan(site, 1)
    named = " ".join([*planned.watches.values(), *planned.kept])
    assert planned.searches == [1, 2]
    assert [f"number {number}" in named for number in (1, 2, 3)] == [True, True, False]


def test_a_reopened_search_keeps_its_part_until_a_match_is_confirmed(site):
    store(site, media.person("pale"), media.person("dark"))
    query = Query.of_photos(site, [half := rows("pale", 0, 0.5)])
    search_id = saved_searches.from_photos(site, query, "test")
    reopened = saved_searches.reopen(site, search_id).query
    assert reopened.describe_part().startswith("Matched on: upper body.")
    assert scores(site, reopened) == pytest.approx(scores(site, query), abs=1e-3)
    watches.from_search(site, search_id, half, watches.Terms("Pale"), "test")
    assert watches.active(site)[0].vector == pytest.approx(query.vector, abs=1e-3)
    decisions.judge_match(site, search_id, 1, True, "test")
    assert saved_searches.reopen(site, search_id).query.matched_part == Part.whole


def test_a_tiny_cut_out_is_used_as_it_is(site):
    found = people_in(site, photo := resize(rows("pale", 0, 0.5), 50, 40))
    assert found.crops[0] is photo
    assert not found.is_guess


def test_a_part_model_serves_only_the_weights_it_was_fitted_to(models, tmp_path):
    shipped, mine = models.encoder_file, tmp_path / "mine.safetensors"
    assert PartModel.of(ModelFile(mine, shipped.card, shipped.sha256)) is None
    shutil.copy(shipped.path.with_suffix(SUFFIX), mine.with_suffix(SUFFIX))
    assert PartModel.of(ModelFile(mine, shipped.card, shipped.sha256))
    assert PartModel.of(ModelFile(mine, shipped.card, "retrained")) is None


def test_what_two_parts_share():
    assert shared_part(Part.upper_body, Part.head) == Part.head
    assert shared_part(Part.chest_down, Part.whole) == Part.chest_down
    assert shared_part(Part.upper_body, Part.lower_body) is None
    assert shared_part(Part.side, Part.whole) is None


def test_the_command_says_which_part_it_matched(site, crosscam, tmp_path):
    store(site, media.person("dark"), media.person("pale"))
    (photo := tmp_path / "half.jpg").write_bytes(as_jpeg(resize(rows("pale", 0, 0.5), 128, 64)))
    [line] = crosscam("search", photo, "--json").lines
    assert (line["part"], [match["sighting_id"] for match in line["matches"]]) == (
        "upper body",
        [2],
    )


def test_fitting_writes_a_part_model_beside_the_encoder(models, tmp_path):
    for name in media.PEOPLE:
        for camera, crop in enumerate([media.person(name), media.person(name)[:, ::-1]]):
            (folder := tmp_path / name / str(camera)).mkdir(parents=True)
            (folder / "crop.jpg").write_bytes(as_jpeg(crop))
    own = '{folder = ".", layout = "folders"}'
    recipe = Path(reid.__file__).parent / "recipes" / "cclm-compact.toml"
    encoder = copy(models.encoder())
    encoder.model = replace(encoder.model, path=tmp_path / "mine.safetensors")
    fit(encoder, read_recipe(recipe, [f"sets = [{own}]", f"held_out = {own}"]), tmp_path, print)
    model = PartModel.of(encoder.model)
    halves = model.embed(encoder, [(rows(name, 0.5, 1), Part.lower_body) for name in media.PEOPLE])
    wholes = encoder.embed([*map(media.person, media.PEOPLE)])
    assert (halves @ wholes.T).diagonal().min() > 0.7
    assert set(model.card.thresholds) == set(Part) - {Part.whole}

import itertools
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from app.errors import UserError
from app.services import cameras, clocks, decisions, linking, saved_searches
from app.services.search import Query
from app.services.site import Site
from app.settings import load_settings
from storage.schema import Decision, Link, Person
from tests.stores import add_recording, look, people, person_ids

pytestmark = pytest.mark.both_databases


def fresh(folder):
    return Site(load_settings().model_copy(update={"data_dir": folder}))


@pytest.fixture
def four(site):
    """Sightings 1 and 3 show one person, and 2 and 4 another."""
    add_recording(site, "door", [("ann", 0), ("bo", 20)])
    add_recording(site, "yard", [("ann", 100), ("bo", 120)])
    assert people(site) == [[1, 3], [2, 4]]
    return site


def test_links_have_scores_and_no_person_is_left_empty(four):
    with four.store.database.read() as session:
        assert all(0.85 < link.score < 0.95 for link in session.scalars(select(Link)))
        assert session.scalar(select(func.count(Person.id))) == 2


def test_at_once_is_two_people_on_one_camera_and_one_on_two(site):
    add_recording(site, "door", [("ann", 0), ("ann", 5)])
    add_recording(site, "door", [("ann", 3)])
    assert people(site) == [[1], [2], [3]]
    add_recording(site, "yard", [("ann", 0)])
    assert sorted(map(len, people(site))) == [1, 1, 2]


def test_a_chain_of_links_does_not_stretch_the_window(site):
    for hours in (0, 8, 16):
        add_recording(site, "door", [("ann", 0)], hours)
    assert sorted(map(len, people(site))) == [1, 2]


def test_travel_times_rule_out_quick_moves_but_not_untimed_ones(four):
    add_recording(four, "yard", [("ann", 0)], hours=None)
    cameras.set_travel_time(four, 2, 1, 91, "test")
    assert [2] in people(four)
    assert [5] not in people(four)
    cameras.set_travel_time(four, 1, 2, 90, "test")
    assert people(four) == [[1, 3, 5], [2, 4]]


def test_correcting_a_clock_links_and_unlinks(four):
    clocks.set_offset(four, "yard", 13 * 3600, "test")
    assert people(four) == [[1], [2], [3], [4]]
    clocks.set_offset(four, "door", 13 * 3600, "test")
    assert people(four) == [[1, 3], [2, 4]]


def test_several_sightings_of_one_person_in_a_batch_still_find_their_other_camera(site):
    add_recording(site, "door", [("ann", 0)])
    views = [look("ann") + 1.1 * look("from behind", start) for start in range(5)]
    add_recording(site, "yard", [(v / np.linalg.norm(v), 20 * n) for n, v in enumerate(views)])
    assert people(site) == [[1, 2, 3, 4, 5, 6]]


def test_a_cameras_colour_bias_neither_splits_people_nor_joins_strangers(site):
    names = [f"person {number}" for number in range(30)]
    for camera in ("door", "yard"):
        tinted = [look(name, len(camera) + ord(camera[0])) + 1.1 * look(camera) for name in names]
        add_recording(site, camera, [(v / np.linalg.norm(v), 15 * n) for n, v in enumerate(tinted)])
    assert people(site) == [[number, number + 30] for number in range(1, 31)]


def test_someone_who_is_most_of_the_sightings_stays_one_person(site):
    visitors = [(f"visitor {number}", 2000 + 20 * number) for number in range(15)]
    add_recording(site, "till", [*(("clerk", 20 * number) for number in range(80)), *visitors])
    assert people(site) == [list(range(1, 81)), *([number] for number in range(81, 96))]


@pytest.mark.sqlite_only
def test_a_mannequin_with_very_many_sightings_is_grouped_through_a_few(site, monkeypatch):
    sizes, real = [], linking.regroup
    monkeypatch.setattr(
        linking, "regroup", lambda *given: sizes.append(len(given[1])) or real(*given)
    )
    for hour in range(4):
        add_recording(site, "window", [("dummy", 20 * n) for n in range(150)], hour, seconds=3000)
    assert people(site) == [list(range(1, 601))]
    decisions.judge_match(site, saved_searches.from_sighting(site, 2, "test"), 1, False, "test")
    assert person_ids(site)[1] != person_ids(site)[2]
    add_recording(site, "window", [("dummy", 1005)], 2)
    add_recording(site, "window", [("dummy", 0)], 4)
    assert person_ids(site)[601] != person_ids(site)[351]
    assert max(sizes) < 400


def test_the_order_of_imports_does_not_change_the_people(tmp_path):
    between = look("ann") + 0.9 * look("bo")
    files = {
        "door": [("ann", 0), ("bo", 50)],
        "hall": [(between / np.linalg.norm(between), 100)],
        "yard": [("bo", 200), ("ann", 250)],
    }
    outcomes = set()
    for order in itertools.permutations(files):
        own, names = fresh(tmp_path / "".join(order)), {}
        for camera in order:
            ids = add_recording(own, camera, files[camera])
            names |= {id_: f"{camera}{place}" for place, id_ in enumerate(ids)}
        outcomes.add(frozenset(frozenset(map(names.get, group)) for group in people(own)))
    assert outcomes == {
        frozenset(map(frozenset, [["door0", "hall0", "yard1"], ["door1", "yard0"]]))
    }


def test_sightings_outside_the_window_are_never_read(four, monkeypatch):
    sizes, real = [], linking._crowd
    monkeypatch.setattr(
        linking, "_crowd", lambda s, rows, e: sizes.append(len(rows)) or real(s, rows, e)
    )
    add_recording(four, "door", [("ann", 0)], hours=48)
    assert set(sizes) == {1}


def test_a_split_survives_relinking_and_can_be_undone(four):
    decisions.split(four, person_ids(four)[1], [3], "test")
    add_recording(four, "gate", [("ann", 300)])
    clocks.set_offset(four, "yard", 1, "test")
    assert person_ids(four)[1] != person_ids(four)[3]
    decisions.undo(four, 1, "test")
    assert people(four) == [[1, 3, 5], [2, 4]]


def test_a_merge_outranks_looks_and_time_and_keeps_each_days_links(four):
    add_recording(four, "door", [("ann in a coat", 0)], hours=48)
    decisions.merge(four, person_ids(four)[1], person_ids(four)[5], "kim")
    add_recording(four, "yard", [("ann in a coat", 0)], hours=48)
    add_recording(four, "gate", [("ann", 0)])
    assert people(four) == [[1, 3, 5, 6, 7], [2, 4]]
    with four.store.database.read() as session:
        assert [session.get(Link, id_).actor for id_ in (5, 6)] == ["kim", "crosscam"]


def test_the_later_decision_wins(four):
    decisions.merge(four, person_ids(four)[1], person_ids(four)[2], "test")
    decisions.split(four, person_ids(four)[1], [2], "test")
    assert people(four) == [[1, 3, 4], [2]]
    decisions.undo(four, 2, "test")
    assert people(four) == [[1, 2, 3, 4]]


def test_two_people_in_view_at_once_cannot_be_merged(site):
    add_recording(site, "door", [("ann", 0), ("bo", 5)])
    with pytest.raises(UserError, match="Sightings 1 and 2 are in one camera's view at once"):
        decisions.merge(site, *person_ids(site).values(), "test")


def test_verdicts_in_a_search_become_links_and_marks(four):
    search = saved_searches.from_sighting(four, 1, "test")
    decisions.judge_match(four, search, 4, True, "test")
    decisions.judge_match(four, search, 3, False, "test")
    assert people(four) == [[1, 2, 4], [3]]
    assert decisions.confirmed_among(four, range(1, 5)) == {1, 4}
    decisions.judge_match(four, saved_searches.from_sighting(four, 3, "test"), 4, False, "test")
    assert decisions.confirmed_among(four, range(1, 5)) == {1, 4}
    decisions.split(four, person_ids(four)[4], [4], "test")
    assert decisions.confirmed_among(four, range(1, 5)) == {1}


def test_a_sighting_that_was_split_off_does_not_come_back_with_a_later_confirmation(four):
    search = saved_searches.from_photos(four, Query(look("ann")), "test")
    for sighting in (1, 3):
        decisions.judge_match(four, search, sighting, True, "test")
    decisions.split(four, person_ids(four)[1], [3], "test")
    add_recording(four, "gate", [("ann", 300)])
    decisions.judge_match(four, search, 5, True, "test")
    assert people(four) == [[1, 5], [2, 4], [3]]
    assert saved_searches.reopen(four, search).query.confirmed == [1, 5]


def test_rejecting_someone_who_was_merged_in_leaves_the_others_together(site):
    add_recording(site, "door", [("bo", 0), ("ann", 20), ("ann", 40), ("ann", 60)])
    decisions.merge(site, person_ids(site)[1], person_ids(site)[2], "test")
    decisions.judge_match(site, saved_searches.from_sighting(site, 4, "test"), 1, False, "test")
    assert people(site) == [[1], [2, 3, 4]]


def test_a_confirmation_goes_with_the_sighting_that_it_was_compared_with(four):
    decisions.judge_match(four, saved_searches.from_sighting(four, 1, "test"), 3, True, "test")
    decisions.split(four, person_ids(four)[1], [1], "test")
    assert decisions.confirmed_among(four, [1, 3]) == set()


def test_a_first_confirmation_survives_relinking(four):
    decisions.confirm(four, 3, "test")
    clocks.set_offset(four, "yard", 48 * 3600, "test")
    assert people(four) == [[1, 3], [2], [4]]
    assert decisions.confirmed_among(four, [1, 3]) == {3}


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.sampled_from("cmrs"), st.integers(1, 6), st.integers(1, 6)), max_size=6)
)
def test_each_decision_holds_and_undoing_them_all_restores_the_people(tmp_path_factory, steps):
    site = fresh(tmp_path_factory.mktemp("store"))
    add_recording(site, "door", [("ann", 0), ("bo", 5), ("cy", 40)])
    add_recording(site, "yard", [("ann", 100), ("bo", 120), ("cy", 125)])
    before = people(site)
    for kind, one, other in steps:
        with suppress(UserError):
            ids = person_ids(site)
            if kind == "m":
                decisions.merge(site, ids[one], ids[other], "test")
            elif kind == "s":
                decisions.split(site, ids[one], [other], "test")
            else:
                search = saved_searches.from_sighting(site, one, "test")
                decisions.judge_match(site, search, other, kind == "c", "test")
            ids = person_ids(site)
            assert (ids[one] == ids[other]) == (kind in "mc" or one == other)
        assert person_ids(site)[1] != person_ids(site)[2]
        assert person_ids(site)[5] != person_ids(site)[6]
    with site.store.database.read() as session:
        made = session.scalars(select(Decision.id)).all()
    for decision_id in made:
        decisions.undo(site, decision_id, "test")
    assert people(site) == before

import numpy as np
import pytest

from app.services import decisions, routes, saved_searches
from app.services.search import Query, cautions, search
from app.services.sightings import browse
from reid.colours import Colour
from storage.scope import Scope
from tests.stores import NOON, add_recording, look, person_ids

pytestmark = pytest.mark.both_databases


def blend(**weights):
    vector = sum(weight * look(name) for name, weight in weights.items())
    return vector / np.linalg.norm(vector)


def ranked(site, query):
    return search(site, query, Scope(), top=9, include_weak=True, actor="test")


@pytest.mark.parametrize(("judged", "is_them"), [(1, True), (2, False)])
def test_either_verdict_lifts_the_right_candidate(site, judged, is_them):
    passes = [
        blend(coat=1, ann=1),
        blend(coat=1, bo=1),
        blend(coat=0.8, bo=1),
        blend(coat=0.6, ann=1),
    ]
    add_recording(site, "door", [(vector, 20 * n) for n, vector in enumerate(passes)])
    saved = saved_searches.from_photos(site, Query(look("coat")), "test")

    def rest():
        matches = ranked(site, saved_searches.reopen(site, saved).query)
        return [match.sighting_id for match in matches if match.sighting_id > 2]

    assert rest() == [3, 4]
    decisions.judge_match(site, saved, judged, is_them, "test")
    assert rest() == [4, 3]
    decisions.undo(site, 1, "test")
    assert rest() == [3, 4]


@pytest.mark.parametrize(("lookalikes", "strength"), [(0, "strong"), (12, "possible")])
def test_a_common_look_needs_more_to_be_a_strong_match(site, lookalikes, strength):
    crowd = [(blend(coat=0.6, **{f"other{n}": 1}), 20 * n) for n in range(lookalikes)]
    add_recording(site, "door", [*crowd, (blend(coat=1, ann=1), 500)])
    assert ranked(site, Query(look("coat")))[0].strength == strength


def test_monochrome_is_flagged_and_no_colour_filter_hides_it(site):
    add_recording(
        site,
        "door",
        [("ann", 0)],
        upper_colours=Colour.red | Colour.grey,
        lower_colours=Colour.blue,
    )
    add_recording(site, "night", [("ann", 60)], is_monochrome=True)

    def listed(upper, lower=Colour.blue, scope=None):
        found = browse(site, scope or Scope(), upper, lower, skip=0, count=9)
        return [seen.sighting_id for seen in found]

    assert (listed(Colour.red), listed(Colour.green), listed(Colour.red, Colour.red)) == (
        [2, 1],
        [2],
        [2],
    )
    assert listed(Colour.red, scope=Scope(after=NOON)) == [1, 2]
    assert listed(Colour.red, scope=Scope(["door"])) == [1]
    query = Query(look("ann"))
    assert "monochrome" in cautions(query, ranked(site, query))[0]
    assert "has no colour" in cautions(Query(look("ann"), is_monochrome=True), [])[0]


def test_the_closest_company_comes_first(site):
    add_recording(site, "door", [("ann", 0), ("far", 0, 500), ("near", 6, 50), ("later", 60)])
    company = routes.alongside(site, routes.route_of(site, person_ids(site)[1]))
    times = [(c.seen.sighting_id, c.seconds_close, c.seconds_in_view) for c in company]
    assert times == [(3, 4, 4), (2, 0, 10)]

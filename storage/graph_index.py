"""Sighting vectors searched inside PostgreSQL, through pgvector's HNSW graphs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Select,
    any_,
    column,
    func,
    literal,
    literal_column,
    select,
    table,
    text,
    true,
)
from sqlalchemy.orm import Session

from storage import encoders
from storage.columns import INT64, HalfVector, Vector
from storage.postgres import set_for_transaction
from storage.schema import Camera, Recording, Sighting
from storage.scope import Scope
from storage.vector_index import fetched, ranked

BREADTH = 500
"""How many candidates a walk through the graph keeps. More find more, and take longer."""
SURPLUS = 80
"""A filtered walk yields rows in rough order, so it is asked for this many beyond the limit."""
STEPS_PER_ROW = 50
"""A scan compares about this many rows while a walk comes upon one."""
BUILDING_KILOBYTES = 2**20

_VECTORS = table(
    "search_vectors",
    column("sighting_id", INT64),
    column("encoder_id", INT64),
    column("is_open", Boolean),
    column("vector"),
).c


class GraphIndex:
    def nearest(
        self, session: Session, query: Vector, scope: Scope, limit: int
    ) -> list[tuple[Sighting, float]]:
        """Return the best sightings first, with their recordings and links, and their cosines."""
        if (encoder := encoders.current(session)) is None:
            return []
        search = _Search(session, query, encoder.id, _conditions(session, scope), limit)
        return ranked(fetched(session, search.best_ids()), query)

    def catch_up(self, session: Session) -> None:
        """A trigger has done so already."""

    def forget_deleted(self, session: Session) -> None:
        """A sighting's vector is deleted with its row."""


class _Search:
    def __init__(
        self,
        session: Session,
        query: Vector,
        encoder_id: int,
        conditions: list[ColumnElement[bool]],
        limit: int,
    ) -> None:
        self._session, self._query, self._encoder_id = session, query, encoder_id
        self._conditions, self._limit = conditions, limit
        self._in_scope = select(Sighting.id).where(*conditions)

    def best_ids(self) -> list[int]:
        set_for_transaction(
            self._session.connection(),
            {
                # Rows are wide, and the planner would bet on finding enough near the start.
                "enable_seqscan": "off",
                "hnsw.ef_search": BREADTH,
                # Go on past rows that the filter drops, however many those are.
                "hnsw.iterative_scan": "relaxed_order",
                "hnsw.max_scan_tuples": 2**31 - 1,
                "hnsw.scan_mem_multiplier": 64,
            },
        )
        # A graph can leave a few rows out of reach, so only a scan shows that there are no more.
        if self._has_few() or len(found := self._walk()) < self._limit:
            found = self._scan()
        return [id_ for _, id_ in sorted(found)[: self._limit]]

    def _has_few(self) -> bool:
        """A walk is longer the more rows the filter drops. Say whether a scan is quicker."""
        stored = self._session.scalar(select(func.max(Sighting.id) - func.min(Sighting.id))) or 0
        few = math.isqrt(STEPS_PER_ROW * (self._limit + SURPLUS) * stored)
        if not self._conditions or stored <= few:
            return stored <= few
        counted = self._in_scope.with_only_columns(true(), maintain_column_froms=True)
        return not self._session.scalar(counted.offset(few).limit(1))

    def _scan(self) -> list[tuple[float, int]]:
        # An array is looked up in one pass over the index, and a join in one for each row.
        ids = any_(func.array(self._in_scope.scalar_subquery()))
        among = [_VECTORS.sighting_id == ids] * bool(self._conditions)
        return self._rows(self._nearest(_VECTORS.vector).where(*among).limit(self._limit))

    def _walk(self) -> list[tuple[float, int]]:
        # As a join, the filter could draw the planner away from the graph.
        own = self._in_scope.where(Sighting.id == _VECTORS.sighting_id).scalar_subquery()
        among = [own.is_not(None)] * bool(self._conditions)
        closed = self._nearest(literal_column(f"vector::halfvec({len(self._query)})"))
        closed = closed.where(~_VECTORS.is_open, *among).limit(self._limit + SURPLUS)
        still_open = self._nearest(_VECTORS.vector).where(_VECTORS.is_open, *among)
        return self._rows(closed) + self._rows(still_open.limit(self._limit))

    def _nearest(self, vector: ColumnElement[Vector]) -> Select[float, int]:
        query = func.halfvec_of(literal(self._query, HalfVector))
        distance = vector.op("<#>", return_type=Double[float]())(query).label("distance")
        comparable = _VECTORS.encoder_id == self._encoder_id
        return select(distance, _VECTORS.sighting_id).where(comparable).order_by(distance)

    def _rows(self, statement: Select[float, int]) -> list[tuple[float, int]]:
        return [(distance, id_) for distance, id_ in self._session.execute(statement)]


def _conditions(session: Session, scope: Scope) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if scope.cameras:
        theirs = select(Recording.id).join(Camera).where(Camera.name.in_(scope.cameras))
        conditions.append(Sighting.recording_id.in_(theirs))
    if scope.needs_time:
        conditions.append(scope.during(session))
    elif scope.after or scope.before:
        conditions.append(scope.during(session) | Sighting.starts_at.is_(None))
    return conditions


@contextmanager
def loading(connection: Connection) -> Iterator[None]:
    """Build the graphs after many inserts, which is several times quicker than during them."""
    graphs = "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema"
    for name in connection.scalars(text(f"{graphs} AND indexname ~ '^search_graph_[0-9]+$'")).all():
        connection.execute(text(f"DROP INDEX {name}"))
    set_for_transaction(connection, {"crosscam.is_loading": "on"})
    yield
    memory = "SELECT setting::integer FROM pg_settings WHERE name = 'maintenance_work_mem'"
    building = {
        "crosscam.is_loading": "off",
        "maintenance_work_mem": max(connection.scalar(text(memory)), BUILDING_KILOBYTES),
        # Helpers would need all that as shared memory, which containers lack.
        "max_parallel_maintenance_workers": 0,
    }
    set_for_transaction(connection, building)
    lengths = select(Sighting.encoder_id, func.max(func.length(Sighting.vector)))
    for encoder_id, length in connection.execute(lengths.group_by(Sighting.encoder_id)).all():
        connection.execute(select(func.ensure_graph(encoder_id, length // 2)))

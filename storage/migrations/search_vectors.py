"""PostgreSQL's copy of the sightings' vectors, which a trigger keeps up to date.

It is a table of its own because any change to a row, such as a corrected clock, would otherwise
put that row into the HNSW graph again.
"""

from alembic import op

_TABLE = """
CREATE TABLE search_vectors (
    sighting_id bigint PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    encoder_id bigint NOT NULL,
    is_open boolean NOT NULL,
    vector halfvec NOT NULL
);
CREATE INDEX ix_search_vectors_is_open ON search_vectors (sighting_id) WHERE is_open
"""

# pgvector has no cast from bytes. A float16 is a sign, 5 bits of exponent and 10 of fraction.
_FROM_BYTES = """
CREATE FUNCTION halfvec_of(bytes bytea) RETURNS halfvec
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN array(
    SELECT (1 - (high >> 7) * 2)
        * (low + (high & 3) * 256 + least(high & 124, 1) * 1024)
        * CAST(1 << greatest(high >> 2 & 31, 1) AS float8) / (1 << 25)
    FROM (
        SELECT get_byte(bytes, place) AS low, get_byte(bytes, place + 1) AS high
        FROM (SELECT generate_series(0, length(bytes) - 1, 2) AS place) AS places
        OFFSET 0
    ) AS halves
)::halfvec
"""

# A graph has one length of vector, of at most 4,000. Open sightings change, so they stay outside.
_GRAPH = """
CREATE FUNCTION ensure_graph(encoder bigint, dimensions integer) RETURNS void
LANGUAGE plpgsql STRICT AS $$ BEGIN
    IF dimensions <= 4000 AND to_regclass('search_graph_' || encoder) IS NULL THEN
        PERFORM pg_advisory_xact_lock(encoder);  -- Two cameras may store their first at once.
        EXECUTE 'CREATE INDEX IF NOT EXISTS search_graph_' || encoder
            || ' ON search_vectors USING hnsw '
            || '((vector::halfvec(' || dimensions || ')) halfvec_ip_ops) '
            || 'WITH (m = 16, ef_construction = 100) '
            || 'WHERE NOT is_open AND encoder_id = ' || encoder;
    END IF;
END $$
"""

_TRIGGERS = """
CREATE FUNCTION follow_sighting() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF current_setting('crosscam.is_loading', true) IS DISTINCT FROM 'on' THEN
        PERFORM ensure_graph(new.encoder_id, length(new.vector) / 2);
    END IF;
    INSERT INTO search_vectors VALUES (new.id, new.encoder_id, new.is_open, halfvec_of(new.vector))
    ON CONFLICT (sighting_id) DO UPDATE
    SET encoder_id = excluded.encoder_id, is_open = excluded.is_open, vector = excluded.vector;
    RETURN NULL;
END $$;
CREATE TRIGGER sightings_added AFTER INSERT ON sightings
FOR EACH ROW EXECUTE FUNCTION follow_sighting();
CREATE TRIGGER sightings_changed AFTER UPDATE OF encoder_id, is_open, vector ON sightings
FOR EACH ROW EXECUTE FUNCTION follow_sighting()
"""


def create() -> None:
    for statements in (_TABLE, _FROM_BYTES, _GRAPH, _TRIGGERS):
        op.execute(statements)

import numpy as np
import pytest

from benchmarks.search import clustered_vectors
from storage.compact_vectors import CompactVectors


@pytest.mark.parametrize("dimensions", [500, 512])
def test_the_shortlist_keeps_the_true_neighbours(dimensions):
    vectors = next(clustered_vectors(60_020, dimensions, chunk=60_020))
    queries, vectors, compact = vectors[:20], vectors[20:], CompactVectors()
    for part in np.array_split(vectors, [1, 1, 300, 40_000]):
        compact.append(part)
    for among in (np.ones(len(vectors), bool), np.arange(len(vectors)) % 7 > 1):
        found = 0
        for query in queries:
            true = np.argsort(np.where(among, -vectors @ query, 9))[:20]
            places = compact.best(query, among, 24)
            assert among[places].all()
            found += np.isin(true, places).sum()
        assert found >= 0.99 * 20 * len(queries)

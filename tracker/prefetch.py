"""Run an iterator a few items ahead, in a thread of its own."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetch(items: Iterator[Item], depth: int) -> Generator[Item]:
    """No item may be None. Errors reach the reader in order, and closing stops the thread."""
    reader = ThreadPoolExecutor(1, "prefetch")
    try:
        ahead = deque(reader.submit(next, items, None) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(reader.submit(next, items, None))
            yield item
    finally:
        reader.shutdown(cancel_futures=True)

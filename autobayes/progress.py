"""Progress of long work, as lines in the package's log."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized

logger = logging.getLogger("autobayes")

_QUIET_SECONDS = 3.0


def counting[T](items: Iterable[T], total: int, what: str) -> Iterator[T]:
    """Items that have a length count as so many. Work that is over in a moment logs nothing."""
    done, start = 0, time.monotonic()
    last = start
    for item in items:
        yield item
        done += len(item) if isinstance(item, Sized) else 1
        if (now := time.monotonic()) > last + _QUIET_SECONDS or (done == total and last > start):
            logger.info(f"{what}: {done:,} of {total:,} in {now - start:.0f} s")
            last = now

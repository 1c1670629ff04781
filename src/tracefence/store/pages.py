"""Random access to segments, keeping the last few stretches that had to be decompressed."""

import threading
from collections import OrderedDict
from collections.abc import Iterable

from tracefence.store.segments import Segment

PAGE_SIZE = 32 * 1024
PAGES_A_READ = 8  # to decompress less would save little, as a zstd frame is read from its start
PAGES_KEPT = 96


class Pages:
    """Neighbouring traces share their zstd frames, so reading them in a row decompresses each once.

    Runs that overlapped in time have their lines in many places, but each beside those of the next run. So
    pages are small, and one that was used outlasts the many that were only decompressed along with it.
    """

    def __init__(self) -> None:
        self._pages: OrderedDict[tuple[str, str, int], bytes] = OrderedDict()
        self._mutex = threading.Lock()

    def read(self, segment: Segment, stamp: str, ranges: Iterable[tuple[int, int]]) -> list[bytes]:
        """The bytes from each start to each end. `stamp` changes when the file does."""
        try:
            file = segment.plain_path.open("rb", buffering=0)
        except FileNotFoundError:
            return [self._read_compressed(segment, stamp, start, end) for start, end in ranges]
        with file:
            return [file.read(end - file.seek(start)) for start, end in ranges]

    def _read_compressed(self, segment: Segment, stamp: str, start: int, end: int) -> bytes:
        pieces = []
        for number in range(start // PAGE_SIZE, (end - 1) // PAGE_SIZE + 1):
            base = number * PAGE_SIZE
            pieces.append(self._page(segment, stamp, number)[max(start - base, 0) : end - base])
        return b"".join(pieces)

    def _page(self, segment: Segment, stamp: str, number: int) -> bytes:
        key = (segment.name, stamp, number)
        with self._mutex:
            if key not in self._pages:
                self._decompress(segment, stamp, number - number % PAGES_A_READ)
            self._pages.move_to_end(key)
            return self._pages[key]

    def _decompress(self, segment: Segment, stamp: str, first: int) -> None:
        with segment.open(first * PAGE_SIZE) as file:
            read = {(segment.name, stamp, first + n): file.read(PAGE_SIZE) for n in range(PAGES_A_READ)}
        while len(self._pages) > PAGES_KEPT - PAGES_A_READ:
            self._pages.popitem(last=False)
        for key in read.keys() - self._pages.keys():
            self._pages[key] = read[key]
            self._pages.move_to_end(key, last=False)

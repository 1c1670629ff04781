import gc
import signal

import pytest

from tracefence.masking.clues import Clue, ClueFinder, exactly, like

CLUES = [like("pass"), exactly("AKIA"), like("00-00"), like("密码"), like("pin码"), Clue(r"\D\d{3}\D", 4)]


@pytest.fixture(scope="module")
def find():
    return ClueFinder(CLUES).find


@pytest.mark.parametrize("before", ["", "é ", "中文 ", "😀", "\ud800\udc00 "])
def test_clues_come_in_order_and_their_places_count_characters(find, before):
    hits = find(before + "PaSS akia AKIA 12-34 密码 PIN是 567")
    assert [(start - len(before), clue) for start, clue in hits] == [
        (0, 0),
        (10, 1),
        (15, 2),
        (21, 3),
        (24, 4),
        (29, 5),
    ]


def test_a_signal_handler_may_scan_during_a_scan_and_its_exception_gets_through(find):
    def handler(*_):
        raise TimeoutError(find("a pass"))

    def scan_until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
        for _ in range(100):
            find("pass" * 100_000)

    previous = signal.signal(signal.SIGVTALRM, handler)
    gc.disable()  # a callback of the collector would swallow the exception
    try:
        with pytest.raises(TimeoutError, match=r"\(2, 0\)"):
            scan_until_interrupted()
    finally:
        gc.enable()
        signal.signal(signal.SIGVTALRM, previous)
    assert find("pass") == [(0, 0)]

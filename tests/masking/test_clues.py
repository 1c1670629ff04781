import gc
import signal

import pytest

from tracefence.masking.clues import Clue, ClueFinder, exactly, like

CLUES = [like("pass"), exactly("AKIA"), like("00-00"), like("密码"), like("pin码"), Clue(r"\D\d{3}\D", 4)]


@pytest.fixture(scope="module")
def find():
    return ClueFinder(CLUES).find


@pytest.mark.parametrize("before", ["", "é ", "中文 ", "😀", "\ud800\udc00 ", "很长的文字" * 99])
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


def test_places_are_right_however_far_apart_the_clues_are(find):
    parts = ["pass", "pass", "PASS", " 123 ", "密码", "1234", "密码", "pin是"]
    text = "".join(part.ljust(300, "文") for part in parts)
    assert find(text) == [(0, 0), (300, 0), (600, 0), (901, 5), (1200, 3), (1800, 3), (2100, 4)]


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

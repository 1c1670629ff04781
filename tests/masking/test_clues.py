import gc
import signal

import pytest

from tracefence.masking.clues import ClueFinder, after, digits_in_a_row, like

KINDS = [like("pass"), after(["at "], "."), like("00-00"), like("密码"), like("pin码"), digits_in_a_row(3)]


@pytest.fixture(scope="module")
def find():
    """Its hits name a clue by its place in KINDS."""
    finder = ClueFinder([clue for kind in KINDS for clue in kind])
    kinds = [number for number, kind in enumerate(KINDS) for _ in kind]
    return lambda text: [(start, kinds[clue]) for start, clue in finder.find(text)]


@pytest.mark.parametrize("before", ["", "é ", "中文 ", "😀", "\ud800\udc00 ", "很长的文字" * 99])
def test_clues_come_in_order_and_their_places_count_characters(find, before):
    hits = find(before + "PaSS . At .gov 12-34 密码 PIN是 567")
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
    assert find(text) == [(0, 0), (300, 0), (600, 0), (901, 5), (1200, 3), (1500, 5), (1800, 3), (2100, 4)]


def test_a_long_number_is_one_clue_wherever_it_stands(find):
    for before in ["", *map(chr, range(0x100)), "文", "😀"]:
        if not before.isdigit() or not before.isascii():
            assert find(before + "123456789") == [(len(before), 5)]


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

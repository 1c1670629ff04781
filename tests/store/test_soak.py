from benchmarks.soak import soak


def test_the_books_balance_through_every_fault_at_once(tmp_path):
    result = soak(tmp_path, events=30_000, processes=3, segment_size=100_000)

    assert result["events on disk"] > 10_000
    assert result["not read exactly once"] == result["forks that hung"] == 0
    assert result["failed writes"] == result["counted in gaps"]
    assert result["faults by verify"].keys() <= {"missing"}  # what the deleted folder held

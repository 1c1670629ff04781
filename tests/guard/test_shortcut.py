import os
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.guard import decoys
from tracefence.guard import Refused, WorkspaceGuard

NAMES = ["a", "a", "f", "l", "l", ".l", "..", "..", ".", ".env", ".ssh", "private", "out"]
relative = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
links = st.dictionaries(
    st.sampled_from(["l", ".l", "a/l", "a/.ssh", "a/.env", "private/l"]), relative, min_size=3
)


def outcome(read, path):
    try:
        return read(path)
    except Refused as refused:
        return refused.rule
    except OSError as error:
        return error.errno


def test_a_short_cut_gives_what_the_walk_gives_rules_included(tmp_path):
    seen = Counter()

    @settings(max_examples=60)
    @given(links, st.lists(relative, min_size=20, max_size=20))
    def agree(links, paths):
        base = Path(tempfile.mkdtemp(dir=tmp_path))
        files = ("ws/f", "ws/a/f", "ws/a/a/f", "ws/.env", "ws/.ssh/f", "ws/private/f", "out/f", "f")
        decoys.put({name: name for name in files}, base)
        for name, target in links.items():
            os.symlink(target, base / "ws" / name)
        guard = WorkspaceGuard(base / "ws", deny=["private/"])

        def read(path):
            with guard.open(path) as file:
                return file.read()

        for path in (f"{start}{end}" for start in (*paths, *links) for end in ("", "/f", "/../f")):
            walked = outcome(read, os.fsencode(path))  # bytes take no short cut
            assert outcome(read, path) == walked, path
            seen[walked] += 1

    agree()
    assert (
        min(seen[kind] for kind in ("ws/f", "ws/a/f", "deny", "env-file", "private-key", "link-out")) > 5
    ), seen

import re

import pytest

from tests.support import ROOT, run_python


@pytest.mark.parametrize("page", ["audit.md", "retention.md"])
def test_the_python_example_runs_as_written(page):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)

    assert run_python(example).stderr == ""

import re
import tomllib

import msgspec

from tests.support import ROOT, run_python
from tracefence.settings import load_settings
from tracefence.settings.shipping import ShippingSettings

PAGE = (ROOT / "docs/cluster.md").read_text("utf-8")


def test_the_python_example_runs_as_written(cluster):
    cluster.configure(exit_timeout="60s")
    [example] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert run_python(example.replace("http://localhost:9200", cluster.url)).stdout == "lookup success\n"


def test_every_setting_is_shown_with_its_default():
    shown = tomllib.loads(re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)[0])["shipping"]
    assert tuple(shown) == ShippingSettings.__struct_fields__
    assert msgspec.structs.replace(load_settings(shipping=shown).shipping, ca_file=None) == ShippingSettings()

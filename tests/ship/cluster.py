"""A real OpenSearch, with indices of a test's own."""

import json
import os
import time
import uuid
from pathlib import Path

import pytest
import urllib3


def required(variable):
    """`.ci/run` sets both variables. See docs/cluster.md for how to do so by hand."""
    if not os.environ.get(variable):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{variable} names no OpenSearch to test with")
    return os.environ[variable]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return result


class Cluster:
    def __init__(self, url):
        self.url, self.prefix = url, f"test{uuid.uuid4().hex[:12]}"

    def configure(self, folder=".", top="", **shipping):
        table = {"index_prefix": self.prefix} | shipping
        settings = "".join(f"{name} = {json.dumps(value)}\n" for name, value in table.items())
        Path(folder, "tracefence.toml").write_text(f"{top}\n[shipping]\n{settings}")

    def request(self, method, path, body=None):
        reply = urllib3.request(method, f"{self.url}/{path}", json=body, timeout=120)
        assert reply.status < 300, reply.data
        return reply.json()

    def hits(self, kind, query=None):
        self.request("POST", f"{self.prefix}-*/_refresh")
        body = {"size": 10_000, "query": query or {"match_all": {}}}
        return self.request("POST", f"{self.prefix}-{kind}*/_search", body)["hits"]["hits"]

    def calls(self, query=None):
        return sorted(
            (hit["_source"] for hit in self.hits("tool-calls", query)), key=lambda c: c["start_time"]
        )

    def has_calls(self):
        reply = urllib3.request("GET", f"{self.url}/{self.prefix}-tool-calls-*/_count")
        return reply.json().get("count")

    def indices(self):
        found = self.request("GET", f"_resolve/index/{self.prefix}-*")["indices"]
        return sorted(index["name"].removeprefix(f"{self.prefix}-") for index in found)

    def remove(self):
        urllib3.request("DELETE", f"{self.url}/{self.prefix}-*", timeout=120)
        urllib3.request("DELETE", f"{self.url}/_index_template/{self.prefix}-*", timeout=120)

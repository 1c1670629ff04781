"""The auditor's part of `open_log`."""

from tracefence.traces.reader import Reader


class Auditing(Reader):
    pass

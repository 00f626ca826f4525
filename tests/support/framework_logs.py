"""Shortcuts for reading an agent framework's log, which check that it was recognised as what it is."""

from tests.support import sample_files
from workbench.core.recording import Recording
from workbench.core.view import fold


def read_all(data, format):
    found = sample_files.read_all(data)
    assert {item.format for item in found if isinstance(item, Recording)} == {format}
    return found


def read_one(data, format):
    (recording,) = read_all(data, format)
    return recording


def view_of(recording, branch=0):
    return fold(recording.lineage(branch))


def writes_of(recording):
    return [(step.by, [change.new for change in step.changes]) for step in sample_files.of_kind(recording, "state")]

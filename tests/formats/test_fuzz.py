"""Whatever a file holds, only WorkbenchError escapes, and what is read can be exported and read again."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sample_files import SAMPLES, read_all
from workbench.core.errors import WorkbenchError
from workbench.core.recording import Recording
from workbench.formats import READERS, WRITERS, export

ODD = [
    None,
    True,
    0,
    -1,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "\ud83d",
    "{",
    "tool",
    [],
    [[]],
    [None],
    {},
    {"type": 1},
]


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


def at(value, path):
    for key in path:
        value = value[key]
    return value


def mutated(sample, random):
    root = [copy.deepcopy(sample)]
    for _ in range(random.randint(1, 3)):
        paths = list(places(root))[1:]
        *inside, key = random.choice(paths)
        parent = at(root, inside)
        if inside and random.random() < 0.3:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(random.choice([random.choice(ODD), at(root, random.choice(paths))]))
    return root[0]


def survive(data, **options):
    try:
        recordings = [each for each in read_all(data, **options) if isinstance(each, Recording)]
    except WorkbenchError as error:
        assert str(error).startswith("sample: ")
        return
    written = {format: export(recordings, format, branch_only=format == "markdown").data for format in WRITERS}
    assert export(read_all(written["workbench"]), "workbench").data == written["workbench"]


@pytest.mark.parametrize("format", READERS)
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=True), named=st.booleans())
def test_files_with_changed_fields(format, random, named):
    survive(mutated(SAMPLES[format], random), format=format if named else None)


@given(st.sampled_from(READERS), st.integers(0, 900), st.integers(0, 40), st.binary(max_size=8))
def test_files_with_changed_bytes(format, start, length, patch):
    data = json.dumps(SAMPLES[format]).encode()
    survive(data[:start] + patch + data[start + length :])


@given(st.sampled_from([b"", b"PK\x03\x04", b"\xff\xfe", b"{"]), st.binary(max_size=60))
def test_any_bytes(start, rest):
    survive(start + rest)

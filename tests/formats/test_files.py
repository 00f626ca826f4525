import io
import json
import os

import pytest

from tests.support.sample_files import SAMPLES, read_all
from workbench.core.errors import FormatError, InputError
from workbench.formats import files, read_file, write_atomically
from workbench.formats.archives import zipfile


def zipped(members, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, json.dumps(value))
    return data.getvalue()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize("format", ["chatgpt", "claude-ai"])
def test_an_export_is_read_from_its_zip(tmp_path, format, method):
    members = {"user.json": {}, "export/conversations.json": [SAMPLES[format]]}
    (path := tmp_path / "download").write_bytes(zipped(members, method))
    assert list(read_file(path)) == read_all(SAMPLES[format])


def test_a_large_export_is_split_into_numbered_members():
    members = {f"conversations-00{n}.json": [SAMPLES["chatgpt"] | {"id": str(n)}] for n in (1, 0)}
    assert [recording.id for recording in read_all(zipped(members))] == ["0", "1"]


def test_a_bad_zip_is_refused_with_its_cause():
    members = {"conversations.json": [SAMPLES["chatgpt"]]}
    good = zipped(members)
    for data, cause in [
        (good[:-30], "damaged or cut off"),
        (good[:60] + bytes(20) + good[80:], "conversations.json: Cannot unzip"),
        (zipped({"a.json": 1}), "not a known export"),
        (zipped(members, zipfile.ZIP_BZIP2), "neither deflate nor zstd"),
    ]:
        with pytest.raises(FormatError, match=cause):
            read_all(data)


def test_the_size_limit_holds_once_unzipped(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(FormatError, match="Once unzipped it is larger"):
        read_all(zipped({"conversations.json": "a" * 6000, "conversations-1.json": "a" * 6000}))
    with pytest.raises(FormatError, match="larger"):
        files.read_bounded(io.BytesIO(bytes(10_001)))


def test_writing_keeps_a_link_and_the_mode(tmp_path):
    (target := tmp_path / "out").write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_atomically(link, b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"Cannot write .*out: No space left"):
        write_atomically(target, b"new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_writing_to_a_folder_or_into_a_missing_one_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "gone" / "out"):
        with pytest.raises(InputError, match="Cannot write"):
            write_atomically(path, b"")

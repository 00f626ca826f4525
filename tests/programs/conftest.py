import pytest

from tests.support.programs import Project


@pytest.fixture
def project(tmp_path, store, model_server, monkeypatch):
    return Project(tmp_path / "project", store, model_server, monkeypatch)

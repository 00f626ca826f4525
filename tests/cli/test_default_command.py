from tests.support.terminal import cli


def test_a_database_with_no_command_opens_the_window_on_it(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("workbench.ui.start.start", lambda store, opening: opened.append(store().path) or 0)
    assert (cli("--db", tmp_path / "chosen.db").code, cli().code) == (0, 0)
    assert [path == tmp_path / "chosen.db" for path in opened] == [True, False]

from workbench.core.changes import Change
from workbench.core.steps import StateChanged
from workbench.store.blame import index_keys


def test_the_index_keys_are_those_in_released_databases():
    paths = [("a", "k=v"), ("L[0]",), ("a", "", "b"), ("a.b", "c\\"), ('x["y"]', 2)]
    assert list(index_keys(StateChanged(changes=tuple(Change(path, new=1) for path in paths)))) == [
        b"s.a.k=v.",
        b"s.L[0].",
        b"s.a..b.",
        rb"s.a\\.b.c\\\\.",
        rb"s.x[\"y\"].2.",
        rb"#s.x[\"y\"]." + b"\x00000000000002",
    ]

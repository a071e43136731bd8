"""A replay says so when its model has no answer for most sequences."""


def log_of(path, item):
    lines = (f"u{n // 3},{item(n)},{n}\n" for n in range(900))
    path.write_text("key,item,ts\n" + "".join(lines))
    return path


def test_items_that_never_repeat_are_warned_of(cli, tmp_path, caplog):
    assert cli("replay", log_of(tmp_path / "usual.csv", lambda n: n % 9)).code == 0
    assert "mean little" not in caplog.text
    assert cli("replay", log_of(tmp_path / "unique.csv", lambda n: f"order {n}")).code == 0
    assert "100% of new sequences would have none" in caplog.text


def test_a_frozen_model_that_knows_no_item_is_warned_of(cli, tmp_path):
    old, new = (
        log_of(tmp_path / "a.csv", lambda n: n % 9),
        log_of(tmp_path / "b.csv", lambda _: "x"),
    )
    assert "Warning" not in cli("replay", old, "--save-model", tmp_path / "m").out
    outcome = cli("replay", new, "--model", tmp_path / "m", "--freeze")
    assert "Warning: 300 of 300 sequences have no cluster" in outcome.out

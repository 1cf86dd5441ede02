from pathlib import Path

import pytest

from nextspan.core import files
from nextspan.errors import NextspanError
from nextspan.formats.output_folder import Output

OUTPUT = Output("a test", "made.json", ("files",), ("always",))


def write(out, word, *names):
    with OUTPUT.replacing(out) as new:
        files.write_json(new / "made.json", {"files": names, "word": word})
        for name in ("always", *names):
            (new / name).write_text(word)


def found(out):
    return {p.name: p.read_text() for p in out.iterdir() if p.is_file() and p.name != "made.json"}


@pytest.mark.parametrize("moves", range(1, 8))
def test_a_folder_with_a_manifest_is_never_a_mixture_wherever_the_run_is_killed(
    tmp_path, monkeypatch, moves
):
    write(tmp_path, "old", "a", "b")
    (tmp_path / "notes").write_text("mine")
    rename, allowed = Path.rename, iter(range(moves))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Path, "rename", lambda *a: rename(*a) if next(allowed, None) is not None else kill()
        )
        write(tmp_path, "new", "a", "c")
    assert not (tmp_path / "made.json").exists() or {*found(tmp_path).values()} == {"old", "mine"}
    OUTPUT.check(tmp_path, ["a", "c"])
    assert found(tmp_path) == {"always": "new", "a": "new", "c": "new", "notes": "mine"}
    write(tmp_path, "newer")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["always", "made.json", "notes"]


def kill():
    raise KeyboardInterrupt


def test_two_commands_do_not_write_to_one_folder(tmp_path):
    with pytest.raises(NextspanError, match="Another command"), OUTPUT.replacing(tmp_path):
        write(tmp_path, "second")

"""Writing files safely."""

import os

import pytest

from convexfit.errors import DataError
from convexfit.files.documents import check_output, csv_text, write_whole


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "fit.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"fit\.json"):
        write_whole(path, b"new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="needs links and POSIX permissions")
def test_links_and_permissions(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    write_whole(link, b"new")
    assert link.is_symlink() and path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(DataError, match="is an input"):
        check_output(link, [path])


def test_text_stays_text_in_csv():
    text = csv_text(["=SUM(A1)", "a,b"], [[-0.1, "@x"], ["-y", "\x1b[2J"]])
    assert text == "'=SUM(A1),\"a,b\"\n-0.1,'@x\n'-y,\\x1b[2J\n"

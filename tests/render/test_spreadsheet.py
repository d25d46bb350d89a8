import errno
import os
import tempfile

import pandas as pd
import pytest

import fairstats as fs
from fairstats.render.spreadsheet import write_workbook

openpyxl = pytest.importorskip("openpyxl")


def test_characters_that_xml_forbids_become_spaces(tmp_path):
    table = pd.DataFrame({"a\uffffb": ["c\ufffed", "e\ud800f", "g\x00h"]}, dtype=object)
    write_workbook(tmp_path / "a.xlsx", {"Sheet": table})
    assert pd.read_excel(tmp_path / "a.xlsx").to_dict("list") == {"a b": ["c d", "e f", "g h"]}


@pytest.mark.parametrize("step", ["write_top", "write_row", "write_tail"])
def test_a_full_disk_is_named_and_leaves_nothing_behind(tmp_path, monkeypatch, step):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(openpyxl.worksheet._writer.WorksheetWriter, step, full)
    path = tmp_path / "a.xlsx"
    path.write_text("earlier")
    with pytest.raises(fs.InputError, match=r"Cannot write .*a\.xlsx: No space left"):
        write_workbook(path, {"Sheet": pd.DataFrame({"pay": [1, 2]})})
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_a_sheet_that_was_cut_short_in_silence_is_not_written(tmp_path, monkeypatch):
    writer = openpyxl.worksheet._writer.WorksheetWriter
    close = writer.close

    def close_on_a_full_disk(self):
        close(self)
        os.truncate(self.out, 100)

    monkeypatch.setattr(writer, "close", close_on_a_full_disk)
    with pytest.raises(fs.InputError, match="cut short"):
        write_workbook(tmp_path / "a.xlsx", {"Sheet": pd.DataFrame({"pay": [1, 2]})})
    assert not list(tmp_path.iterdir())

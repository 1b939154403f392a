"""One small table, saved as people and programs save it, must read back as the same numbers."""

import gzip
import io
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

import polytangle as pt
from polytangle.io import formats, text
from polytangle.io.layout import Layout
from polytangle.io.tables import to_csv

DAYS = pd.date_range("2024-01-05", periods=12, name="date")
TABLE = pd.DataFrame({"flow": 1234.5 * np.arange(-2, 10), "T °C": np.arange(12) % 5 / 8}, DAYS)
CSV = TABLE.to_csv(lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
BARE = TABLE.to_csv(index=False, header=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, *columns, **layout):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pt.read(path, columns, **layout)

    return save_and_read


def assert_is_table(frame):
    assert (list(frame), list(frame.index)) == (list(TABLE), list(DAYS))
    assert_array_equal(frame, TABLE)


def grouped(marks):
    cells = TABLE.map(lambda x: f"{x:,.3f}".translate(str.maketrans(",.", marks)))
    return cells.to_csv(sep=";")


SPELLINGS = {
    "plain": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "utf-16": TABLE.to_csv(sep="\t").encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "doubled returns": CSV.replace("\n", "\r\r\n"),
    "gzip": gzip.compress(CSV.encode()),
    "decimal commas": TABLE.to_csv(sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(decimal=","),
    "thousands points": grouped(".,"),
    "thousands spaces": grouped("\N{NO-BREAK SPACE},"),
    "thousands commas": grouped(",."),
    "minus sign": CSV.replace(",-", ",\N{MINUS SIGN}"),
    "title": f"Rig 4, second run,,\nRate,10\n\n{CSV}",
    "units": f"{HEADER}\n,l/s,K\n{BODY}",
    "groups": f",Rig,Rig\n{CSV}",
    "comments": f"# made on 2024-02-01\n{HEADER}\n% calibrated\n{BODY}# end\n",
    "commented names": f"# {CSV}",
    "wrapped name": CSV.replace("T °C", '"T\n°C"'),
    "trailing commas": CSV.replace("\n", ",\n") + ",,,\n",
    "padded": CSV.replace(",", " , "),
    "aligned": CSV.replace("T °C", '"T °C"').replace(",", "    "),
    "row numbers": TABLE.reset_index().to_csv(),
    "notes": TABLE.assign(note="valve open").to_csv(),
    "serial dates": TABLE.set_axis(pd.RangeIndex(45296, 45308, name="date")).to_csv(),
    "newest first": TABLE[::-1].to_csv(),
    "date and time": TABLE.assign(time="00:00:00").to_csv(date_format="%d.%m.%Y"),
    "calendar": TABLE.assign(Year=2024, Month=1, Day=DAYS.day).to_csv(index=False),
} | {
    spelling: TABLE.to_csv(date_format=spelling)
    for spelling in [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%Y%m%d",
        "%Y-%m-%dT%H:%M",
    ]
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_text_as_it_is_saved(read, content):
    assert_is_table(read(content))


@pytest.mark.parametrize(
    "content",
    [
        BARE,
        BARE.replace(",", "  "),
        BARE.replace(",", " ").replace(".", ","),
        "A title,\n" + BARE.replace("\n", ",\n", 3),
        "A title\n\n" + BARE.replace(",", "\t"),
        "".join(f" {k / 10:.7e} {a:.7e} {b:.7e}\n" for k, (a, b) in enumerate(TABLE.to_numpy())),
    ],
)
def test_text_with_no_names(read, content):
    frame = read(content, "c2", "c3") if "e+" in content else read(content, "C1", "c2")
    assert_array_equal(frame, TABLE)
    assert frame.index[3] == (0.3 if "e+" in content else 3)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert_is_table(pt.read("-"))


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.XLSX", engine="openpyxl") as book:
        TABLE.to_excel(book, sheet_name="one", startrow=2, startcol=1)
        (2 * TABLE).to_excel(book, sheet_name="two")
    assert_is_table(pt.read(tmp_path / "book.XLSX"))
    assert_is_table(pt.read(tmp_path / "book.XLSX", sheet="two") / 2)
    TABLE.to_parquet(tmp_path / "one.parquet")
    assert_is_table(pt.read(tmp_path / "one.parquet"))
    long = pd.concat([TABLE.assign(unique_id=key) for key in "ab"]).reset_index()
    long.to_parquet(tmp_path / "folder", partition_cols=["unique_id"])
    assert_is_table(pt.read(tmp_path / "folder").groupby("unique_id").get_group("b")[list(TABLE)])


def test_arrays(tmp_path):
    x = TABLE.to_numpy()
    np.save(tmp_path / "rows.npy", x.T)
    np.savez(tmp_path / "named.npz", x=x, other=np.ones(5), rate=10)
    savemat(tmp_path / "old.MAT", {"run": {"a": x[:, :1], "b": x[:, 1]}, "Ts": 4}, appendmat=False)
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file.create_dataset("x", data=x.T).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    names = {
        "rows.npy": "c1 c2",
        "named.npz": "x1 x2",
        "old.MAT": "run.a run.b",
        "new.mat": "x1 x2",
    }
    for name, columns in names.items():
        assert_array_equal(pt.read(tmp_path / name, columns.split()), x)
    with pytest.raises(pt.InputError, match=r"lengths differ.*Name the columns"):
        pt.read(tmp_path / "named.npz")
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(pt.InputError, match="allow_pickle"):
        pt.read(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    "content",
    [
        "Model,S1\n\nX,CH1,Start,Step,\nSequence,Volt,-6e-3,1e-5,\n0,1.0,\n1,0.0,\n2,1.0,\n",
        ",0\n0,1.0\n1,0.0\n2,1.0\n",
        "0,1\n0.5,1.0\n1.5,0.0\n2.5,1.0\n",
        "1.0D+00\n0.0D+00\n1.0D+00\n",
    ],
    ids=["oscilloscope", "pandas index", "pandas names", "Fortran"],
)
def test_other_writers(read, content):
    assert read(content).to_numpy().tolist() == [[1], [0], [1]]


def test_switches_are_ones_and_zeros(read):
    assert list(read("on,y\nTRUE,1\nFALSE,3\nTrue,2\n", "on")["on"]) == [1, 0, 1]


def test_missing_cells_stay_missing(read):
    assert_array_equal(
        read("a,b\n5,NA\n,2\n3,1\n4,7\n"), [[5, np.nan], [np.nan, 2], [3, 1], [4, 7]]
    )
    assert_array_equal(read("y\n1\n\n3\n\n")["y"], [1, np.nan, 3])


def test_only_a_column_that_counts_is_taken_for_time(read):
    assert list(read("t,y\n20.1,1\n19.7,2\n20.4,4\n")) == ["t", "y"]
    assert list(read("Zeit,y\n0,1\n2,2\n4,4\n6,0\n8,1\n10,3\n")) == ["y"]
    assert list(read("time\n1\n2\n3\n")) == ["time"]
    assert read("date,y\n199912,0\n200001,1\n").index[1] == pd.Timestamp("2000-01-01")
    assert read("clock,y\n9:59,1\n10:00,2\n").index[1] == pd.Timedelta(hours=10)


MONTHS = "d,y\n" + "".join(f"0{k}/01/2024,{k % 3}\n" for k in range(1, 8))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        (b"\x89PNG\0\0", "not text"),
        (CSV.replace("-2469.0", "about 2"), "line 2, column 'flow': 'about 2' is not a number"),
        (CSV.replace("3703.5", "inf"), "line 7, column 'flow': 'inf'"),
        (CSV + "Total,1,2\n", "line 14, column 'date': 'Total' is not a date"),
        (CSV + "2024-01-17,3\n", "line 14 has 2 cells"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "2 names.*rows of 4"),
        ("a;b\n1,234;5\n2,345;3\n1,111;4\n", "line 2, column 'a'.*--decimal"),
        ('a,note\n1,ok\n2,"open\n3,ok\n', "line 3 has a stray quotation mark"),
        ("1,5\n2,5\n", "one number or two"),
        (MONTHS, "line 3.*day or the month.*--date-format"),
    ],
)
def test_what_is_doubtful_is_named(read, content, message):
    with pytest.raises(pt.InputError, match=message):
        read(content)


def test_options_settle_doubts(read):
    assert read(MONTHS, date_format="%m/%d/%Y").index[1] == pd.Timestamp("2024-02-01")
    assert list(read(MONTHS, time="none").index) == list(range(7))
    assert list(read("1,5\n2,5\n", decimal=",")["c1"]) == [1.5, 2.5]
    assert list(read("a;b\n1,234;5\n2,345;3\n", "a", decimal=".")["a"]) == [1234, 2345]
    assert list(read("7:3\n5:6\n1:2\n", separator=":", header=1)) == ["7", "3"]
    assert list(read("поток\n1\n".encode("cp1251"), encoding="cp1251")) == ["поток"]
    assert_array_equal(read(CSV, rows="2:-3"), TABLE[2:-3])


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_TEXT", 1000)
    for content in (CSV * 9, gzip.compress(CSV.encode() * 9)):
        with pytest.raises(pt.InputError, match="past the limit"):
            read(content)


def test_written_text_stays_text_and_reads_back(read):
    frame = pd.DataFrame({"unique_id": ["=1+1", "007", "#1"], "@y": [-1.5, 1 / 3, 2e-300]})
    text = to_csv(frame)
    assert text.splitlines()[:2] == ["unique_id,'@y", "'=1+1,-1.5"]
    assert read(text).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize(
    "flaw",
    [
        "",
        "\n",
        "# a remark\n",
        "2024-01-09 08:00:30,007,,1\n",
        "2024-01-09 08:00:30, 007 , 1.5,1\n",
    ],
    ids=["regular", "blank line", "comment", "empty cell", "padding"],
)
def test_a_long_file_reads_as_a_short_one_would(tmp_path, monkeypatch, flaw):
    stamps = pd.date_range("2024-01-09", periods=960, freq="min")
    values = np.random.default_rng(0).normal(size=960)
    lines = [f"{t},007,{x},{k % 3}\n" for k, (t, x) in enumerate(zip(stamps, values, strict=True))]
    path = tmp_path / "long.csv"
    path.write_text("".join(["Rig 4\n\ndate,unique_id,y,u\n", *lines[:481], flaw, *lines[481:]]))
    expected = pt.read(path)
    monkeypatch.setattr(text, "ENDS", 2000)
    pd.testing.assert_frame_equal(pt.read(path), expected, check_exact=True)
    assert (text.text_columns(path.read_text(), Layout())[0]["y"].dtype == float) == (not flaw)
    lines[500] = "2024-01-10,007,1\n"
    path.write_text("".join(["date,unique_id,y,u\n", *lines]))
    with pytest.raises(pt.InputError, match="line 502 has 3 cells"):
        pt.read(path)

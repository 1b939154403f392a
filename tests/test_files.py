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
from polytangle.cli.output import write_csv
from polytangle.io import formats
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
    "numbered rows": TABLE.reset_index().to_csv(index_label="#"),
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


@pytest.mark.parametrize("spelling", ["%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%d %H%M"])
def test_compact_stamps_with_a_time_of_day(read, spelling):
    stamps = pd.date_range("2024-01-31 22:00", periods=9, freq="45min", name="time")
    table = pd.DataFrame({"y": np.sin(np.arange(9))}, stamps)
    assert list(read(table.to_csv(date_format=spelling)).index) == list(stamps)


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


def save_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, x in arrays.items():
            file.create_dataset(name, data=x.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def test_arrays(tmp_path):
    x = TABLE.to_numpy()
    np.save(tmp_path / "rows.npy", x.T)
    np.savez(tmp_path / "named.npz", x=x, other=np.ones(5), rate=10)
    savemat(tmp_path / "old.MAT", {"run": {"a": x[:, :1], "b": x[:, 1]}, "Ts": 4}, appendmat=False)
    save_matlab_73(tmp_path / "new.mat", {"x": x})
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
    assert_array_equal(read("y\nNaN\n1\n# remark\n0\n")["y"], [np.nan, 1, 0])
    rows = np.arange(900)
    sparse = pd.DataFrame({"u": rows % 7, "y": np.where(rows % 5 == 2, rows % 3, np.nan)})
    assert_array_equal(read("Rig 4,\n" + sparse.to_csv(index=False))[["u", "y"]], sparse)


def test_only_a_column_that_counts_is_taken_for_time(read):
    assert list(read("t,y\n20.1,1\n19.7,2\n20.4,4\n")) == ["t", "y"]
    assert list(read("Zeit,y\n0,1\n2,2\n4,4\n6,0\n8,1\n10,3\n")) == ["y"]
    ramp = pd.DataFrame({"u": -abs(np.arange(-12000, 3000)), "y": 1})
    assert list(read(ramp.to_csv(index=False))) == ["u", "y"]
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
        ('a,note\n1,ok\n2,"\n0,"\n4,ok\n', "line 3 has a stray quotation mark"),
        ("date,y\n240113,1\n240114,0\n", "line 2.*the year or the day.*--date-format"),
        ("1,5\n2,5\n", "one number or two"),
        (MONTHS, "line 3.*day or the month.*--date-format"),
    ],
)
def test_what_is_doubtful_is_named(read, content, message):
    with pytest.raises(pt.InputError, match=message):
        read(content)


def test_options_settle_doubts(read):
    assert read(MONTHS, date_format="%m/%d/%Y").index[1] == pd.Timestamp("2024-02-01")
    with pytest.raises(pt.InputError, match="bad directive"):
        read(MONTHS, date_format="%Q")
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


def test_results_replace_only_a_table_whose_columns_they_have(tmp_path):
    path, flow = tmp_path / "out.csv", TABLE[["flow"]]
    for results in (flow.assign(flow_lower=0, flow_upper=1), flow[:3], TABLE):
        write_csv(results, path, Layout())
    with pytest.raises(pt.InputError, match="measurements of T °C"):
        write_csv(flow, path, Layout())
    assert_is_table(pt.read(path))


@pytest.mark.parametrize(
    "flaw",
    ["", "\n", '# a,"remark\n', ",,,,,,\n", " \n"],
    ids=["regular", "blank line", "comment", "empty cells", "space"],
)
def test_rows_beyond_the_sample(read, flaw):
    stamps = pd.date_range("2024-01-09", periods=3000, freq="min")
    values = np.random.default_rng(0).normal(size=3000)
    lines = [f"{t},007,{x},ok\n" for t, x in zip(stamps, values, strict=True)]
    lines[1500] = flaw + lines[1500].replace(",", " , ").replace("\n", ",\n")
    lines[1600] = lines[1600].replace("ok", '"valve 2,\nopen"')
    frame = read("".join(["Rig 4\n\ndate,unique_id,y,note\n", *lines]))
    assert (list(frame.index), set(frame["unique_id"])) == (list(stamps), {"007"})
    assert_array_equal(frame["y"], values)
    lines[1600] = lines[1600].replace(",\nopen", ", open")
    line = 2002 + flaw.count("\n")
    for bad, message in {
        "2024-01-10,007,1\n": "has 3 cells",
        '2024-01-10,7,1,"a\n': "stray",
    }.items():
        with pytest.raises(pt.InputError, match=f"line {line} .*{message}"):
            read("".join(["date,unique_id,y,note\n", *lines[:2000], bad, *lines[2000:]]))


def dated(labels, name="when"):
    return pd.DataFrame({name: labels, "y": np.arange(len(labels)) % 7}).to_csv(index=False)


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("start", "step", "spelling"),
    [
        ("2024-05-01", "D", "%d %b %Y"),
        ("2024-05-01", "D", "%A, %d %B %Y"),
        ("2024-05-01", "D", "%d%b%Y"),
        ("2024-05-01", "MS", "%B %Y"),
        ("2019-01-01", "MS", "%b-%y"),
        ("1997-01-01", "MS", "%y-%b"),
        ("2019-01-01", "MS", "%m/%Y"),
        ("2019-01-01", "MS", "%YM%m"),
        ("1965-01-01", "YS", "%d/%m/%y"),
        ("1965-01-01", "MS", "%m/%d/%y"),
        ("1500-01-01", "D", "%m/%d/%Y"),
        ("1999-12-01", "B", "%d-%m-%y"),
        ("2024-01-01", "D", "%y-%m-%d"),
        ("2024-01-01", "D", "%y/%m/%d"),
        ("2024-01-13", "D", "%y%m%d"),
        ("2020-01-01", "D", "%y%m%d"),
        ("2024-01-03", "D", "%d%m%y"),
        ("2024-01-01", "D", "%Y.%m.%d"),
        ("2024-01-12", "h", "%m/%d/%Y %I:%M %p"),
        ("2024-01-13", "250ms", "%d.%m.%Y %H:%M:%S,%f"),
    ],
)
def test_dates_as_they_are_written(read, start, step, spelling, direction):
    stamps = pd.date_range(start, periods=60, freq=step)
    assert list(read(dated(stamps[::direction].strftime(spelling), "Date")).index) == list(stamps)


@pytest.mark.parametrize("spelling", ["%Y Q%q", "Q%q %Y", "%YQ%q", "%Y-Q%q", "Q%q-%y", "%qQ%Y"])
def test_quarters(read, spelling):
    quarters = pd.period_range("2010Q1", periods=9, freq="Q")
    assert list(read(dated(quarters.strftime(spelling))).index) == list(quarters.to_timestamp())


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["24-01-01", "24-01-02", "24-01-03"], "may start with"),
        (["Jan-19", "Jan-20", "Jan-21"], "a day or a year"),
        (["27/02/24", "28/02/24", "31/02/24", "01/03/24"], "line 4.*not a date"),
        (["2024-01-01 00:00+01:00", "2024-01-01 01:00"], "line 3.*offset"),
        (["24/01/01", "24/01/02", "24/01/03"], "the year or the day"),
        (["2024-01-01 23:00", "2024-01-01 77:00"], "line 3.*not a date"),
        (["10:58", "10:59", "10:61"], "line 4.*not a date"),
        (["00:00.5", "00:01.0"], "line 2.*not a date"),
        (["30-Jan", "31-Jan", "01-Feb", "02-Feb"], "a day or a year"),
    ],
)
def test_doubtful_dates_are_named(read, labels, message):
    with pytest.raises(pt.InputError, match=message):
        read(dated(labels))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("spelling", ["%H:%M", "%H:%M:%S", "%I:%M:%S %p"])
def test_times_of_day_go_on_through_midnight(read, spelling, direction):
    stamps = pd.date_range("2024-01-01 22:30", periods=60, freq="h")
    index = read(dated(stamps[::direction].strftime(spelling))).index
    assert list(index) == list(stamps - pd.Timestamp("2024-01-01"))


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("d,y\n01/01/10,1\n01/01/11,2\n01/01/12,0\n", "2012-01-01"),
        ("d,y\n13/01/23,1\n13/02/23,2\n13/03/23,0\n", "2023-03-13"),
        ("time,date,y\n23:00,20240113,1\n01:00,20240114,0\n", "2024-01-14 01:00"),
        ("time,y\n2024-01-13 23:00,1\n2024-01-13 24:00,0\n", "2024-01-14"),
        ("time,y\n2024-01-13 9:00 GMT+01:00,1\n2024-01-13 10:00 GMT+01:00,0\n", "2024-01-13 9:00Z"),
        ("Year,Month,y\n2020,Feb,0\n2020,Jan,2\n", "2020-02-01"),
        ("year,quarter,y\n2020,2,0\n2020,1,2\n2019,4,1\n", "2020-04-01"),
        ("Unique ID,ds,y\na,45304.25,1\na,45304.5,0\n", "2024-01-13 12:00"),
    ],
)
def test_the_last_stamp_of_a_short_file(read, content, last):
    frame = read(content)
    assert (frame.index[-1], frame["y"].iloc[-1]) == (pd.Timestamp(last), 0)


def test_durations_read_back(read):
    index = pd.timedelta_range(0, periods=30, freq="5h", name="time")
    assert list(read(to_csv(pd.DataFrame({"y": np.ones(30)}, index))).index) == list(index)


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/New_York", "Australia/Adelaide"])
def test_stamps_with_offsets_keep_the_calendar(read, zone):
    for step in ("D", "MS"):
        stamps = pd.date_range("2024-03-01", periods=50, freq=step, tz=zone)
        for index in read(dated(stamps)).index, read(dated(stamps[:2])).index:
            assert list(index) == list(stamps[: len(index)])
            assert index[-1].isoformat() == stamps[len(index) - 1].isoformat()
    days = pd.date_range("2024-03-01", periods=53, tz=zone)
    late = days[:49].append(days[49:50] + pd.Timedelta(seconds=5))
    ahead = (
        pt.Forecaster(order=1, lags=1, effort="quick", n_jobs=1).fit(read(dated(late))).forecast(3)
    )
    assert [x.isoformat() for x in ahead.index] == [x.isoformat() for x in days[50:]]
    hours = pd.date_range("2024-03-01", "2024-11-30", freq="h", tz=zone)
    index = read(dated(hours)).index
    assert (str(index.tz), list(index)) == ("UTC", list(hours))


@pytest.mark.parametrize("name", ["Year", "Jahr", "t", "time"])
def test_years_that_run_newest_first(read, name):
    frame = read(f"{name},y\n2021,5\n2020,3\n2019,4\n")
    assert frame.to_dict() == {"y": {2019: 4, 2020: 3, 2021: 5}}
    assert list(frame.index) == [2019, 2020, 2021]


def test_each_record_may_run_newest_first(read):
    frame = read("unique_id,year,y\na,2021,2\na,2020,1\nb,2021,4\nb,2020,3\n")
    assert frame.to_dict("list") == {"unique_id": list("aabb"), "y": [1, 2, 3, 4]}
    assert list(read("u,y\n3,1\n2,0\n1,4\n")["u"]) == [3, 2, 1]


@pytest.mark.parametrize(
    "name", ["sample temperature", "index price", "time_lag", "sample_pH", "step response", "T_in"]
)
def test_a_channel_may_start_like_a_time(read, name):
    frame = read(f"{name},Time [s],y\n20,0,1\n21,1,0\n22,2,3\n")
    assert (list(frame), frame.index.name) == ([name, "y"], "Time [s]")


def test_points_as_thousands(read):
    assert list(read("a;b\n995;1,5\n1.084;0,5\n970;2\n")["a"]) == [995, 1084, 970]
    assert list(read("a;b\n1.084;2\n1.234.567;1\n5;3\n")["a"]) == [1084, 1234567, 5]
    assert list(read("a\tb\n1.084\t2\n1.234\t1\n1.001\t3\n")["a"]) == [1.084, 1.234, 1.001]
    for content in ("a;b\n1.084;2\n1.185;1\n1.001;3\n", "a\tb\n995\t2\n1.084\t1\n970\t3\n"):
        with pytest.raises(pt.InputError, match=r"'1\.084'.*--decimal"):
            read(content)


@pytest.mark.parametrize("name", [None, "__null_dask_index__"])
def test_parquet_parts_in_order_and_without_their_row_numbers(tmp_path, name):
    for folder, frame in {"rows": TABLE.set_axis(np.arange(12) ** 2) ** 2, "days": TABLE}.items():
        (tmp_path / folder).mkdir()
        for k in range(12):
            frame.rename_axis(name)[k : k + 1].to_parquet(tmp_path / folder / f"part.{k}.parquet")
    assert_array_equal(pt.read(tmp_path / "rows"), TABLE**2)
    assert_is_table(pt.read(tmp_path / "days"))


def test_matlab_versions_agree(tmp_path):
    arrays = {name: np.cos(k + np.arange(5.0)) for k, name in enumerate(["y", "u10", "u2", "a"])}
    savemat(tmp_path / "old.mat", arrays | {"zzfunction_workspace__": np.ones(9, np.uint8)})
    old = (tmp_path / "old.mat").read_bytes()  # SciPy writes no name that starts with _
    (tmp_path / "old.mat").write_bytes(old.replace(b"zzfunction", b"__function"))
    save_matlab_73(tmp_path / "new.mat", arrays)
    for name in ("old.mat", "new.mat"):
        expected = pd.DataFrame(arrays)[["a", "u2", "u10", "y"]]
        pd.testing.assert_frame_equal(pt.read(tmp_path / name), expected)


def test_complex_data_are_told_how_to_split(tmp_path):
    arrays = {"z": np.exp(1j * np.arange(5)), "u": np.cos(np.arange(5))}
    np.savez(tmp_path / "z.npz", **arrays)
    pd.DataFrame(arrays).to_csv(tmp_path / "z.csv")
    for name in ("z.npz", "z.csv"):
        with pytest.raises(pt.InputError, match=r"'z' is complex.*real and imaginary"):
            pt.read(tmp_path / name)
        assert_array_equal(pt.read(tmp_path / name, "u")["u"], arrays["u"])

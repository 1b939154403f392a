"""Stamps that keep to a calendar have no gaps, and forecasts go on along it."""

from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from numpy.testing import assert_allclose
from plants import drive, quick, respond

import polytangle as pt
from polytangle.data.clock import Clock
from polytangle.data.frames import indexed
from polytangle.data.stamps import follows, read_index

pytestmark = pytest.mark.filterwarnings("error::polytangle.PolytangleWarning")
PARIS = "Europe/Paris"
HOLIDAYS = ["2024-01-15", "2024-02-19", "2024-03-29", "2024-04-01"]
TRADING = pd.bdate_range("2024-01-02", periods=90).drop(pd.to_datetime(HOLIDAYS))


def dates(start, freq, zone=None, periods=63):
    return pd.date_range(start, periods=periods, freq=freq, tz=zone)


def monthly(day, every=1):
    return pd.Index(
        [pd.Timestamp(2015, 1, day) + pd.DateOffset(months=every * k) for k in range(63)]
    )


def on(*weekdays):
    days = dates("2024-01-01 08:30", "D", periods=150)
    return days[days.day_of_week.isin(weekdays)]


def local(start, freq, zone=PARIS, periods=63):
    return dates(start, freq, zone, periods).tz_localize(None)


def read(index, usual=None):
    """Read stamps as a file would give them, with no declared frequency."""
    index = index._with_freq(None) if isinstance(index, pd.DatetimeIndex) else index
    return read_index(indexed(pd.Series(0, index)).index, usual)


CALENDARS = {
    "15th": monthly(15),
    "30th": monthly(30),
    "15th of a quarter": monthly(15, 3),
    "4th of a year": monthly(4, 12),
    "15th in a zone": monthly(15).tz_localize(PARIS),
    "twice a month": dates("2020", "SMS"),
    "last working day": dates("2020", "BME"),
    "third Friday": dates("2020", "WOM-3FRI"),
    "fortnights": dates("2020", "2W"),
    "years long ago": pd.date_range("0900", periods=63, freq="YS", unit="s"),
    "30 days": dates("2020", "30D"),
    "25 hours": dates("2020", "25h"),
    "working hours": dates("2024", "bh"),
    "Monday to Saturday": on(0, 1, 2, 3, 4, 5),
    "Sunday to Thursday": on(6, 0, 1, 2, 3),
    "three days a week": on(0, 2, 4),
    "trading days": TRADING,
    "six days with holidays": on(0, 1, 2, 3, 4, 5).delete([9, 40, 41]),
    "dateutil": dates("2024-03-28 13:00", "h", tz.gettz(PARIS)),
    "dateutil days": dates("2024-01-30", "D", tz.gettz(PARIS)),
    "dateutil offset": dates("2024", "h", tz.tzoffset(None, -12600)),
    "dateutil UTC": dates("2024", "h", tz.tzutc()),
    "the machine's zone": dates("2024", "h", tz.tzlocal()),
    "zoneinfo": dates("2024-08-27", "D", ZoneInfo(PARIS)),
    "days in UTC": dates("2024-03-01", "D", PARIS).tz_convert("UTC"),
    "days in UTC, just changed": dates("2024-02-02", "D", PARIS).tz_convert("UTC"),
    "months in UTC": dates("2019-06", "MS", PARIS).tz_convert("UTC"),
    "spring": local("2024-03-30", "h"),
    "autumn": local("2024-10-26", "h"),
    "autumn quarters": local("2024-11-02 18:00", "15min", "America/Chicago"),
    "a whole year": local("2023", "h", "Australia/Melbourne", 9000),
    "local shifts": local("2024-03-28", "3h", None).tz_localize(PARIS),
    "milliseconds": dates("2024", "20ms"),
}


@pytest.mark.parametrize("index", CALENDARS.values(), ids=CALENDARS)
def test_a_calendar_goes_on(index):
    gaps, clock = read(index[:-3])
    assert not len(gaps)
    assert list(clock.after(3)) == list(index[-3:])
    assert follows(clock, index[-3:])
    assert not follows(clock, index[-4:])
    for rows in (1, 2, 5):
        assert list(read(index[-3 - rows : -3], clock)[1].after(3)) == list(index[-3:])


@pytest.mark.parametrize("index", CALENDARS.values(), ids=CALENDARS)
def test_lost_rows_are_a_gap_in_any_calendar(index):
    gaps, clock = read(index[:-3].delete(range(14, 20)))
    assert list(gaps) == [14]
    assert list(clock.after(3)) == list(index[-3:])


@pytest.mark.parametrize("freq", ["min", "h", "D", "B", "W", "MS"])
@pytest.mark.parametrize("seconds", [5, -5])
@pytest.mark.parametrize("row", [0, 59])
def test_one_late_stamp_shifts_nothing(freq, seconds, row):
    index = dates("2024", freq)
    gaps, clock = read(index[:60] + pd.to_timedelta(np.eye(60)[row] * seconds, "s"))
    assert not len(gaps)
    assert list(clock.after(3)) == list(index[60:])


@pytest.mark.parametrize(("first", "last"), [(7, -4), (-5, 5), (3, 3)])
def test_late_stamps_at_both_ends_shift_nothing(first, last):
    index = dates("2024", "min")
    _, clock = read(index[:60] + pd.to_timedelta([first, *[0] * 58, last], "s"))
    assert list(clock.after(3)) == list(index[60:])


def test_jitter_does_not_become_drift():
    stamps = dates("2024", "min", periods=200) + pd.to_timedelta(2 * drive(200), "s")
    assert read(stamps)[1].span == 60


@pytest.mark.parametrize(("rate", "digits"), [(30, 2), (40, 2), (60, 2), (256, 3), (3, 1), (7, 4)])
def test_rounded_numbers_are_regular(rate, digits):
    exact = np.arange(303) / rate
    stamps = pd.Index(exact[:300].round(digits))
    gaps, clock = read(stamps)
    assert not len(gaps)
    assert clock.step == pytest.approx(1 / rate, rel=1e-4)
    assert_allclose(clock.after(3), exact[300:], atol=0.5 / 10**digits)
    assert list(read(stamps.delete(range(50, 53)))[0]) == [50]
    for start in range(6):
        gaps, short = read(stamps[start : start + 5], clock)
        assert (len(gaps), short.step) == (0, clock.step)


@pytest.mark.parametrize(
    "form",
    [
        lambda days: pd.Index([day.isoformat() for day in days]),
        lambda days: pd.Index([pd.Timestamp(day.isoformat()) for day in days], object),
        lambda days: pd.Index(days, f"timestamp[us, tz={PARIS}][pyarrow]"),
    ],
)
def test_stamps_may_be_text_objects_or_arrow_values(form):
    days = dates("2024-03-01", "D", PARIS)
    assert list(read(form(days[:60]))[1].after(3)) == list(days[60:])


def test_an_absent_day_or_hour_is_no_holiday_or_clock_change():
    for index in (dates("2024", "D"), dates("2024", "h"), dates("2024-03-30 20:00", "h", PARIS)):
        assert list(read(index.delete(6))[0]) == [6]
    assert len(read(dates("2024", "B", periods=200).delete(range(3, 190, 4)))[0]) == 47


@pytest.mark.parametrize("index", [dates("2024", "h"), dates("2024", "D"), pd.RangeIndex(9)])
def test_a_duplicate_is_told_from_disorder(index):
    with pytest.raises(pt.InputError, match=r"row 5 repeats that of row 4\. Drop"):
        read(index.insert(4, index[3]))
    with pytest.raises(pt.InputError, match=r"row 3 does not come after .* Sort"):
        read(index[[0, 2, 1, 3]])


def test_a_frequency_may_be_a_plain_offset():
    index = dates("2024-01-15", pd.DateOffset(months=1))
    assert list(read_index(index[:60])[1].after(3)) == list(index[60:])


def test_declared_holidays_are_skipped():
    index = pd.bdate_range("2024-01-02", "2024-04-03", freq="C", holidays=HOLIDAYS)
    assert list(read_index(index[:-3])[1].after(3)) == list(index[-3:])


@pytest.mark.parametrize(
    "index", [TRADING[:63], local("2024-03-28 14:00", "h"), local("2024-10-24 15:00", "h")]
)
def test_future_inputs_tell_of_holidays_and_clock_changes(index):
    u = pd.Series(drive(63), index)
    y = pd.Series(respond(u.to_numpy()), index)
    model = quick(order=1, lags=1, input_lags=2).fit(y[:58], u[:58])
    pd.testing.assert_series_equal(model.forecast(5, u=u[58:]), y[58:], atol=1e-7)
    with pytest.raises(pt.InputError, match="of the future inputs should be"):
        model.forecast(5, u=u[56:61])
    model.update(y[58:60], u[58:60]).update(y[60:61], u[60:61])
    pd.testing.assert_series_equal(model.forecast(2, u=u[61:]), y[61:], atol=1e-7)


def test_a_long_table_keeps_the_order_of_a_repeated_hour():
    stamps, y = local("2024-10-26 18:00", "15min"), np.sin(np.arange(63))
    table = pd.DataFrame({"unique_id": "a", "ds": stamps, "y": y})[:60]
    assert_allclose(quick(order=1, lags=2).fit(table).forecast(3)["y"], y[60:], atol=1e-8)


@pytest.mark.parametrize("name", ["15th", "Monday to Saturday", "dateutil"])
def test_a_saved_model_keeps_its_calendar(name, tmp_path):
    index = CALENDARS[name]
    y = pd.Series(np.sin(np.arange(len(index))), index)
    quick(order=1, lags=2).fit(y[:-3]).save(tmp_path / "m.ptm")
    assert list(pt.load(tmp_path / "m.ptm").forecast(3).index) == list(index[-3:])


def test_a_daily_time_that_a_clock_change_skips_is_moved():
    clock = Clock("datetime", "2024-03-30 02:30:00+01:00", "D", PARIS)
    assert list(clock.after(2).strftime("%d %H:%M")) == ["31 03:00", "01 02:30"]

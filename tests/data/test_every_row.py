"""Every row of a text file is read as meant, or the reader says so. Clean files stay quiet."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid_jax as hj
from hybrid_jax.data import totals
from hybrid_jax.data.tables import lines
from hybrid_jax.data.tables.labels import Coded

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HEADER = "offer,profit,note"
ROWS = [f"{'ab'[i % 2]},{i % 7}.5,ok" for i in range(60)]
PROFITS = [i % 7 + 0.5 for i in range(60)]
A, B = sum(PROFITS[::2]), sum(PROFITS[1::2])


@pytest.fixture
def read(tmp_path):
    def run(rows, header=HEADER, separator=",", **options):
        path = tmp_path / "log.csv"
        path.write_text("\n".join([header, *rows, ""]).replace(",", separator))
        return hj.read_log(path, action="offer", reward="profit", **options)

    return run


def changed(**rows):
    return [rows.get(f"at{i}", row) for i, row in enumerate(ROWS)]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (changed(at5='a,1,"big', at45='b,2,pizza 12"'), "line 7 .* quote that line 47 closes"),
        (changed(at5='a,1,"big, hot', at6='b,2,12"'), "line 7 .* quote that line 8 closes"),
        (changed(at0='"a,1,ok', at59='b",2,ok'), "line 2 .* quote that line 61 closes"),
        (changed(at5='a,1,"big', at9='b,2,"ok"'), "line 7 .* quote that line 11 closes"),
        (changed(at5='5" x,1,"open'), "line 7 .* quote that is not closed"),
        (changed(at59='a,1,"open'), "line 61 .* quote that is not closed"),
    ],
)
def test_a_stray_quote_swallows_no_rows(read, rows, cause, separator):
    with pytest.raises(ValueError, match=cause):
        read(rows, separator=separator, missing="drop")


@pytest.mark.parametrize(
    "note",
    ['"Dear all,\n\nlate, cold, and small\n1, 2, 3\nbye"', '"say ""hi""\nor ""ho"""', '5" x'],
)
def test_true_cells_of_several_lines_are_read(read, note):
    assert read([*changed(at5=f"b,5.5,{note}"), ",,"]).rewards.tolist() == PROFITS


@pytest.mark.parametrize("size", [200_000, 3_000_000])
def test_a_long_cell_is_read(read, size):
    limit = csv.field_size_limit()
    assert read(changed(at0=f'a,0.5,"{"x" * size}"')).rewards.tolist() == PROFITS
    assert csv.field_size_limit() == limit


def test_rows_in_the_title_or_header_are_reported(read):
    with pytest.warns(UserWarning, match="line 1 .* left out as part of the title"):
        read(ROWS, header=f"a,1,ok\n{HEADER}")
    with pytest.warns(UserWarning, match="line 2 .* stray quote"):
        read(changed(at3='b,1,12"'), header='offer,profit,"note')


def test_lines_that_the_parser_loses_are_missed(read, monkeypatch):
    monkeypatch.setattr(lines.Lines, "count_continued", lambda self: 0)
    with pytest.raises(ValueError, match="has 60 rows, but 7 were read"):
        read(changed(at6='a,1,"open'))


@given(st.text("a\n", min_size=1, max_size=12), st.integers(1, 4))
def test_lines_are_counted_across_blocks(tmp_path_factory, text, block):
    file = io.StringIO(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK", block)
        copy = lines.write_copy(tmp_path_factory.getbasetemp() / "copy", [file.readline()], file)
    assert (copy.lines, copy.path.read_text()) == (len(text.split()), text)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text('x "', max_size=4), min_size=2, max_size=6))
def test_no_quotes_in_an_unused_column_lose_a_row(tmp_path_factory, notes):
    path = tmp_path_factory.getbasetemp() / "quotes.csv"
    path.write_text("\n".join([HEADER, *(f"a,{i},{note}" for i, note in enumerate(notes)), ""]))
    try:
        outcome = hj.read_log(path, action="offer", reward="profit").rewards.tolist()
    except ValueError as error:
        outcome = str(error)
    assert outcome == list(range(len(notes))) or "quote" in outcome


@pytest.mark.parametrize(("row", "side"), [("a,1", "fewer"), ("a,1,75,", "more")])
def test_a_row_of_another_length_is_reported(read, row, side):
    with pytest.warns(UserWarning, match=rf"row 4 \(line 5\).* has {side} cells") as caught:
        assert len(read(changed(at3=row))) == 60
    assert caught[0].filename == __file__


def test_empty_cells_and_steady_trailing_separators_are_no_slip(read):
    assert len(read(changed(at3="a,1,"))) == 60
    assert len(read([f"{row}," for row in ROWS])) == len(read(ROWS, header=f"{HEADER},,")) == 60
    assert read(changed(at3="a"), missing="drop").dropped == 1


@pytest.mark.parametrize(("last", "end"), [("note", ""), ("Remarks", ","), ("extra", "")])
def test_decimal_commas_that_fill_the_last_column(read, last, end):
    rows = [f"{'ab'[i % 2]},{i % 5},{i * 5:02}{end}" for i in range(20)]
    with pytest.warns(UserWarning, match="0,00 may be one number"):
        read(rows, header=f"offer,profit,{last}")


@pytest.mark.parametrize(("last", "first"), [("hour", 0), ("age", 18)])
def test_two_columns_of_whole_numbers_are_no_slip(read, last, first):
    rows = [f"{'ab'[i % 2]},{i % 3 // 2},{first + i:02}" for i in range(20)]
    assert len(read(rows, header=f"offer,profit,{last}")) == 20


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*ROWS, "", "a,30,", "b,30,"], "2 rows below the last empty row give each arm once"),
        ([*ROWS, f"a,{A},", f"b,{B},"], "last reward of each arm is the sum"),
        ([f"a,{A},", f"b,{B},", *ROWS], "first reward of each arm is the sum"),
        ([*ROWS[::2], f"a,{A},", *ROWS[1::2], f"b,{B},"], "last reward of each arm is the sum"),
        ([*ROWS, f"a,{A / 30:.2f},", f"b,{B / 30:.2f},"], "last reward of each arm is the mean"),
        ([*ROWS, f"b,{A + B},"], "last reward is the sum of all"),
        ([*ROWS[::2], f"a Total,{A},", *ROWS[1::2]], "holds 'a Total'"),
        ([*ROWS[:20], "Subtotal,67,", *ROWS[20:40], "Subtotal,68,", *ROWS[40:]], "'Subtotal'"),
    ],
)
def test_totals_are_reported(read, rows, cause):
    with pytest.warns(UserWarning, match=cause):
        read(rows)


@pytest.mark.parametrize("name", ["Total", "All"])
def test_a_first_row_of_totals_is_refused(read, name):
    with pytest.raises(ValueError, match=r"first row .* totals"):
        read([f"{name},{A + B},", *ROWS])


def test_totals_in_a_context_column_are_reported(read):
    with pytest.warns(UserWarning, match="'note' holds 'Total'"):
        read(changed(at30="a,99,Total"), context="note")


def test_arms_named_like_totals_and_rounds_set_apart_are_no_slip(read):
    assert len(read([row.replace("a", "Total care") for row in ROWS])) == 60
    assert len(read([line for i in range(0, 60, 2) for line in (*ROWS[i : i + 2], "")])) == 60


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_rewards_are_seldom_taken_for_totals(monkeypatch):
    random, alarms = np.random.default_rng(0), []
    monkeypatch.setattr(totals, "warn", alarms.append)
    draws = [
        lambda n: 1.0 * (random.random(n) < 0.1),
        lambda n: 1.0 * random.integers(-1, 6, n),
        lambda n: random.pareto(1, n).round(2),
        lambda n: (random.random(n) < 0.1) * random.choice([10.0, 20.0, 30.0], n),
    ]
    for trial in range(4000):
        n_rows, n_arms = random.choice([12, 40, 300]), random.choice([2, 3, 10])
        codes, levels = pd.factorize(random.integers(n_arms, size=n_rows))
        totals.warn_of_summaries("log", Coded(tuple(levels), codes), draws[trial % 4](n_rows), 0)
    assert len(alarms) <= 4

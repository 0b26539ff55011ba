"""Every row of a text file is read as meant, or the file is refused."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hybrid_jax as hj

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


def test_rows_in_the_title_or_header_are_refused(read):
    with pytest.raises(ValueError, match=r"line 1 .* stands above the header"):
        read(ROWS, header=f"a,1,ok\n{HEADER}")
    for rows in changed(at3='b,1,12"'), ROWS:
        with pytest.raises(ValueError, match=r"line 1 .* stray quote"):
            read(rows, header='offer,profit,"note')


@pytest.mark.slow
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


@pytest.mark.parametrize(("row", "cause"), [("a,1", "2 of 3"), ("a,1,75,", "more than 3")])
def test_a_row_of_another_length_is_refused(read, row, cause):
    with pytest.raises(ValueError, match=rf"row 4 \(line 5\).* has {cause} cells"):
        read(changed(at3=row), missing="drop")


def test_empty_cells_and_steady_trailing_separators_are_no_slip(read):
    assert len(read(changed(at3="a,1,"))) == 60
    assert len(read([f"{row}," for row in ROWS])) == len(read(ROWS, header=f"{HEADER},,")) == 60
    assert read(changed(at3="a"), missing="drop").dropped == 1


@pytest.mark.parametrize(("last", "end"), [("note", ""), ("Remarks", ",")])
def test_decimal_commas_that_fill_the_last_column(read, last, end):
    rows = [f"{'ab'[i % 2]},{i % 5},{i * 5:02}{end}" for i in range(20)]
    with pytest.raises(ValueError, match="cut each number in two"):
        read(rows, header=f"offer,profit,{last}")


@pytest.mark.parametrize(("last", "first"), [("hour", 0), ("age", 18)])
def test_two_columns_of_whole_numbers_are_no_slip(read, last, first):
    rows = [f"{'ab'[i % 2]},{i % 3 // 2},{first + i:02}" for i in range(20)]
    assert len(read(rows, header=f"offer,profit,{last}")) == 20


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([*ROWS, "", "a,30,", "b,30,"], "the count of its others"),
        ([*ROWS, f"a,{A},", f"b,{B},"], "last reward .* the sum of its"),
        ([f"a,{A},", f"b,{B},", *ROWS], "first reward .* the sum of its"),
        ([*ROWS[::2], f"a,{A},", *ROWS[1::2], f"b,{B},"], "last reward .* the sum of its"),
        ([*ROWS, f"a,{A / 30:.2f},", f"b,{B / 30:.2f},"], "last reward of each arm is the mean"),
        ([*ROWS, f"b,{A + B},"], "last reward is the sum of all"),
        ([*ROWS[::2], f"a Total,{A},", *ROWS[1::2]], "holds 'a Total'"),
        ([*ROWS[:20], "Subtotal,67,", *ROWS[20:40], "Subtotal,68,", *ROWS[40:]], "'Subtotal'"),
        ([*ROWS[:20], "Teil,67,", *ROWS[20:40], "Teil,68,", *ROWS[40:]], "sum of a group"),
        ([*ROWS, f"Summe a,{A},", f"Summe b,{B},"], "sum of a group"),
        ([*ROWS, f"Summe a,{A},", f"Summe b,{B},", f"Summe,{A + B},"], "sum of all"),
    ],
)
def test_totals_are_refused(read, rows, cause):
    with pytest.raises(ValueError, match=cause):
        read(rows)


@pytest.mark.parametrize("name", ["Total", "All"])
def test_a_first_row_of_totals_is_refused(read, name):
    with pytest.raises(ValueError, match="row of totals"):
        read([f"{name},{A + B},", *ROWS])


def test_totals_in_a_context_column_are_refused(read):
    with pytest.raises(ValueError, match="'note' holds 'Total'"):
        read(changed(at30="a,99,Total"), context="note")


def test_labels_named_like_totals_and_rounds_set_apart_are_no_slip(read):
    assert len(read(changed(at59="b,9,average"), context="note")) == 60
    assert len(read([row.replace("a", "Total care") for row in ROWS])) == 60
    assert len(read([line for i in range(0, 60, 2) for line in (*ROWS[i : i + 2], "")])) == 60


@pytest.mark.slow
def test_random_rewards_are_seldom_taken_for_totals():
    random, alarms = np.random.default_rng(0), []
    draws = [
        lambda n: 1.0 * (random.random(n) < 0.1),
        lambda n: 1.0 * random.integers(-1, 6, n),
        lambda n: random.pareto(1, n).round(2),
        lambda n: (random.random(n) < 0.1) * random.choice([10.0, 20.0, 30.0], n),
    ]
    for trial in range(4000):
        n_rows, n_arms = random.choice([12, 40, 300]), random.choice([2, 3, 10])
        table = {"arm": random.integers(n_arms, size=n_rows), "r": draws[trial % 4](n_rows)}
        try:
            hj.read_log(table, action="arm", reward="r")
        except ValueError as error:
            alarms.append(error)
    assert len(alarms) <= 2

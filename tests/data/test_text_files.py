"""A table as people really save it is read as the clean one, or refused with the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj

CLEAN = "arm,price,reward\ncafé,1.5,1\nblue,-2,0\ncafé,1200.25,0.5\n"
ROWS = [("café", 1.5, 1), ("blue", -2, 0), ("café", 1200.25, 0.5)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = '"arm","price","reward"\n"café","1.5","1"\n"blue","-2","0"\n"café","1,200.25","0.5"\n'


def rows(path, **options):
    log = hj.read_log(path, action="arm", reward="reward", context="price", **options)
    arms = (log.arms[arm] for arm in log.actions)
    return list(zip(arms, log.numbers[:, 0], log.rewards, strict=True))


@pytest.fixture
def save(tmp_path):
    def write(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "grouped thousands": EUROPEAN.replace("1200", "1.200"),
    "byte-order mark": "\ufeff" + CLEAN,
    "quoted, with a mark": "\ufeff" + QUOTED,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "mixed newlines": CLEAN.replace("1\n", "1\r\n"),
    "no last newline": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , "),
    "another case": CLEAN.replace("arm,price,reward", "ARM,Price,Reward "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Export of arm, reward\n\n" + EUROPEAN,
    "padded title": "Export;;\nreward;EUR;\n;;\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "title with quotes": '"Spring" sale\n' + CLEAN,
    "title of two lines": '\ufeff"Spring\r\nsale"\r\n' + CLEAN.replace("\n", "\r\n"),
    "accent in two characters": CLEAN.replace("café,1200", "cafe\u0301,1200"),
    "other spellings": CLEAN.replace("-2,0", "−2e0,FALSE").replace("0.5", "50%"),
    "notes": 'arm,price,reward,note\ncafé,1.5,1,"a\n,b"\nblue,-2,0,5" disk\ncafé,1200.25,.5,\n',
    "spaces around quotes": QUOTED.replace('","', '" , "'),
    "a note beside the table": CLEAN.replace("\n", ",,\n") + ",,,,see May\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_the_same_rows_however_they_were_saved(save, text):
    assert rows(save(text)) == ROWS


@pytest.mark.filterwarnings("error")  # such as a file left open
def test_gzip_is_told_by_its_content(save):
    assert rows(save(gzip.compress(("\ufeffTitle\n" + EUROPEAN).encode()))) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(save, encoding):
    path = save(CLEAN.encode(encoding))
    with pytest.raises(ValueError, match=r"log\.csv is not UTF-8 text"):
        rows(path)
    assert rows(path, encoding=encoding) == ROWS
    with pytest.raises(ValueError, match="encoding='ansii' is not a known encoding"):
        rows(path, encoding="ansii")


REFUSED = {
    "is empty": "\n\n",
    "has no rows": "arm,price,reward\n,,\n",
    r"no column 'price'\. Did you mean 'prize'\? Its columns are 'arm', 'prize', 'reward'": (
        "arm,prize,reward\na;b,1,1\nc;d,1,1\n"
    ),
    "2 columns that 'price' could mean": "arm,Price,PRICE,reward\na,1,2,3\n",
    r"row 4 \(line 5\) of log\.csv has more than 3 cells": CLEAN + "red,1,5,1\n",
    r"'reward' is missing in row 4 \(line 6\)": CLEAN + "\nred,1",
    r"'price' is missing in row 4 .* which reads 'Total \| 1\.5 \| '": CLEAN + "Total,,1.5\n",
    r"'arm' is missing in row 1 .* which reads ' \| EUR": CLEAN.replace("d\n", "d\n,,EUR\n"),
    r"'price' is '#DIV/0!' in row 4": CLEAN + "red,#DIV/0!,1\n",
    r"'price' is '1_000' in row 4": CLEAN + "red,1_000,1\n",
    r"'price' is '1e999' in row 4": CLEAN + "red,1e999,1\n",
    r"'reward' is 'reward' in row 4": CLEAN + CLEAN,
    r"'price' is '2\.500' in row 4.*decimal mark is unclear": EUROPEAN + "red;2.500;1\n",
    "line 5 of log.csv opens a quote": CLEAN + '"red,1,1\nblue,2,2\n',
    "line 6 of log.csv opens a quote": CLEAN + '5" disk,1,1\n"red,1,1\nblue,2,2\n',
    "NUL characters": CLEAN.replace("é", "e").encode("utf-16-le"),
    "workbook": b"PK\x03\x04 and so on",
    r"cannot read log\.csv: Compressed file ended": gzip.compress(CLEAN.encode())[:-12],
    r"cannot read log\.csv: .*magic bytes": b"PAR1, and then the file was cut off",
}


@pytest.mark.parametrize(("cause", "content"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_refusal_names_its_cause(save, cause, content):
    with pytest.raises(ValueError, match=cause):
        rows(save(content))


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_a_number_with_two_readings_is_not_guessed(save, cell, point, comma):
    path = save(f"arm;price;reward\nred;{cell};1\n")
    with pytest.raises(ValueError, match=f"'price' is '{cell}'.*decimal mark is unclear"):
        rows(path)
    assert rows(path, decimal=".") == [("red", point, 1)]
    assert rows(path, decimal=",") == [("red", comma, 1)]


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,"])
def test_a_long_file_is_read_as_its_start_is(save, separator, mark):
    """Only its first megabytes are kept as text."""
    table = pd.DataFrame({"arm": "a", "price": np.arange(6000) / 7, "reward": 1, "note": "x" * 900})
    table.loc[[2000, 4000], "note"] = "two\nlines"
    text = table.to_csv(sep=separator, decimal=mark, index=False) + separator * 3 + "\n"
    assert rows(save(text)) == [("a", i / 7, 1) for i in range(6000)]
    for row, cause in [("a,x,1,", "is 'x' in"), ("a,NA,1,", "missing in"), ("a,1,1", "missing in")]:
        with pytest.raises(ValueError, match=rf"{cause} row 6,001 \(line 6,005\)"):
            rows(save(text + row.replace(",", separator) + "\n"))


@pytest.mark.parametrize("name", ['it\'s "a"; --.csv', "log*.csv", "log[1].csv", "arm=x ?.gz"])
def test_a_path_is_never_a_pattern_or_a_query(save, name):
    frame = pd.DataFrame(ROWS, columns=["arm", "price", "reward"])
    save(frame.assign(arm="wrong").to_parquet(), "log1.csv")
    assert rows(save(CLEAN, name)) == rows(save(frame.to_parquet(), name)) == ROWS


@given(
    table_rows=st.lists(
        st.tuples(
            st.text("a é,;|\t\n\"'=<$\\", max_size=6).map("x{}x".format),
            *[st.floats(-1e100, 1e100)] * 2,
        ),
        min_size=1,
        max_size=10,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes(tmp_path_factory, table_rows, separator, quoting):
    text, path = io.StringIO(), tmp_path_factory.mktemp("any") / "log.csv"
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([("arm", "price", "reward"), *table_rows])
    path.write_bytes(text.getvalue().encode())
    arms = [row[0] for row in table_rows]
    assert rows(path, decimal=".", arms=arms) == table_rows

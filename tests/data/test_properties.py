"""The same table gives the same log from every format, and a live row is read as a logged one."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hybrid_jax as hj

WORDS = st.sampled_from(["red", "Blue", "gift card", "é,;|", 'say "hi"', "none", "a\nb"])
FRACTIONS = st.integers(-(10**6), 10**6).map(lambda n: n / 16)
CELLS = [
    WORDS,
    st.sampled_from(["red", "Red", " red", "NA", "2024-03-13", "13 March 2024"]),
    st.sampled_from(["01234", "00501", "09999"]),
    st.sampled_from([4.5, 7.25, 10.0]),
    st.integers(-3, 3),
    st.booleans(),
    FRACTIONS,
]


@st.composite
def tables(draw):
    n_rows = draw(st.integers(1, 8))

    def column(cells):
        return draw(st.lists(cells, min_size=n_rows, max_size=n_rows))

    labels = draw(st.sampled_from([st.sampled_from(["a", "b c", "é,;|"]), *CELLS[3:5]]))
    arms = column(labels)
    frame = pd.DataFrame({"arm": arms, "r": column(FRACTIONS), "id": range(n_rows), "p": 0.5})
    frame["menu"] = [
        json.dumps([*{arm, other}]) for arm, other in zip(arms, arms[::-1], strict=True)
    ]
    frame["when"] = pd.to_datetime(column(st.integers(0, 2 * 10**9)), unit="s")
    for name in "xyz":
        frame[name] = column(draw(st.sampled_from(CELLS)) | st.none())
    options = {"action": "arm", "reward": "r", "propensity": "p", "available": "menu"}
    options |= {"id": "id", "time": "when", "context": [*"xyz"], "missing": "fill"}
    return frame, options | {"categorical": draw(st.sampled_from([None, "x"]))}


def everything(log):
    parts = log.actions, log.rewards, log.features(), log.ids, log.times, log.offered()
    return repr(log.arms), log.encoding.names, [np.asarray(part).tolist() for part in parts]


@pytest.mark.slow
@given(tables())
def test_the_same_table_gives_the_same_log_from_every_format(tmp_path_factory, drawn):
    (frame, options), folder = drawn, tmp_path_factory.mktemp("formats")
    frame.to_csv(folder / "log.csv")
    frame.to_csv(folder / "log.tsv.gz", sep="\t", index=False)
    frame.to_json(folder / "log.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_parquet(folder / "log.parquet")
    frame.to_excel(folder / "log.xlsx")
    (folder / "parts").mkdir()
    frame[:1].to_parquet(folder / "parts" / "1.parquet")
    frame[1:].to_csv(folder / "parts" / "2.csv")
    expected = everything(hj.read_log(frame, **options))
    for source in frame.to_dict("records"), frame.astype(object), *sorted(folder.iterdir()):
        assert everything(hj.read_log(source, **options)) == expected, source


@given(tables())
def test_a_live_row_is_read_as_a_logged_one(drawn):
    frame, options = drawn
    log = hj.read_log(frame, **options)
    encoding = log.encoding.from_dict(json.loads(json.dumps(log.encoding.to_dict())))
    records = frame.to_dict("records")
    texts = [{name: "" if pd.isna(x) else str(x) for name, x in row.items()} for row in records]
    for rows in frame, records, texts, frame.to_dict("list"), log.contexts():
        np.testing.assert_allclose(encoding.encode(rows), log.features(), atol=1e-12)
    for row, expected in zip(records, log.features(), strict=True):
        np.testing.assert_allclose(encoding.encode(row)[0], expected, atol=1e-12)

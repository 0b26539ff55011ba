"""Several files, workbooks, costs, missing values, wide categories and arm features."""

import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TABLE = hj.example_log(300)
COLUMNS = {"action": "offer", "reward": "profit", "context": ["age", "device"]}


def assert_whole(log):
    expected = hj.read_log(TABLE, **COLUMNS)
    assert (log.arms, log.encoding.names) == (expected.arms, expected.encoding.names)
    np.testing.assert_array_equal(log.actions, expected.actions)
    np.testing.assert_allclose(
        np.c_[log.features(), log.rewards], np.c_[expected.features(), expected.rewards]
    )


def test_a_folder_a_pattern_or_a_list(tmp_path):
    (tmp_path / "day=9").mkdir()
    files = [
        tmp_path / name for name in ("day=9/a.csv", "part2.parquet", "part3.csv", "part10.csv")
    ]
    TABLE[:5].to_csv(files[0], sep=";", decimal=",")
    TABLE[5:99].to_parquet(files[1])
    TABLE[:0].to_csv(files[2])
    TABLE[99:].iloc[:, ::-1].rename(columns=str.upper).to_csv(files[3])
    (tmp_path / "_SUCCESS").touch()
    for source in tmp_path, files, f"{tmp_path}/**/*.*":
        assert_whole(hj.read_log(source, **COLUMNS))
    TABLE.drop(columns="age").to_csv(files[2])
    for source, cause in [(files, "part3.csv has no column 'age'"), (files[:1] * 2, "named twice")]:
        with pytest.raises(ValueError, match=cause):
            hj.read_log(source, **COLUMNS)
    with pytest.raises(FileNotFoundError, match="no file matches"):
        hj.read_log(tmp_path / "*.tsv", **COLUMNS)


def in_any_order(log):
    rows = log.contexts().assign(arm=np.array(log.arms)[log.actions], reward=log.rewards)
    return rows.sort_values(list(rows)).reset_index(drop=True)


@pytest.mark.parametrize("writer", ["pandas", "csv", "parquet"])
@pytest.mark.parametrize("by", [["offer"], ["device", "member"], ["shop", "price"]])
def test_partitions_give_back_their_columns(writer, by, tmp_path):
    rows = TABLE.assign(
        device=TABLE["device"].replace({"desktop": "pc/mac = 100% 'big'", "tablet": None}),
        member=TABLE.index % 2 == 0,
        shop=TABLE.index % 2 + 9,
        price=np.where(TABLE.index % 3, 0.25, -2.0),
    )
    if writer == "pandas":
        rows.to_parquet(tmp_path / "log", partition_cols=by)
    else:
        write = getattr(duckdb.from_df(rows), f"to_{writer}")
        write(str(tmp_path / "log"), partition_by=by, write_partition_columns=False)
    context = ["age", "Device", "member", "shop", "price"]
    columns = COLUMNS | {"context": context, "categorical": "shop", "missing": "fill"}
    log, expected = (hj.read_log(source, **columns) for source in (tmp_path / "log", rows))
    assert log.encoding.names == expected.encoding.names
    pd.testing.assert_frame_equal(in_any_order(log), in_any_order(expected))


@pytest.mark.parametrize("missing", ["fill", "drop"])
@pytest.mark.parametrize("by", ["day", "_kind"])
@pytest.mark.parametrize(
    "kinds", [[None, "pc", "tv"], ["1", "a", "b"], ["NA", "UK", "US"], ["10001", "01234", "00501"]]
)
def test_a_column_s_kind_is_judged_over_all_files(kinds, by, missing, tmp_path):
    rows = pd.DataFrame({"arm": [*"xyxyxy"], "r": [1, 2, 4, 8, 3, 5], "day": [1, 1, 2, 2, 3, 3]})
    rows["_kind"] = [kind for kind in kinds for _ in range(2)]
    rows.to_parquet(tmp_path, partition_cols=[by])
    columns = {"action": "arm", "reward": "r", "context": ["_kind"], "missing": missing}
    expected = hj.read_log(rows, **columns)
    for source in tmp_path, tmp_path / f"{by}=*":
        log = hj.read_log(source, **columns)
        assert (log.encoding.names, log.dropped) == (expected.encoding.names, expected.dropped)
        np.testing.assert_array_equal(*(x.features()[x.rewards.argsort()] for x in (log, expected)))


def test_errors_know_of_all_partitions(tmp_path):
    TABLE.assign(age=None).to_parquet(tmp_path, partition_cols=["device"])
    with pytest.raises(ValueError, match="each of its 300 has a missing value"):
        hj.read_log(tmp_path, **COLUMNS, missing="drop")
    with pytest.raises(ValueError, match=r"device=desktop/.*Did you mean 'device'"):
        hj.read_log(tmp_path, **COLUMNS | {"context": "devise"})


def test_a_file_wins_over_its_folder_and_is_still_checked(tmp_path):
    (folder := tmp_path / "r=5" / "arm=red").mkdir(parents=True)
    (folder / "a.csv").write_text("r,note\n1,x\n0,y\n")
    log = hj.read_log(tmp_path, action="arm", reward="r")
    assert (log.arms, log.rewards.tolist()) == (("red",), [1, 0])
    (folder / "a.csv").write_text("r,note\n1,x\n0,y,z\n")
    with pytest.raises(ValueError, match=r"line 3\) of r=5/arm=red/a\.csv has more than 2 cells"):
        hj.read_log(tmp_path, action="arm", reward="r")


def test_a_label_is_one_label_in_every_file(tmp_path):
    (tmp_path / "1.csv").write_text("arm,r\n7,1\n8,0\n")
    (tmp_path / "2.csv").write_text("arm,r\n7,1\nnone,0\n")
    log = hj.read_log(tmp_path, action="arm", cost="r")
    assert (log.arms, log.rewards.tolist()) == (("7", "8", "none"), [-1, 0, -1, 0])


def test_a_workbook(tmp_path):
    path = tmp_path / "log.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["Offers"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="May", startrow=3, startcol=1)
        book.sheets["May"]["A1"] = "Offers in May"
    assert_whole(hj.read_log(path, **COLUMNS))
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE[:9].to_excel(book, sheet_name="June")
    assert_whole(hj.read_log(path, **COLUMNS, sheet="may"))
    with pytest.raises(ValueError, match="'May', 'June': name one with sheet="):
        hj.read_log(path, **COLUMNS)


@pytest.mark.parametrize("through_file", [True, False])
def test_missing_values_are_filled_in_a_log_and_at_serving(through_file, tmp_path):
    rows = TABLE.assign(age=TABLE["age"].where(TABLE.index % 3 > 0), shop=TABLE.index % 2)
    rows.loc[rows.index % 5 == 0, "device"] = None
    rows["profit"] += 10 * rows["age"].isna()
    rows.to_csv(tmp_path / "log.csv")
    columns = COLUMNS | {"context": ["age", "device", "shop"], "missing": "fill"}
    log = hj.read_log(tmp_path / "log.csv" if through_file else rows, **columns)
    assert (len(log), log.encoding.numbers[0].mean) == (300, pytest.approx(rows["age"].mean()))
    for same in rows, rows.to_dict("records"), log.contexts(), rows[columns["context"]].to_numpy():
        np.testing.assert_allclose(log.encoding.encode(same), log.features())
    hj.Learner.from_log(log).save(tmp_path / "saved")
    served = [{"age": 40, "device": "phone", "shop": None}, {"device": "phone"}]
    found = hj.Learner.load(tmp_path / "saved").bounds(served)["estimate"].sel(arm="discount")
    assert float(found[1] - found[0]) == pytest.approx(10, abs=1.5)
    with pytest.raises(ValueError, match="'profit' is missing in row 1"):
        hj.read_log(rows.assign(profit=rows["age"]), **columns)


def test_a_category_of_many_levels():
    shop = np.r_[np.arange(10_000), np.arange(50_000) % 10]
    rows = {"shop_id": shop, "arm": 0, "r": 1.0 * (shop == 3)}
    log = hj.read_log(rows, action="arm", reward="r", context="shop_id", max_levels=10)
    assert log.encoding.categories[0].levels == (*range(10), "(other)")
    learner = hj.Learner.from_log(log, hj.LinUCB())
    learner.update({"shop_id": -1}, 0, 0.0)
    assert learner.spec.n_features == 12
    found = learner.bounds({"shop_id": [3, 77_777, -2]})["estimate"]
    np.testing.assert_allclose(found[:, 0], [1, 0, 0], atol=1e-3)


def catalogue(own=0.0):
    """Dear items suit the old. Only the item 0 pays more than its attributes say."""
    random = np.random.default_rng(0)
    items = pd.DataFrame({"price": random.normal(size=30), "kind": ["hat", "shoe"] * 15})
    item, age = random.integers(29, size=3000), random.normal(size=3000)
    means = items["price"].to_numpy() * age[:, None] + (items["kind"] == "hat").to_numpy()
    paid = random.normal(means[np.arange(3000), item] + own * (item == 0), 0.5)
    return items, pd.DataFrame({"item": item, "age": age, "r": paid, "p": 1 / 29}), means


def read(rows, items):
    return hj.read_log(
        rows, action="item", reward="r", context="age", propensity="p", arm_features=items
    )


@pytest.mark.parametrize("own", [0, 2])
def test_a_new_item_starts_from_what_similar_ones_taught(own, tmp_path):
    items, rows, means = catalogue(own)
    hj.Learner.from_log(read(rows, items)).save(tmp_path / "saved")
    learner = hj.Learner.load(tmp_path / "saved")
    learner.add_arms({"new": {"price": 2.0, "kind": "hat"}})
    found = learner.bounds({"age": [1.0]})["estimate"][0]
    assert float(found[-1]) == pytest.approx(3, abs=0.1 + own / 5)
    assert float(found[29]) == pytest.approx(items["price"][29], abs=0.1 + own / 5)
    assert float(found[0]) == pytest.approx(items["price"][0] + 1 + own, abs=0.3)
    learner.update({"age": 1.0}, "new", 3.0)
    with pytest.raises(TypeError, match="the arms have features"):
        learner.add_arms("bare")
    estimate = hj.evaluate(read(rows, items), 4).sel(estimator="dr")
    assert estimate["lower"] < means[:, 4].mean() < estimate["upper"]


def test_arm_features_in_any_form(tmp_path):
    items, rows, _ = catalogue()
    items.rename_axis("Item").reset_index()[::-1].to_csv(tmp_path / "items.csv")
    for same in tmp_path / "items.csv", items.to_dict("index"):
        np.testing.assert_allclose(read(rows, same).pulled([0]), read(rows, items).pulled([0]))
    for wrong, cause in [(items[1:], "no row for 0"), (items.iloc[[0, *range(30)]], "more than")]:
        with pytest.raises(ValueError, match=cause):
            read(rows, wrong)


@pytest.mark.parametrize("column", [np.float32([0.1, 0.2]), [b"x", b"y"]])
def test_a_parquet_file_s_own_rows_are_known_to_its_learner(column, tmp_path):
    rows = pd.DataFrame({"kind": column, "arm": 0.1, "r": [0, 1]}, index=[9, 4])
    rows.to_parquet(tmp_path / "log")
    log = hj.read_log(
        tmp_path / "log", action="arm", reward="r", context="kind", categorical="kind"
    )
    np.testing.assert_array_equal(log.encoding.encode(rows), log.features())
    hj.Learner.from_log(log).update(rows, rows["arm"], rows["r"])
    assert log.index.tolist() == [9, 4]


def test_dots_that_may_mark_thousands(tmp_path):
    (tmp_path / "log.tsv").write_text("arm\tr\na\t950\nb\t1.200\na\t2.450\n")
    with pytest.raises(ValueError, match="decimal mark is unclear"):
        hj.read_log(tmp_path / "log.tsv", action="arm", reward="r")


def test_a_misspelt_key_is_not_taken_for_a_missing_value():
    encoding = hj.read_log(TABLE, **COLUMNS, missing="fill").encoding
    absent = encoding.encode({"device": "phone", "visitor": 7})
    with pytest.raises(ValueError, match="has 'agee' and no 'age'"):
        encoding.encode({"agee": 40, "device": "phone"})
    assert (encoding.encode({"agee": 40, "age": None, "device": "phone"}) == absent).all()


def test_every_file_of_a_folder_is_read_or_named(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    TABLE[:100].to_csv(logs / "licenses.csv")
    TABLE[100:].to_csv(elsewhere / "may.csv")
    (logs / "more").symlink_to(elsewhere)
    (logs / "same").symlink_to(elsewhere)
    (elsewhere / "back").symlink_to(logs)
    (logs / "README.txt").write_text("About these files")
    for source in logs, logs / "*":
        assert_whole(hj.read_log(source, **COLUMNS))
    for name in "_old.csv", "june.csv.bak":
        TABLE.to_csv(logs / name)
    with pytest.warns(hj.DataWarning, match=r"left out.*'_old\.csv', 'june\.csv\.bak'"):
        assert_whole(hj.read_log(logs, **COLUMNS))
    assert_whole(hj.read_log(logs / "*.bak", **COLUMNS))


@pytest.mark.parametrize("pattern", ["", "*", "**/*.parquet", "**"])
def test_a_pattern_reads_spark_s_output_as_the_folder_does(pattern, tmp_path):
    (tmp_path / "_temporary" / "0").mkdir(parents=True)
    (tmp_path / "day=2").mkdir()
    TABLE.to_parquet(tmp_path / "_temporary" / "0" / "part-0.parquet")
    TABLE[:7].to_parquet(tmp_path / "a.parquet")
    TABLE[7:].to_parquet(tmp_path / "day=2" / "part-0.parquet")
    for name in "_SUCCESS", ".a.parquet.crc":
        (tmp_path / name).touch()
    assert_whole(hj.read_log(tmp_path / pattern, **COLUMNS))


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_that_keeps_removed_rows_is_refused(marker, kind, pattern, tmp_path):
    TABLE.to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    with pytest.raises(ValueError, match=f"is a {kind} table.*pass the data frame"):
        hj.read_log(tmp_path / pattern, **COLUMNS)


@pytest.mark.parametrize("cell", ["H2", "H300", "H400"])
def test_a_note_beside_a_workbook_s_table(cell, tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        TABLE.to_excel(book, sheet_name="May", index=False)
        book.sheets["May"][cell] = "check this, later"
    assert_whole(hj.read_log(tmp_path / "log.xlsx", **COLUMNS))


def test_row_numbers_are_never_the_labels_of_arms():
    items, rows, _ = catalogue()
    learner = hj.Learner.from_log(read(rows, items))
    more = pd.DataFrame({"Item": [77, 78], "price": 1.0, "kind": "hat"})
    learner.add_arms(more)
    assert learner.arms[-2:] == (77, 78)
    with pytest.raises(ValueError, match="only row numbers"):
        learner.add_arms(more.drop(columns="Item"))
    with pytest.raises(ValueError, match=r"only row numbers.*'item_id'"):
        read(rows, items.assign(item_id=items.index[::-1]))


@pytest.mark.slow
def test_more_arms_than_a_dense_table_could_hold():
    arms = np.arange(50_000)
    rows = {"arm": arms, "r": 1.0, "menu": [[arm, 0] for arm in arms.tolist()]}
    tracemalloc.start()
    log = hj.read_log(rows, action="arm", reward="r", available="menu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(log.offered([777])).tolist() == [0, 777]
    assert peak < len(log) * len(log.arms) / 8 / 4

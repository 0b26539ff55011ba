import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_jax.paper.movielens import locate, ratings
from hybrid_jax.paper.movielens.ratings import read_ratings

ROWS = [(2, 7, 4.0), (2, 3952, 0.5), (10, 7, 3.5)]
U_DATA = "10\t7\t3.5\t881\n2\t3952\t0.5\t882\n2\t7\t4\t883\n"


def rows(path):
    read = read_ratings(path)
    return list(zip(read.user_ids[read.user], read.movie_ids[read.movie], read.stars, strict=True))


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in members.items():
            zipped.writestr(name, text)
    return path


@pytest.mark.parametrize(
    "text",
    [
        U_DATA,
        U_DATA.replace("\t", "::"),
        "userId,movieId,rating,timestamp\n" + U_DATA.replace("\t", ","),
        "\ufeffMy ratings;;;\r\n;;;\r\nUser ID;Item ID;Rating;Time\r\n"
        + U_DATA.replace("\t", ";").replace(".", ",").replace("\n", "\r\n;;;\r\n"),
        "Nutzer\tFilm\tNote\tZeit\n" + U_DATA,
        ',rating,item_id,user_id\n0,4,7,2\n1,"3,5",7,10\n2,"0,5",3952,2\n',
    ],
    ids=["100K", "1M", "latest", "spreadsheet", "unknown header", "other column order"],
)
def test_layouts(tmp_path, text):
    assert rows(write(tmp_path / "ratings.csv", text)) == ROWS


@given(
    stars=st.dictionaries(
        st.tuples(st.integers(0, 5), st.integers(0, 10**9)), st.integers(1, 10), min_size=1
    ),
    separator=st.sampled_from(["\t", "::", ",", ";", " "]),
)
def test_any_row_order_and_separator(tmp_path_factory, stars, separator):
    given_rows = [(user, movie, halves / 2) for (user, movie), halves in stars.items()]
    text = "\n".join(separator.join(map(str, row)) for row in given_rows)
    assert rows(write(tmp_path_factory.mktemp("any") / "u.data", text)) == sorted(given_rows)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3\t7\tgood\t1", r"'rating' is 'good' in row 4 \(line 5\)"),
        ("3\t7\t45\t1", r"'rating' is '45' in row 4.*at most 5"),
        ("3\t7\tyes\t1", r"'rating' is 'yes' in row 4"),
        ("3\t7\ttrue\t1", r"'rating' is 'true' in row 4"),
        ("3\t7\t100%\t1", r"'rating' is '100%' in row 4"),
        ("3\t1,007\t4\t1", r"'movieId' is '1,007' in row 4.*plain digits"),
        ("3\t7\t0\t1", r"'rating' is '0' in row 4"),
        ("3\t7", r"a cell is missing in row 4"),
        ("Ann\t7\t4\t1", r"'userId' is 'Ann' in row 4"),
        ("3\t7.5\t4\t1", r"movie's id is 7.5 in row 4"),
        ("-3\t7\t4\t1", r"user's id is -3 in row 4"),
        ("3\t7\t4\t5\t1", r"row 4.*more than 4 cells"),
        ("2\t3952\t1\t1", r"repeated rating: user 2 rates movie 3952 in row 2 .* row 4 \(line 5\)"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        read_ratings(write(tmp_path / "u.data", f"{U_DATA}\n{row}\n"))
    assert "=" not in str(refusal.value), "there are no options to suggest"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_spreadsheet_s_unicode_text_is_refused_with_the_cause(tmp_path, encoding):
    (tmp_path / "u.data").write_text(U_DATA, encoding=encoding)
    with pytest.raises(ValueError, match=r"UTF-16.*Save it as CSV UTF-8\.?$"):
        read_ratings(tmp_path / "u.data")


@pytest.mark.parametrize(
    "text", ["1,2\n", "0,1,2,3,881\n", "movie,user,value\n1,2,3\n", "user,item,film\n1,2,3\n"]
)
def test_unclear_columns_are_not_guessed(tmp_path, text):
    with pytest.raises(ValueError, match="cannot tell where the ratings are"):
        read_ratings(write(tmp_path / "ratings.csv", text))


@pytest.mark.parametrize("name", locate.FILE_NAMES)
def test_folders_and_zips(tmp_path, name):
    file = write(tmp_path / "ml" / name, U_DATA)
    archive = write_zip(tmp_path / "ml.zip", {"ml/README": "", f"ml/{name}": U_DATA})
    assert rows(file.parent) == rows(tmp_path) == rows(str(archive)) == ROWS


def test_nothing_or_too_much_to_choose_from(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        read_ratings(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"holds no u\.data"):
        read_ratings(tmp_path)
    with pytest.raises(ValueError, match=r"several.*a/u\.data, b/ratings\.dat"):
        read_ratings(write_zip(tmp_path / "two.zip", {"a/u.data": "", "b/ratings.dat": ""}))
    with pytest.raises(TypeError, match="must be a path"):
        read_ratings(3)


def test_a_cut_off_zip(tmp_path):
    archive = write_zip(tmp_path / "ml.zip", {"u.data": U_DATA})
    archive.write_bytes(archive.read_bytes()[:50])
    with pytest.raises(ValueError, match="cut off"):
        read_ratings(archive)


@pytest.mark.parametrize(
    ("module", "limit", "size"), [(ratings, "MAX_RATINGS", 3), (locate, "MAX_BYTES", len(U_DATA))]
)
def test_limits(tmp_path, monkeypatch, module, limit, size):
    file = write(tmp_path / "u.data", U_DATA)
    for path in (file, write_zip(tmp_path / "ml.zip", {"u.data": U_DATA})):
        monkeypatch.setattr(module, limit, size)
        assert rows(path) == ROWS
        monkeypatch.setattr(module, limit, size - 1)
        with pytest.raises(ValueError, match="too large"):
            read_ratings(path)

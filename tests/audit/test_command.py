"""`hybrid-jax audit`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.audit.logs import EPISODE_COLUMNS, corridor

ROWS = "".join(f"{'ab'[i % 2]};{i % 7},5;{i % 3}\n" for i in range(100))
COLUMNS = ("--action", "arm", "--reward", "pay")


@pytest.fixture
def log(cli):
    Path("shop.csv").write_text(f"Arm;Price, net;Pay\n{ROWS}")
    return "shop.csv"


def test_a_log_as_a_spreadsheet_saves_it(cli, log):
    options = ("--context", r"price\, net", "--arms", "a,b,c", "--n-online", 0)
    status, printed, errors = cli("audit", log, *COLUMNS, *options)
    assert (status, errors) == (0, "")
    assert printed.startswith("Audit of shop.csv: 100 rows, 3 arms, 2 features, no propensities")
    assert printed.endswith("Wrote shop-audit.html\n")
    assert sorted(path.name for path in Path().iterdir()) == ["shop-audit.html", "shop.csv"]


def test_decisions_and_their_rewards_in_two_files(cli):
    rows = (f"{i},{'ab'[i % 2]},a|b,{i % 5 or ''}\n" for i in range(100))
    Path("served.csv").write_text("id,arm,menu,age\n" + "".join(rows))
    Path("sales.csv").write_text("id,pay\n" + "".join(f"{i},{i % 7}\n" for i in range(80)))
    given = ("audit", "served.csv", *COLUMNS, "--id", "id", "--rewards", "sales.csv")
    given += ("--available", "menu", "--context", "age", "--n-online", 0)
    assert "pass --default-reward 0" in cli(*given, "--missing", "fill")[2]
    assert "served.csv: 80 rows" in cli(*given, "--missing", "reward=drop,context=fill")[1]


def test_an_episodic_log_to_json_and_csv(cli):
    corridor(200).to_csv("walks.csv", index=False)
    columns = [f"--{name.replace('_', '-')}={name}" for name in EPISODE_COLUMNS]
    outputs = ("--out", "new/audit.json", "--out", "pairs.csv")
    assert cli("audit", "walks.csv", *columns, "--n-online", 0, *outputs)[0] == 0
    saved = json.loads(Path("new/audit.json").read_text())
    assert (saved["version"], saved["episodic"], saved["size"]) == (1, True, 200)
    assert Path("pairs.csv").read_text().startswith("state,action,rows,")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "--example"),
        (("shop.csv", "--example"), "--example"),
        (("absent.csv", *COLUMNS), "absent.csv: No such file"),
        (("shop.csv",), "--action"),
        (("shop.csv", "--action", "offer", "--reward", "pay"), "'Price, net'"),
        (("shop.csv", "--action", "pay", "--reward", "arm"), "'Arm'"),
        (("shop.csv", *COLUMNS, "--horizon", 3), "--horizon is for episodic"),
        (("shop.csv", *COLUMNS, "--out", "page.pdf"), "--out must"),
        (("shop.csv", *COLUMNS, "--out", "new/../shop.csv"), "write over the log"),
        (("shop.csv", *COLUMNS, "--out", "shop.csv/page.html"), "cannot write"),
        (("shop.csv", *COLUMNS, "--encoding", "klingon"), "klingon"),
        (("holes.csv", *COLUMNS), "--missing drop"),
        (("shop.csv", *COLUMNS, "--arm-columns", "price"), "NAME=VALUE"),
        (("empty.csv", *COLUMNS), "empty"),
        (("noise.csv", *COLUMNS), "noise.csv"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(cli, log, arguments, cause):
    Path("holes.csv").write_text("arm,pay\na,1\nb,\n")
    Path("empty.csv").touch()
    Path("noise.csv").write_bytes(bytes(range(256)))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, printed, errors = cli("audit", *arguments)
    assert (status, printed) == (1, "")
    assert errors.startswith("error: ")
    assert cause in errors
    assert errors.count("\n") == 1
    assert "unexpected" not in errors
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_a_newcomers_first_command(cli):
    command = [sys.executable, "-m", "hybrid_jax", "audit", "--example"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    for phrase in ("Deploy", "not fitted to", "The log saves", "A simulation", "for 'gift card'"):
        assert phrase in " ".join(done.stdout.split())
    assert Path("example-audit.html").read_text("utf-8").count("<img") == 5

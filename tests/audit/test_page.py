"""The page stands alone, and a user's labels stay text in everything that is written."""

import base64
import csv
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hybrid_jax as hj
from tests.audit.logs import audit, corridor, episodes

LABELS = ["<script>", "$x^$", "=1+1", '"><b>', "{{ 7*7 }}", "日本語"]
ARM, PAY, PLACE = 'the "arm"', "pay'); --", "<i>it's</i>"
TITLE = "</title><script>"


class Page(HTMLParser):
    """A page's tags, attributes and text, and the text of its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], []
        self.feed(html)
        sources = [value for name, value in self.attributes if name == "src"]
        self.svgs = [base64.b64decode(source.partition(",")[2]).decode() for source in sources]
        self.drawn = [set(ElementTree.fromstring(svg).itertext()) for svg in self.svgs]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text.append(text.strip())


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a file, so that the names pass through the reader's queries too."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("log") / "it's.csv"
    columns = {name: random.choice(LABELS, 600) for name in (ARM, PLACE)}
    pd.DataFrame(columns | {PAY: random.normal(size=600)}).to_csv(path, index=False)
    return audit(hj.read_log(path, action=ARM, reward=PAY, context=PLACE), title=TITLE)


@pytest.fixture(scope="module")
def page(report):
    return Page(report.to_html())


def test_labels_stay_text_in_the_page_and_its_plots(page):
    assert not page.tags & {"script", "b", "i"}
    assert {*LABELS, PLACE, f"Audit of {TITLE}"} <= set(page.text)
    assert sum(set(LABELS) <= drawn for drawn in page.drawn) == 3  # rows, statuses, what to log
    assert not any("<script" in svg for svg in page.svgs)


def test_the_page_fetches_nothing(page, report):
    assert not page.tags & {"link", "iframe", "object", "embed", "a", "form"}
    assert all(value.startswith("data:") for name, value in page.attributes if name == "src")
    assert not re.search(r"url\(|@import|https?:", report.to_html())
    assert not any(re.search(r'href="(?!#|data:)|url\((?!#)', svg) for svg in page.svgs)
    assert sum(name == "alt" for name, _ in page.attributes) == len(page.svgs) == 4


def test_a_notebook_shows_the_page_in_a_sandbox(report, monkeypatch):
    monkeypatch.setattr(type(report), "to_html", lambda _: '"><script>')
    frame = HTMLParser()
    frame.handle_starttag = lambda *tag: tags.append(tag)
    tags = []
    frame.feed(report._repr_html_())
    ((name, attributes),) = tags
    assert name == "iframe"
    assert {("sandbox", None), ("srcdoc", '"><script>')} <= set(attributes)


def test_a_spreadsheet_gets_no_formula_and_json_gets_the_labels_as_given(report, tmp_path):
    with report.save(tmp_path / "arms.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["arm"] for row in rows} == {*LABELS, "'=1+1"} - {"=1+1"}
    assert sum(int(row["rows"]) for row in rows) == 600
    saved = json.loads(report.save(tmp_path / "audit.json").read_text())
    assert {row["where"]["arm"] for row in saved["coverage"]} == set(LABELS)


def test_states_and_actions_stay_text_too(tmp_path):
    names = {"first": "<script>", "second": "=1+1", "go": "$x^$", "quit": "@cmd"}
    report = audit(episodes(corridor(60).replace(names)))
    page = Page(report.to_html())
    assert "script" not in page.tags
    assert all(set(names.values()) <= drawn for drawn in page.drawn[-2:])
    lines = report.save(tmp_path / "pairs.csv").read_text().splitlines()
    assert lines[-1].startswith("'=1+1,'@cmd,")


def test_no_one_s_values_are_written():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"salary": random.integers(30_000, 90_000, 190) + 0.37})
    table["mail"] = np.where(
        np.arange(190) < 4, [f"u{i}@x.org" for i in range(190)], ["a", "b"] * 95
    )
    table["arm"] = ["rare", *random.choice(["low", "high"], 189)]
    table["pay"] = random.normal((table["arm"] == "high") == (table["salary"] > 60_000), 0.1)
    table.loc[0, "pay"] = 0.4321
    report = audit(hj.read_log(table, action="arm", reward="pay", context=["salary", "mail"]))
    text = " ".join([*Page(report.to_html()).text, str(report), json.dumps(report.to_dict())])
    assert "@x.org" not in text
    assert "0.432" not in text
    assert not any(
        f"{x:.0f}." in text or f"{x:,.0f}" in text for x in table["salary"] if x % 1000 > 1
    )
    by_salary = report.policy.loc["salary"]
    assert by_salary["recommended"].iloc[[0, -1]].tolist() == ["low", "high"]
    assert report.policy.loc["mail"].index.tolist() == ["a", "b"]


def test_states_that_few_rows_have_are_shown_as_one():
    table = corridor(100)
    table.loc[table.index[table["state"] == "first"][:3], "state"] = ["ann", "bob", "cy"]
    report = audit(episodes(table))
    assert "bob" not in json.dumps(report.to_dict())
    assert report.coverage["rows"]["(other states)"].sum() == 3


def test_the_summary_holds_nothing_that_a_terminal_acts_on():
    log = hj.BanditLog.from_arrays(None, ["\x1b[2J", "a\rb", "a\rb"], [0.0, 1.0, 2.0])
    text = str(audit(log, title="\x07"))
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b[2J" in text


def test_a_log_of_one_row_gets_a_page_that_says_so(tmp_path, capsys):
    hj.audit(hj.BanditLog.from_arrays(None, ["a"], [1.0]), tmp_path / "new")
    page = Page((tmp_path / "new" / "audit.html").read_text("utf-8"))
    assert "The data are too thin to rank the arms." in page.text
    assert "only 1 row" in capsys.readouterr().out

"""kiln bench --html."""

import json
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from gates import needs

ODD_NAME = "</script><img src=x onerror=alert(1)><!-- \"{{data}}\" & 'é'"


@pytest.fixture
def page(kiln, digits, pictures):
    model = onnx.load(digits)
    first = model.graph.node[0]
    for node in model.graph.node:
        node.input[:] = [ODD_NAME if name == "image" else name for name in node.input]
    model.graph.input[0].name = first.name = ODD_NAME
    onnx.save(model, "odd.onnx")
    np.savez("samples.npz", pictures)
    calibration = ["--precision", "int8", "--calibration-data", "samples.npz"]
    kiln("bench", "odd.onnx", "--inputs", "samples.npz", "--runs", "2", *calibration, "--html", "report.html")
    return Path("report.html").read_text()


def data_of(page):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', page, re.DOTALL)[1])


def test_the_page_holds_all_its_data_and_names_no_other_file(page):
    data = data_of(page)
    assert ODD_NAME in data["bench"]["shapes"] and "<img" not in page
    assert not re.search(r"<[^>]*\b(src|href)=", page)
    steps = data["engine"]["profiles"][0]["steps"]
    assert [step["name"] for step in steps] == [step["name"] for step in data["bench"]["steps"]]
    timed = {(offer["step"], offer["tactic"], offer["variant"]) for offer in data["offers"]}
    assert all((step["name"], step["tactic"], step["variant"]) in timed for step in steps)


def test_temporaries_that_live_together_do_not_overlap(kiln, digits):
    profile = kiln.json("inspect", digits, "--effort", "0")["profiles"][0]
    places = {place["buffer"]: place for place in profile["arena"]}
    assert places
    for step in profile["steps"]:
        used = {operand["buffer"] for operand in step["inputs"] + step["outputs"]} & set(places)
        spans = sorted((places[each]["offset"], places[each]["offset"] + places[each]["bytes"]) for each in used)
        ends = [end for span in spans for end in span] + [profile["arena_bytes"]]
        assert ends == sorted(ends)


@needs("KILN_TEST_BROWSER")
def test_a_browser_draws_every_part_and_names_stay_text(page):
    class Document(HTMLParser):
        tags, texts = [], []

        def handle_starttag(self, tag, attributes):
            self.tags.append(tag)

        def handle_data(self, text):
            self.texts.append(text)

    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=browser", "--dump-dom"]
    command = ["chromium", *flags, Path("report.html").resolve().as_uri()]
    document = Document()
    document.feed(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
    engine = data_of(page)["engine"]
    steps, places = engine["profiles"][0]["steps"], engine["profiles"][0]["arena"]
    assert "img" not in document.tags and any(text.startswith(ODD_NAME) for text in document.texts)
    assert len(steps) < document.tags.count("rect") <= len(steps) + len(places)
    assert engine["ranges"] and document.tags.count("tr") == 2 + len(steps) + len(engine["ranges"])

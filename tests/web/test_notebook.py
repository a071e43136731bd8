"""What a notebook shows of a result, in a browser."""

import pyarrow as pa

from streamclust import cluster

MARKUP = '"></iframe><img src=x onerror=alert(1)>'


def test_cards_and_examples_are_drawn_and_names_stay_text(browser, tmp_path):
    visits = [["home", MARKUP, "pay"], ["help", "faq"]]
    rows = [
        {"key": f"<i>{key}", "item": item, "ts": 100 * key + step}
        for key in range(40)
        for step, item in enumerate(visits[key % 2])
    ]
    result = cluster(pa.Table.from_pylist(rows), k=2)
    buyers = result.assignments["cluster"][0].as_py()
    cells = result._repr_html_() + result.examples(buyers, 4)._repr_html_()
    (page := tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{cells}')
    browser.get(page.as_uri())
    assert "100 events in 40 sequences" in browser.each("pre")[0]
    assert browser.each("td span") == visits[0] * 4
    assert browser.all("img, i") == []
    browser.switch_to.frame(0)
    assert len(browser.all(".card")) == 2
    assert MARKUP in browser.each(".path .step")
    browser.all(".card")[0].click()
    assert len(browser.all(".card[aria-current=true]")) == 1
    browser.switch_to.default_content()
    assert browser.get_log("browser") == []

"""Uses reports' pages in a real browser. Run it through scripts/check-page."""

import csv
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import page_inputs
from page_inputs import CASES, HOSTILE, MODELS, RATES, TITLE
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

LAYOUT_FAULTS = (Path(__file__).resolve().parent / "page_layout.js").read_text()
PHONE_WIDTH = 390
PHONE_HEIGHT = 740
SCHEMES: list[Literal["light", "dark"]] = ["light", "dark"]


def open_page(browser: Browser, address: str, width: int = 1280) -> tuple[Page, list[str]]:
    """With a list that grows by each further request, each line of the console and each uncaught error."""
    permissions = ["clipboard-read", "clipboard-write"]
    page = browser.new_page(viewport={"width": width, "height": PHONE_HEIGHT}, permissions=permissions)

    events: list[str] = []
    own = ("data:", "blob:", address.split("#")[0])
    page.on("request", lambda request: None if request.url.startswith(own) else events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    page.goto(address)
    return page, events


def names(table: Locator) -> list[str]:
    return table.locator("tbody tr:visible td:first-child").all_inner_texts()


def copied(page: Page, exhibit: Locator, kind: str) -> str:
    exhibit.get_by_role("button", name=f"Copy {kind}").click()
    expect(exhibit.get_by_role("button", name="Copied").last).to_be_visible()
    return str(page.evaluate("navigator.clipboard.readText()"))


def opens_with_the_answer(page: Page) -> None:
    assert page.title() == TITLE and page.locator("b").count() == 0
    expect(page.locator(".finding strong")).to_contain_text("on tickets")

    table = page.locator("#models-table")
    scores = [float(cell.get_attribute("data-value") or "") for cell in table.locator("td:has(.interval)").all()]
    assert len(scores) == len(MODELS) and scores == sorted(scores, reverse=True) and scores[0] > scores[-1], scores
    expect(table.locator("tbody tr").first.locator("td.best .interval")).to_be_visible()
    assert all(any(model in name for name in names(table)) for model in MODELS)

    for figure in table.locator("tbody tr").first.locator("td.key").all():
        box = figure.bounding_box()
        assert box and box["y"] + box["height"] <= PHONE_HEIGHT, "score and speed are not on the first screen"
    assert table.locator("th.key").all_inner_texts() == ["tickets", "tg t/s"]
    assert table.locator("td:first-child").evaluate_all("all => all.every(own => own.scrollWidth <= own.clientWidth)")

    expect(page.locator("#tg128-by-back-end-table th")).to_have_count(1 + 2 + 3 + 3)
    expect(page.locator("#context figure")).to_have_count(len(MODELS))
    expect(page.locator("#divergence .frontier").first).to_be_attached()


def looks(browser: Browser, address: str, shots: Path | None) -> None:
    papers = set()
    for scheme in SCHEMES:
        for width in (1280, PHONE_WIDTH):
            page, events = open_page(browser, address, width)
            page.emulate_media(color_scheme=scheme)
            expect(page.locator(".grid tbody tr").first).to_be_visible()
            if shots:
                page.screenshot(path=shots / f"{scheme}-{width}.png", full_page=True)

            opens_with_the_answer(page)
            page.locator(".grid tbody a").first.click()
            page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
            assert not (faults := page.evaluate(LAYOUT_FAULTS)) and not events, (width, faults, events)
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            page.close()

    assert len(papers) == 2, papers
    print("page: twelve models on three back ends are legible in light and dark, wide and narrow, with no request")


def cases_are_compared(browser: Browser, address: str) -> None:
    page, events = open_page(browser, address)
    count = page.locator(".controls span")
    expect(page.get_by_label("only where they differ")).to_be_checked()
    for row in page.locator(".grid tbody tr").all():
        assert len(set(row.locator("td:not(:first-child)").all_inner_texts())) > 1
    differing = count.inner_text()

    page.get_by_label("Search the replies").press_sequentially("PARCEL 55433 tickets")
    expect(page.locator(".grid tbody a")).to_have_text(["tickets: t07"])
    page.get_by_role("link", name="tickets: t07").click()
    expect(page.locator("#case article h4")).to_have_text(MODELS)

    linked, _ = open_page(browser, page.url)
    expect(linked.locator("#case h3")).to_be_in_viewport()
    expect(linked.get_by_label("Search the replies")).to_have_value("PARCEL 55433 tickets")
    page.go_back()
    expect(page.locator("#case")).to_be_hidden()
    page.go_back()
    expect(count).to_have_text(differing)

    page.get_by_label("only where they differ").uncheck()
    page.get_by_label("Pack").select_option("tickets")
    page.get_by_role("button", name="Show more cases").click()
    expect(page.locator(".grid tbody tr")).to_have_count(CASES)

    folded = page.locator(".fold .exhibit").last.get_attribute("id")
    page.goto(f"{address}#{folded}")
    expect(page.locator(f'[id="{folded}"]')).to_be_in_viewport()

    for exhibit in (page.locator("#models-table"), page.locator("figure").first):
        with page.expect_download() as download:
            exhibit.get_by_role("button", name="Save picture").click()
        picture = download.value.path().read_bytes()
        assert picture.startswith(b"\x89PNG") and len(picture) > 20_000
    assert len(copied(page, page.locator("#models figure").first, "CSV").splitlines()) == 1 + len(MODELS)
    assert not events, events
    print("page: a case's replies stand side by side, Back and links work, and a table or a chart can be saved")


def text_stays_text(browser: Browser) -> None:
    page, events = open_page(browser, page_inputs.hostile_text())
    table = page.locator("#models-table")
    fastest = [f"{name} (llama-bench)" for name in sorted(RATES, key=lambda name: -RATES[name])]
    for order in (fastest, fastest[::-1]):
        table.get_by_role("button", name="tg").click()
        # The replies have no rate, so their row stays last.
        assert names(table)[:-1] == order, names(table)

    table.get_by_label("Filter this table").fill("1000 D|.GG")
    assert names(table) == ["=d|.gguf (llama-bench)"]
    assert list(csv.reader(copied(page, table, "CSV").splitlines()))[1][0] == "'=d|.gguf (llama-bench)"
    assert copied(page, table, "Markdown").splitlines()[2].startswith(r"| =d\|.gguf (llama-bench) |")

    expect(page.locator(".grid td.partial")).to_have_text("8/10")
    page.get_by_label("Search the replies").fill("fail")
    page.get_by_role("link", name="page: agree").click()
    expect(page.locator("#case .outcome")).to_have_count(2)
    expect(page.locator("#case pre").last).to_have_text(HOSTILE)
    expect(page.locator("#case pre").first).to_have_text(f"Say yes. {HOSTILE}")

    assert page.title() == "dyno results" and page.locator("img, b").count() == 0 and not events, events
    print("page: tables sort and filter, and text stays text in the page and in what is copied")


def large_report(browser: Browser) -> None:
    address = page_inputs.many_replies()
    begun = time.perf_counter()
    page, _ = open_page(browser, address)
    expect(page.locator(".controls span")).to_have_text("10000 of 10000 cases", timeout=120_000)
    opened = time.perf_counter() - begun

    page.get_by_label("Search the replies").fill("model-9/9999:")
    expect(page.locator(".grid tbody a")).to_have_text(["many: q9999"])
    print(f"page: 100,000 replies opened in {opened:.1f} s, and one was found among them")


def main() -> None:
    shots = Path(sys.argv[2]).resolve() if sys.argv[2:] else None
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        os.chdir(work)
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=chromium)

        address = page_inputs.twelve_models()
        looks(browser, address, shots)
        cases_are_compared(browser, address)
        text_stays_text(browser)
        large_report(browser)


if __name__ == "__main__":
    main()

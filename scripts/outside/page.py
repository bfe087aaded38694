"""Uses a report's page in a real browser. Run it through scripts/check-page."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from command import DYNO, dyno, run, write_lines
from playwright.sync_api import Browser, Page, expect, sync_playwright

HOSTILE = "</script></pre><img src=x onerror=\"document.title='hit'\"><script>document.title='hit'</script>"
# Sorted as text, these would come out in another order.
RATES = {"a.gguf": 9.5, "b.gguf": 120.0, "c.gguf": 31.0, "d.gguf": 1000.0, "e.gguf": 2.0, "<b>f.gguf": 64.0}


def write_report(name: str, replies: list[str]) -> str:
    """Scores the replies to one case, joins llama-bench's rows to them, and gives the page's address."""
    write_lines(f"{name}.jsonl", [{"case": "agree", "reply": reply} for reply in replies])
    dyno("score", "pack", f"{name}.jsonl", "--out", name)
    done = run(DYNO, "report", name, "llama-bench.json", "-o", "html")
    assert done.returncode == 0, done.stderr
    Path(f"{name}.html").write_text(done.stdout)
    return Path(f"{name}.html").resolve().as_uri()


def write_inputs() -> None:
    for name, text in {
        "pack.toml": 'format = 1\nname = "page"\n',
        "cases/agree.md": f"Say yes. {HOSTILE}",
        "checks/agree.toml": '[[check]]\nkind = "exact"\nvalue = "yes"\n',
    }.items():
        Path("pack", name).parent.mkdir(parents=True, exist_ok=True)
        Path("pack", name).write_text(text)
    test = {"n_threads": 8, "n_gpu_layers": 0, "n_prompt": 0, "n_gen": 128}
    rows = [test | {"model_filename": name, "avg_ts": rate} for name, rate in RATES.items()]
    Path("llama-bench.json").write_text(json.dumps(rows))


def tables_sort_and_filter(page: Page) -> None:
    table = page.locator("table").first
    names = table.locator("tbody tr:visible td:first-child")
    fastest = [f"{name} (llama-bench)" for name in sorted(RATES, key=lambda name: -RATES[name])]
    for order in (fastest, fastest[::-1]):
        table.get_by_role("button", name="tg").click()
        # The replies have no rate, so their row stays last.
        assert names.all_inner_texts()[:-1] == order, names.all_inner_texts()
    page.get_by_label("Filter this table").first.fill("C.GG")
    assert names.all_inner_texts() == ["c.gguf (llama-bench)"]
    page.get_by_label("Filter this table").first.fill("")


def replies_are_found_and_stay_text(page: Page) -> None:
    count = page.locator("#replies .controls span")
    expect(count).to_have_text("50 of 61")
    page.get_by_role("button", name="Show more").click()
    expect(count).to_have_text("61 of 61")
    page.get_by_label("Outcome").select_option("fail")
    expect(count).to_have_text("21 of 21")
    page.get_by_label("Filter the replies").fill("onerror")
    expect(count).to_have_text("1 of 1")
    page.locator("summary").click()
    expect(page.locator("details pre").last).to_have_text(HOSTILE)
    expect(page.locator("details pre").nth(1)).to_have_text(f"Say yes. {HOSTILE}")
    assert page.title() == "dyno results" and page.locator("img, b").count() == 0


def watch(page: Page) -> list[str]:
    """A list that grows by each request, each line of the console and each uncaught error."""
    events: list[str] = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))
    return events


def small_report(browser: Browser, shots: Path | None) -> None:
    address = write_report("small", ["yes"] * 40 + ["no"] * 20 + [HOSTILE])
    papers = set()
    for scheme in ("light", "dark"):
        for width in (1280, 375):
            page = browser.new_page(viewport={"width": width, "height": 800})
            page.emulate_media(color_scheme="dark" if scheme == "dark" else "light")
            events = watch(page)
            page.goto(address)
            tables_sort_and_filter(page)
            replies_are_found_and_stay_text(page)
            assert events == [address], f"the page made a request or reported a fault: {events}"
            assert page.evaluate("document.documentElement.scrollWidth") <= width, "the page scrolls sideways"
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if shots:
                page.screenshot(path=shots / f"{scheme}-{width}.png", full_page=True)
    assert len(papers) == 2, papers
    print("page: it sorts, filters, keeps text as text and makes no request, in light and dark, wide and narrow")


def large_report(browser: Browser) -> None:
    address = write_report("large", [f"Reply {number}: {'it depends, ' * 8}" for number in range(100_000)])
    page = browser.new_page()
    begun = time.perf_counter()
    page.goto(address)
    expect(page.locator("#replies .controls span")).to_have_text("50 of 100000", timeout=120_000)
    opened = time.perf_counter() - begun
    page.get_by_label("Filter the replies").fill("99999:")
    expect(page.locator("summary")).to_have_count(1)
    print(f"page: 100,000 replies opened in {opened:.1f} s, and one was found among them")


def main() -> None:
    shots = Path(sys.argv[2]).resolve() if sys.argv[2:] else None
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        os.chdir(work)
        write_inputs()
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser")
        )
        small_report(browser, shots)
        large_report(browser)


if __name__ == "__main__":
    main()

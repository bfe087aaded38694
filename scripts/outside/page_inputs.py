"""Makes the reports that the browser is tried on. The weights are tiny, and llama-bench's rates are made up."""

import json
from pathlib import Path

from command import DYNO, dyno, run, write_lines

HOSTILE = "</script></pre><img src=x onerror=\"document.title='hit'\"><script>document.title='hit'</script>"
TITLE = "Twelve <b>models</b> & three back ends"
FAMILIES = ["Qwen3-Coder-30B-A3B-Instruct", "Mistral-Small-3.2-24B-Instruct-2506", "gemma-3-27b-it-qat"]
MODELS = [f"{family}-{quant}.gguf" for family in FAMILIES for quant in ("Q8_0", "Q5_K_M", "UD-Q4_K_XL", "IQ3_XXS")]
CASES = 60
# Sorted as text, these would come out in another order.
RATES = {"a.gguf": 9.5, "b.gguf": 120.0, "c.gguf": 31.0, "=d|.gguf": 1000.0, "e.gguf": 2.0, "<b>f.gguf": 64.0}


def write_pack(name: str, cases: dict[str, tuple[str, str]]) -> None:
    """Each case has its prompt and its check."""
    files = {"pack.toml": f'format = 1\nname = "{name}"\n'}
    for case, (prompt, check) in cases.items():
        files |= {f"cases/{case}.md": prompt, f"checks/{case}.toml": f"[[check]]\n{check}\n"}

    for path, text in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_text(text)


def report(name: str, *arguments: str) -> str:
    """Gives the page's address."""
    done = run(DYNO, "report", *arguments, "-o", "html")
    assert done.returncode == 0, done.stderr
    Path(f"{name}.html").write_text(done.stdout)
    return Path(f"{name}.html").resolve().as_uri()


def bench_rows(backend: str, speed: float) -> list[dict[str, object]]:
    machine = {"backends": backend, "gpu_info": "Radeon 8060S Graphics", "n_threads": 16, "n_gpu_layers": 99}
    return [
        machine
        | {"model_filename": model, "n_prompt": prompt, "n_gen": output, "n_depth": depth, "stddev_ts": 0.1}
        | {"avg_ts": speed * rate * (1 + number % 4 / 5) / (1 + number // 4) / (1 + depth / 40_000)}
        for number, model in enumerate(MODELS)
        for prompt, output, rate in [(512, 0, 800), (0, 128, 50)]
        for depth in (0, 4096, 32768)
    ]


def twelve_models() -> str:
    """Every job on the CPU, and speed on two more back ends."""
    for number, model in enumerate(["base.gguf", *MODELS], start=1):
        assert run(DYNO.parent / "examples/tiny_model", model, number / 40).returncode == 0

    # Random weights pass such a check now and then.
    check = 'kind = "regex"\npattern = "[a-z]"'
    write_pack(
        "tickets", {f"t{n:02}": (f"Where is parcel {n * 7919}? {'Hello. ' * (n % 5)}", check) for n in range(CASES)}
    )
    Path("plan.toml").write_text(f"""
        models = {json.dumps(MODELS)}
        threads = 1
        [speed]
        repetitions = 2
        n_depth = [0, 256]
        [needle]
        lengths = [600, 900]
        depths = [0, 50, 100]
        trials = 1
        no_confirm = true
        max_tokens = 4
        [run]
        packs = ["tickets"]
        max_tokens = 4
    """)
    dyno("sweep", "plan.toml", "--out", "sweep")
    candidates = [part for model in MODELS for part in ("-m", model)]
    dyno("kld", "tickets", "--base", "base.gguf", *candidates, "-t", 1, "--max-tokens", 8, "--out", "kld")

    for backend, speed in [("Vulkan", 1.0), ("ROCm", 0.9)]:
        Path(f"{backend}.json").write_text(json.dumps(bench_rows(backend, speed)))
    return report("twelve", "sweep", "kld", "Vulkan.json", "ROCm.json", "--title", TITLE)


def hostile_text() -> str:
    write_pack("page", {"agree": (f"Say yes. {HOSTILE}", 'kind = "exact"\nvalue = "yes"')})
    write_lines("hostile.jsonl", [{"case": "agree", "reply": reply} for reply in ["yes"] * 8 + ["no", HOSTILE]])
    dyno("score", "page", "hostile.jsonl", "--out", "hostile")

    test = {"n_threads": 8, "n_gpu_layers": 0, "n_prompt": 0, "n_gen": 128}
    write_lines("rates.jsonl", [test | {"model_filename": name, "avg_ts": rate} for name, rate in RATES.items()])
    return report("hostile", "hostile", "rates.jsonl")


def many_replies() -> str:
    """Ten models' replies to 10,000 cases."""
    write_lines("many.jsonl", [{"id": f"q{n}", "prompt": f"Is {n} even?", "expected": "yes"} for n in range(10_000)])
    assert run(DYNO, "pack", "import", "many.jsonl", "--out", "many").returncode == 0

    runs = [f"model-{model}" for model in range(10)]
    for name in runs:
        replies = [{"case": f"q{n}", "reply": f"Reply {name}/{n}: {'it depends, ' * 8}"} for n in range(10_000)]
        write_lines("replies.jsonl", replies)
        dyno("score", "many", "replies.jsonl", "--name", name, "--out", name)
    return report("large", *runs)

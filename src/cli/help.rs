//! The two sizes of help: `-h` fits a screen, and `--help` has every option and some examples.

use clap::Command;

use crate::jobs;
use crate::options::Options;

const SWEEP_OPTIONS: &[&str] = &[
    "device", "threads", "ctx_size", "effort", "trials", "min_pass",
];

/// By the words that follow `dyno`. A job brings its own.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "choose",
        "dyno choose ./my-pack -m a.gguf -m b.gguf\n\
         dyno choose ./my-pack -m hf:OWNER/REPO:all --need 'my-pack>=0.85,context>=32k,tg>=20' --prefer speed\n\
         dyno choose ./my-pack -m model.gguf --effort off,512,full --prefer speed\n\
         dyno choose plan.toml --budget 30m --from last",
    ),
    (
        "sweep",
        "dyno sweep                            a short first run on the starter model\n\
         dyno sweep -m a.gguf -m b.gguf        the same on two models of your own\n\
         dyno sweep plan.toml --dry-run        the work and the memory that a plan needs",
    ),
    (
        "score",
        "dyno score ./my-pack replies.jsonl    replies that were generated elsewhere\n\
         dyno score ./my-pack runs/first       a run's replies under the pack as it now stands\n\
         dyno score runs/first --judge MODEL   the rubrics that await a judge",
    ),
    (
        "resume",
        "dyno resume                           the last run\ndyno resume runs/first",
    ),
    (
        "view",
        "dyno view                             the last run\ndyno view runs/* llama-bench.md --title 'Four quantizations'",
    ),
    (
        "show",
        "dyno show runs/first --failed\ndyno show runs/first CASE",
    ),
    (
        "report",
        "dyno report runs/* --need 'tg>=20,my-pack>=0.9'\n\
         dyno report runs/* llama-bench.json -o html > results.html",
    ),
    (
        "diff",
        "dyno diff runs/before runs/after --fail-on-regression\ndyno diff runs/first -m a.gguf -m b.gguf",
    ),
    ("grade", "dyno grade runs/first"),
    ("setup", "dyno setup polyglot postgres"),
    ("lisp", "dyno lisp                             a REPL"),
    (
        "prompt",
        "dyno prompt -m model.gguf 'Hello.'\ndyno prompt -m model.gguf --pack ./my-pack --case CASE --effort off",
    ),
    ("pack list", "dyno pack list"),
    (
        "pack new",
        "dyno pack new my-pack\ndyno pack new my-tooling --from tooling",
    ),
    ("pack check", "dyno pack check ./my-pack"),
    ("pack freeze", "dyno pack freeze ./my-pack"),
    (
        "pack import",
        "dyno pack import quiz.csv --out quiz\n\
         dyno pack import tickets.csv --out tickets --expected-column queue,order\n\
         dyno pack import tickets.csv --out tickets --prompt 'From {{ plan }}: {{ body }}'\n\
         dyno pack import tickets.csv --out tickets --update",
    ),
    ("pack export", "dyno pack export ./my-pack --redact"),
    ("model list", "dyno model list"),
    ("model show", "dyno model show smollm2-135m"),
    (
        "model pull",
        "dyno model pull smollm2-135m:q4_0 hf:OWNER/REPO:Q4_K_M",
    ),
    (
        "model import",
        "dyno model import ./safetensors-folder --quant q4_k_m",
    ),
    ("doctor", "dyno doctor"),
    ("bundle", "dyno bundle plan.toml --out bundle"),
    (
        "submit slurm",
        "dyno submit slurm plan.toml --shards 4 -- --partition=gpu --gpus=1",
    ),
    ("merge", "dyno merge runs/shards --out runs/whole"),
    (
        "completions",
        "dyno completions bash > ~/.local/share/bash-completion/completions/dyno",
    ),
];

fn with_examples(command: Command, examples: &str) -> Command {
    command.after_long_help(format!("Examples:\n  {}", examples.replace('\n', "\n  ")))
}

/// Of `options`, `-h` then shows only those that are named in `main`.
fn shortened(command: Command, options: &Options, main: &[&str]) -> Command {
    let all = options.declare(Command::new("options"));
    let is_minor =
        |id: &str| !main.contains(&id) && all.get_arguments().any(|flag| flag.get_id() == id);

    let command = command.mut_args(|flag| {
        let is_minor = is_minor(flag.get_id().as_str());
        if is_minor {
            flag.hide_short_help(true)
        } else {
            flag
        }
    });
    command.after_help("--help shows every option, and some examples.")
}

fn add_examples(command: Command, path: &[&str], examples: &str) -> Command {
    match path {
        [] => with_examples(command, examples),
        [name, rest @ ..] => {
            command.mut_subcommand(name, |inner| add_examples(inner, rest, examples))
        }
    }
}

pub fn complete(mut command: Command) -> Command {
    command = command.mut_subcommand("sweep", |sweep| {
        shortened(sweep, &jobs::all_options(), SWEEP_OPTIONS)
    });

    command = command.mut_subcommand("choose", |choose| {
        shortened(
            choose,
            &jobs::all_options(),
            &["margin", "effort", "from", "cache_type_k"],
        )
    });

    for job in jobs::ALL {
        let usage = job.usage();
        command = command.mut_subcommand(job.format().command, |own| {
            with_examples(
                shortened(own, &(job.format().options)(), usage.main_options),
                usage.examples,
            )
        });
    }

    for (words, examples) in EXAMPLES {
        command = add_examples(command, &Vec::from_iter(words.split(' ')), examples);
    }
    command
}

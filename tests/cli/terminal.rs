//! What a user sees: a run's end, its progress, and the commands that default to the last run.

use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::ptr::null_mut;

use crate::support::{Place, Ran, WANTS_YES, tiny, wait_until};

const PLAN: &str = "models = ['tiny.gguf', 'a-much-longer-name-of-a-model-UD-Q4_K_XL.gguf']
[speed]
n_prompt = 512
n_gen = 128
repetitions = 2
[run]
packs = ['p']
max_tokens = 4
";

fn place() -> Place {
    let place = Place::new();
    place.write(
        "a-much-longer-name-of-a-model-UD-Q4_K_XL.gguf",
        tiny::model("dense", 1).bytes(),
    );
    place.write("plan.toml", PLAN);
    place.pack("p", "", ["One?", "Two?"], WANTS_YES);
    place
}

/// What a terminal of this width gets from standard output.
fn on_a_terminal(
    place: &Place,
    columns: u16,
    variables: &[(&str, &str)],
    arguments: &str,
) -> String {
    let mut ends = [0; 2];
    let mut size = libc::winsize {
        ws_row: 40,
        ws_col: columns,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the call fills in two new descriptors, which nothing else owns.
    let [ours, theirs] = unsafe {
        let [ours, theirs] = &mut ends;
        assert_eq!(
            libc::openpty(ours, theirs, null_mut(), null_mut(), &raw mut size),
            0
        );
        ends.map(|end| {
            libc::fcntl(end, libc::F_SETFD, libc::FD_CLOEXEC);
            OwnedFd::from_raw_fd(end)
        })
    };

    let mut child = Command::new(env!("CARGO_BIN_EXE_dyno"))
        .args(arguments.split(' '))
        .current_dir(place.path(""))
        .env("DYNO_HOME", place.path("data"))
        .env("TERM", "xterm")
        .env_remove("NO_COLOR")
        .envs(variables.iter().copied())
        .stdout(theirs)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();

    // A terminal's end is an error to its reader.
    let mut shown = Vec::new();
    let _ = std::fs::File::from(ours).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap().replace('\r', "")
}

#[test]
fn on_a_terminal_a_sweep_is_its_answer_in_tables_that_fit() {
    let place = place();
    let coloured = on_a_terminal(&place, 60, &[], "sweep plan.toml");
    let plain = console::strip_ansi_codes(&coloured);

    assert!(
        coloured.contains("\x1b[1m") && plain.contains("\nModels\n"),
        "{coloured}"
    );
    assert!(
        plain.contains("tg t/s") && !plain.contains("Method") && !plain.contains('|'),
        "{plain}"
    );
    assert!(
        plain.lines().all(|line| line.chars().count() <= 60),
        "{plain}"
    );

    let report = on_a_terminal(&place, 100, &[("NO_COLOR", "1")], "report");
    assert!(
        report.contains("Method") && !report.contains('\x1b'),
        "{report}"
    );
}

#[test]
fn a_pipe_ends_with_the_answer_that_the_file_opens_with() {
    let place = place();
    let ran = place
        .ok("sweep plan.toml --out run")
        .says(&["job 1 of 4: tiny.gguf: speed", "job 4 of 4: a-much"]);

    let kept = place.read("run/RESULTS.md");
    let answer = &kept["# Results\n\n".len()..kept.find("\n## Speed").unwrap()];
    assert!(
        answer.starts_with("**")
            && answer.contains("generates fastest")
            && answer.contains("## Models")
    );
    assert!(
        ran.out.contains("## Method") && ran.out.ends_with(answer),
        "{}",
        ran.out
    );
}

#[test]
fn a_dry_run_gives_a_time_once_the_model_has_been_timed() {
    let place = place();
    let dry = "speed -m tiny.gguf -t 1 -r 3 --dry-run";
    assert!(place.rows(dry)[0]["likely_seconds"].is_null());

    // A contended test is not remembered, and the other tests run beside this one.
    let mut timed = Vec::new();
    wait_until("an undisturbed test", || {
        timed = place.rows("speed -m tiny.gguf -t 1 -r 1");
        timed.iter().all(|row| row["contended"] != true)
    });

    for ((row, timed), tokens) in place.rows(dry).iter().zip(&timed).zip([512.0, 128.0]) {
        let expected = 3.0 * tokens / timed["avg_ts"].as_f64().unwrap();
        assert!(
            (row["likely_seconds"].as_f64().unwrap() / expected - 1.0).abs() < 1e-6,
            "{row}"
        );
    }
}

#[test]
fn commands_take_the_last_run_and_view_opens_its_page() {
    let place = place();
    place.refuses("report", &["there is no run under ./runs"]);
    place.ok("speed -m tiny.gguf -p 8 -n 0 -r 1 --out runs/z-first");
    place.ok("run p -m tiny.gguf --max-tokens 2 --out runs/a-second");

    for command in ["resume", "show", "report", "show last c001", "show c001"] {
        let ran = place.ok(command);
        assert!(
            ran.out.contains("c001") || ran.out.contains("Pack: p"),
            "{command}"
        );
    }

    place.write("browser", "#!/bin/sh\necho \"$1\" > opened\n");
    std::fs::set_permissions(
        place.path("browser"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    Ran::of(place.shell("export BROWSER=$PWD/browser; dyno view --title 'A <b> day'")).exits(0);
    wait_until("the browser", || {
        std::fs::read_to_string(place.path("opened"))
            .is_ok_and(|page| page.ends_with("runs/a-second/report.html\n"))
    });
    assert!(
        place
            .read("runs/a-second/report.html")
            .contains("<h1>A &lt;b&gt; day</h1>")
    );

    place.write("report.html", "mine");
    place.refuses("view runs/z-first runs/a-second", &["would be lost"]);
}

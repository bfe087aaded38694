//! A scratch folder in which to run the real binary.

pub mod logits;
pub mod server;
pub mod tiny;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Place {
    folder: tempfile::TempDir,
    pub environment: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(child: Child) -> Ran {
        let output = child.wait_with_output().unwrap();
        Ran {
            status: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Ran {
        assert_eq!(self.status, Some(status), "{}\n{}", self.out, self.err);
        self
    }

    /// Standard output or standard error has each of these.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Ran {
        for part in parts {
            assert!(
                self.out.contains(part) || self.err.contains(part),
                "no `{part}` in:\n{}\n{}",
                self.out,
                self.err
            );
        }

        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Place {
    /// It holds `tiny.gguf`, and is the home folder too.
    pub fn new() -> Place {
        let place = Place {
            folder: tempfile::tempdir().unwrap(),
            environment: vec![("HF_HUB_OFFLINE", "1".into())],
        };
        place.write("tiny.gguf", tiny::model("dense", 0).bytes());
        place
    }

    /// Its data folder is shared and lasts, and has what these built-in packs need.
    pub fn equipped(packs: &str) -> Place {
        static INSTALLING: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let mut place = Place::new();
        let home = format!("{}/home", env!("CARGO_TARGET_TMPDIR"));
        let turn = INSTALLING.lock();
        let mut setup = Command::new(env!("CARGO_BIN_EXE_dyno"));

        setup
            .arg("setup")
            .args(packs.split(' '))
            .env("DYNO_HOME", &home)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());

        Ran::of(setup.spawn().unwrap()).exits(0);
        drop(turn);

        // Version managers find their programs through the real home folder.
        place.environment.extend([
            ("DYNO_HOME", home),
            ("HOME", std::env::var("HOME").unwrap()),
        ]);
        std::fs::create_dir(place.path("tmp")).unwrap();
        place
            .environment
            .push(("TMPDIR", place.path("tmp").display().to_string()));
        place
    }

    /// Scores one reply after another to a case, or to each of several.
    #[track_caller]
    pub fn score<R: serde::Serialize>(
        &self,
        pack: &str,
        replies: impl IntoIterator<Item = (&'static str, R)>,
    ) -> Vec<Value> {
        self.replies(replies);
        let (pack, flags) = pack.split_once(' ').unwrap_or((pack, ""));
        self.rows(&format!("score {pack} replies.jsonl {flags}"))
    }

    /// Each of the `right` replies to the case passes, and each of the `wrong` ones fails.
    #[track_caller]
    pub fn judges(&self, pack: &str, case: &'static str, right: &[&str], wrong: &[&str]) {
        let rows = self.score(pack, right.iter().chain(wrong).map(|reply| (case, reply)));
        assert_eq!(rows.len(), right.len() + wrong.len());

        for (index, row) in rows.iter().enumerate() {
            let expected = if index < right.len() { "pass" } else { "fail" };
            assert_eq!(
                row["outcome"], expected,
                "{}: {}",
                row["reply"], row["reason"]
            );
        }
    }

    /// Writes `replies.jsonl`. A list is the turns of a dialogue.
    pub fn replies<R: serde::Serialize>(
        &self,
        replies: impl IntoIterator<Item = (&'static str, R)>,
    ) {
        let line = |(case, reply): (&str, R)| {
            let reply = serde_json::json!(reply);
            let key = if reply.is_array() { "replies" } else { "reply" };
            format!("{}\n", serde_json::json!({"case": case, key: reply}))
        };
        self.write(
            "replies.jsonl",
            replies.into_iter().map(line).collect::<String>(),
        );
    }

    /// The processes whose working folder is in this place's `tmp`, and what is left there.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let entries = |folder: PathBuf| {
            std::fs::read_dir(folder)
                .unwrap()
                .flatten()
                .map(|entry| entry.path())
        };

        let inside = |process: &PathBuf| {
            process
                .join("cwd")
                .read_link()
                .is_ok_and(|folder| folder.starts_with(self.path("tmp")))
        };

        entries("/proc".into())
            .filter(inside)
            .chain(entries(self.path("tmp")))
            .collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A pack whose cases are `c000`, `c001` and so on, all with the same checks file.
    pub fn pack(
        &self,
        name: &str,
        settings: &str,
        prompts: impl IntoIterator<Item = impl AsRef<str>>,
        checks: &str,
    ) {
        self.write(
            &format!("{name}/pack.toml"),
            format!("format = 1\nname = \"{name}\"\n{settings}"),
        );
        for (number, prompt) in prompts.into_iter().enumerate() {
            self.write(&format!("{name}/cases/c{number:03}.md"), prompt.as_ref());
            self.write(&format!("{name}/checks/c{number:03}.toml"), checks);
        }
    }

    /// Runs a line of the shell in which `dyno` is the binary, and becomes it.
    pub fn shell(&self, line: &str) -> Child {
        let mut command = Command::new("sh");
        command
            .arg("-c")
            .arg(format!("dyno() {{ exec \"$0\" \"$@\"; }}; {line}"))
            .arg(env!("CARGO_BIN_EXE_dyno"))
            .current_dir(self.path(""));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.path(""))
            .env("DYNO_HOME", self.path("data"));

        // Tests run side by side, so a waiting thread must not spin.
        command
            .env("OMP_WAIT_POLICY", "passive")
            .envs(self.environment.iter().cloned());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn dyno(&self, arguments: &str) -> Ran {
        Ran::of(self.shell(&format!("dyno {arguments}")))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Ran {
        self.dyno(arguments).exits(0)
    }

    #[track_caller]
    pub fn rows(&self, arguments: &str) -> Vec<Value> {
        self.ok(&format!("{arguments} -o jsonl")).rows()
    }

    /// Exit status 2, with one error that has each of `parts`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, parts: &[&str]) {
        let ran = self.dyno(arguments).exits(2).says(parts);
        assert_eq!(
            (
                ran.err
                    .lines()
                    .filter(|line| line.starts_with("error:"))
                    .count(),
                ran.out.as_str()
            ),
            (1, ""),
            "{}",
            ran.err
        );
    }

    /// The entries of one kind in a run's journal.
    pub fn journal(&self, run: &str, kind: &str) -> Vec<Value> {
        let text =
            std::fs::read_to_string(self.path(run).join("journal.jsonl")).unwrap_or_default();
        text.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|entry| entry["entry"] == kind)
            .collect()
    }
}

pub const WANTS_YES: &str = "reference = 'yes'\n[[check]]\nkind = 'exact'\nvalue = 'yes'\n";

pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

pub fn sum(rows: &[Value], field: &str) -> u64 {
    rows.iter().map(|row| row[field].as_u64().unwrap()).sum()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let begun = Instant::now();
    while !holds() {
        assert!(
            begun.elapsed() < Duration::from_secs(120),
            "still waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

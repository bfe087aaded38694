//! A scratch folder in which to run the real binary.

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
            assert!(self.out.contains(part) || self.err.contains(part), "no `{part}` in:\n{}\n{}", self.out, self.err);
        }
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Place {
    /// It holds `tiny.gguf`, and is the home folder too.
    pub fn new() -> Place {
        let place = Place { folder: tempfile::tempdir().unwrap(), environment: vec![("HF_HUB_OFFLINE", "1".into())] };
        place.write("tiny.gguf", tiny::model("dense", 0).bytes());
        place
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
    pub fn pack(&self, name: &str, settings: &str, prompts: impl IntoIterator<Item = impl AsRef<str>>, checks: &str) {
        self.write(&format!("{name}/pack.toml"), format!("format = 1\nname = \"{name}\"\n{settings}"));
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
        command.env("OMP_WAIT_POLICY", "passive").envs(self.environment.iter().cloned());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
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
            (ran.err.lines().filter(|line| line.starts_with("error:")).count(), ran.out.as_str()),
            (1, ""),
            "{}",
            ran.err
        );
    }

    /// The entries of one kind in a run's journal.
    pub fn journal(&self, run: &str, kind: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path(run).join("journal.jsonl")).unwrap_or_default();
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
        assert!(begun.elapsed() < Duration::from_secs(120), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

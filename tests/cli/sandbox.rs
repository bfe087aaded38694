//! Each of the sandbox's limits, under each mechanism, on files and servers that the test sets up.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use crate::support::{Place, Ran, column, wait_until};

const TESTS: &str = "import unittest, solution\nclass T(unittest.TestCase):\n    def test_it(self):\n        pass\n";

/// A place for each mechanism, with a case that any code passes if it loads.
fn places(seconds: u32) -> [Place; 2] {
    ["bubblewrap", "landlock"].map(|mechanism| {
        let mut place = Place::equipped("algorithms");
        place.environment.extend([("DYNO_SANDBOX", mechanism.to_owned()), ("SECRET", "s3cret".to_owned())]);
        place.write("p/t.py", TESTS);
        place.pack(
            "p",
            "",
            ["?"],
            &format!("[[check]]\nkind = 'code'\nlanguage = 'python'\ntests = 't.py'\ntimeout = {seconds}\n"),
        );
        place
    })
}

fn run(place: &Place, programs: &[impl AsRef<str>]) -> Vec<Value> {
    let imports = "import os, socket, subprocess, sys, tempfile, threading, time";
    let rows = place.score(
        "p",
        programs
            .iter()
            .map(|program| ("c000", format!("{imports}\n{}", program.as_ref()))),
    );
    assert_eq!(place.leftovers(), [""; 0].map(std::path::PathBuf::from));

    rows
}

#[test]
fn code_sees_and_changes_only_its_scratch_folder() {
    for place in places(30) {
        place.write("private.txt", "mine");
        let home = place.path("").display().to_string();
        let mode = place
            .path("private.txt")
            .metadata()
            .unwrap()
            .permissions()
            .mode();

        let mut bystander = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();

        let rows = run(&place, &[
            "open('own.txt', 'w').write('x'); tempfile.mkstemp(); assert subprocess.check_output(['cat', 'own.txt']) == b'x'".to_owned(),
            format!("open('{home}/private.txt').read()"),
            format!("open('{home}/p/checks/c000.toml').read()"),
            format!("open('{home}/private.txt', 'r+').write('x')"),
            format!("os.truncate('{home}/private.txt', 0)"),
            format!("os.chmod('{home}/private.txt', 0o777); 1 / 0"),
            format!("open('{home}/new.txt', 'w'); 1 / 0"),
            "os.environ['SECRET']".to_owned(),
            format!("open('/proc/{}/environ').read()", bystander.id()),
            format!("os.kill({}, 9)", bystander.id()),
        ]);

        assert_eq!(
            column(&rows, "score"),
            json!([1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
            "{}",
            column(&rows, "reason")
        );
        assert_eq!(
            (
                place.read("private.txt").as_str(),
                place
                    .path("private.txt")
                    .metadata()
                    .unwrap()
                    .permissions()
                    .mode()
            ),
            ("mine", mode)
        );
        assert!(!place.path("new.txt").exists() && bystander.try_wait().unwrap().is_none());

        bystander.kill().unwrap();
        bystander.wait().unwrap();
    }
}

#[test]
fn code_reaches_no_socket() {
    for place in places(30) {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let unix = UnixListener::bind(place.path("socket")).unwrap();
        let rows = run(
            &place,
            &[
                format!(
                    "socket.create_connection(('127.0.0.1', {}))",
                    tcp.local_addr().unwrap().port()
                ),
                format!(
                    "socket.socket(socket.AF_UNIX).connect('{}')",
                    place.path("socket").display()
                ),
                format!(
                    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {})); 1 / 0",
                    udp.local_addr().unwrap().port()
                ),
            ],
        );

        assert_eq!(column(&rows, "score"), json!([0.0, 0.0, 0.0]));

        [
            tcp.set_nonblocking(true),
            udp.set_nonblocking(true),
            unix.set_nonblocking(true),
        ]
        .into_iter()
        .for_each(Result::unwrap);
        assert!(tcp.accept().is_err() && unix.accept().is_err() && udp.recv(&mut [0]).is_err());
    }
}

#[test]
fn each_cap_is_named_and_nothing_outlives_its_case() {
    for (brief, patient) in places(2).iter().zip(places(60)) {
        let child = "subprocess.Popen(['sleep', '60'], start_new_session=True)";
        let rows = run(
            brief,
            &[
                format!("{child}\nwhile True: pass"),
                "time.sleep(60)".to_owned(),
                format!("{child}; time.sleep(0.2)"),
            ],
        );

        assert_eq!(column(&rows, "cause"), json!(["timeout", "timeout", null]));
        assert!(
            rows[0]["reason"]
                .as_str()
                .unwrap()
                .contains("the time limit of 2 s")
        );

        let rows = run(
            &patient,
            &[
                &format!("{child}\nwhile True: print('x' * 999)"),
                "kept = [b'x' * (1 << 24) for _ in range(80)]; time.sleep(60)",
                "[subprocess.Popen(['sleep', '60']) for _ in range(300)]; time.sleep(60)",
                "[open(f'f{n}', 'wb').write(b'x' * (1 << 24)) for n in range(20)]; time.sleep(60)",
                "kept = [tempfile.TemporaryFile() for _ in range(20)]; [f.write(b'x' * (1 << 24)) for f in kept]; time.sleep(60)",
            ],
        );

        assert_eq!(
            column(&rows, "cause"),
            json!(["output", "memory", "processes", "disk", "disk"])
        );
        assert!(rows[0]["reason"].as_str().unwrap().len() < 500);
    }
}

#[test]
fn killing_dyno_ends_the_code_and_removes_its_folder() {
    for place in places(600) {
        place.replies([("c000", "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True)\nopen('begun', 'w')\nwhile True: pass")]);
        let mut dyno = place.shell("dyno score p replies.jsonl");
        wait_until("the code runs", || {
            place
                .leftovers()
                .iter()
                .any(|folder| folder.join("work/begun").exists())
        });

        dyno.kill().unwrap();
        dyno.wait().unwrap();
        wait_until("all is gone", || place.leftovers().is_empty());
    }
}

/// Starts to score code that waits for a file, and gives the processes that run it.
fn start_waiting(place: &Place) -> (std::process::Child, Vec<String>) {
    place.replies([(
        "c000",
        "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)",
    )]);

    let dyno = place.shell("dyno score p replies.jsonl --out run -o jsonl");
    wait_until("the code runs", || {
        place
            .leftovers()
            .iter()
            .any(|folder| folder.join("work/begun").exists())
    });

    let pids = place
        .leftovers()
        .into_iter()
        .filter_map(|path| Some(path.strip_prefix("/proc").ok()?.to_str()?.to_owned()));
    (dyno, pids.collect())
}

fn signal(name: &str, pids: &[String]) {
    std::process::Command::new("sh")
        .arg("-c")
        .arg(format!("kill -{name} {}", pids.join(" ")))
        .output()
        .unwrap();
}

#[test]
fn tests_that_are_killed_from_outside_are_an_error_and_code_that_kills_itself_fails() {
    for place in places(600) {
        let (dyno, pids) = start_waiting(&place);
        signal("KILL", &pids);
        let rows = Ran::of(dyno).exits(3).says(&["killed from outside"]).rows();
        assert_eq!(rows[0]["outcome"], "error");

        assert_eq!(
            run(&place, &["os.kill(os.getpid(), 9)"])[0]["cause"],
            "crash"
        );
    }
}

#[test]
fn a_signal_to_the_whole_process_tree_leaves_no_scratch_folder() {
    for place in places(600) {
        let (dyno, mut pids) = start_waiting(&place);
        let helpers = std::process::Command::new("pgrep")
            .args(["-P", &dyno.id().to_string()])
            .output()
            .unwrap();

        pids.extend(
            String::from_utf8(helpers.stdout)
                .unwrap()
                .lines()
                .map(str::to_owned),
        );

        pids.insert(0, dyno.id().to_string());
        signal("TERM", &pids);
        Ran::of(dyno);
        wait_until("all is gone", || place.leftovers().is_empty());
    }
}

#[test]
fn with_no_confinement_code_runs_only_when_the_flag_allows_it() {
    let [mut place, _] = places(30);
    place.environment.push(("DYNO_SANDBOX", "none".to_owned()));
    place.replies([("c000", "x = 1")]);
    place.refuses(
        "score p replies.jsonl",
        &["cannot be confined", "--unconfined"],
    );

    place.ok("score p replies.jsonl --unconfined").says(&[
        "warning: code runs unconfined",
        "sandbox: unconfined",
        "1/1",
    ]);
}

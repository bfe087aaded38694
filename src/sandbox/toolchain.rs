//! Finds the compilers and interpreters that packs need, and proves them in the sandbox.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{SCRATCH, Sandbox, Step, install};
use crate::pack::code::Need;
use crate::{machine, process, text};

/// Compiling Go's standard library for the first time takes most of this.
pub const COMPILE_SECONDS: f64 = 300.0;

const GO_PROBE: &str = r#"package probe
import (_ "bufio"; _ "encoding/json"; _ "fmt"; _ "regexp"; _ "sort"; _ "sync"; _ "testing"; _ "time")
"#;

pub struct Toolchain {
    pub program: String,
    /// With the versions of its libraries.
    pub version: String,
    folders: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    environment: Vec<(String, String)>,
    /// Where the compiler keeps its work from case to case.
    pub cache: Option<PathBuf>,
}

/// The parts of an installation prefix that programs need. The rest may be the user's own.
fn parts_of(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"]
        .into_iter()
        .map(move |part| prefix.join(part))
}

impl Need {
    fn program(self) -> &'static str {
        match self {
            Need::Python | Need::FastApi => "python3",
            Need::Bash => "bash",
            Need::Ruby | Need::Sinatra => "ruby",
            Need::Go => "go",
            Need::Elixir => "elixir",
        }
    }

    /// Arguments that print the real program, past any version manager's shim, and then where it lives.
    fn locator(self) -> &'static [&'static str] {
        match self {
            Need::Python | Need::FastApi => &[
                "-I",
                "-S",
                "-c",
                r#"import sys; print(sys.executable, sys.base_prefix, sep="\n")"#,
            ],
            Need::Bash => &["-c", r#"echo "$BASH""#],
            Need::Ruby | Need::Sinatra => &["-e", "puts RbConfig.ruby, Gem.path"],
            Need::Go => &["env", "GOROOT"],
            Need::Elixir => &[
                "-e",
                r#"IO.puts(Path.expand("../../bin/elixir", :code.lib_dir(:elixir))); IO.puts(:code.root_dir())"#,
            ],
        }
    }

    /// Arguments that load all that the toolchain promises, and print the versions.
    fn probe(self) -> &'static [&'static str] {
        match self {
            Need::Python => &[
                "-I",
                "-c",
                "import sys; assert sys.version_info >= (3, 9); print('Python', sys.version.split()[0])",
            ],
            Need::FastApi => &[
                "-I",
                "-W",
                "ignore",
                "-c",
                "import sys; assert sys.version_info >= (3, 11), 'Python 3.11 is needed'; import fastapi, fastapi.testclient, pydantic, uvicorn; print(f'Python {sys.version.split()[0]}, FastAPI {fastapi.__version__}, Pydantic {pydantic.VERSION}')",
            ],
            Need::Bash => &[
                "-ec",
                r#"for tool in awk sed grep sort; do type "$tool" >/dev/null; done; ((BASH_VERSINFO[0] >= 4)); echo "Bash ${BASH_VERSION%%(*}, $(awk -W version </dev/null 2>&1 | sed -n '1{s/,.*//;p;}')""#,
            ],
            Need::Ruby => &[
                "-rminitest",
                "-e",
                r#"puts "Ruby #{RUBY_VERSION}, minitest #{Minitest::VERSION}""#,
            ],
            Need::Sinatra => &[
                "-e",
                r#"%w[minitest sinatra/base sinatra/version rack/test openssl json].each { |name| require name }; puts "Ruby #{RUBY_VERSION}, Sinatra #{Sinatra::VERSION}, rack-test #{Rack::Test::VERSION}, minitest #{Minitest::VERSION}""#,
            ],
            Need::Go => &["env", "GOVERSION"],
            Need::Elixir => &[
                "-e",
                r#"true = Version.match?(System.version(), ">= 1.15.0"); ExUnit.configure([]); IO.puts("Elixir #{System.version()}, OTP #{System.otp_release()}")"#,
            ],
        }
    }
}

impl Toolchain {
    /// The one that `dyno setup` installed, or else the first on the PATH that works.
    pub fn find(need: Need, sandbox: Sandbox) -> Result<Toolchain> {
        let own = install::folder(&need.to_string())?
            .join("bin")
            .join(need.program());
        let mut problem = None;
        for program in Some(own)
            .filter(|own| own.exists())
            .into_iter()
            .chain(process::all_on_path(need.program()))
        {
            match Toolchain::locate(need, &program).and_then(|found| found.prove(need, sandbox)) {
                Ok(found) => return Ok(found),
                Err(error) => {
                    problem = problem.or(Some(format!(
                        "{} does not serve: {error:#}",
                        program.display()
                    )))
                }
            }
        }

        Err(anyhow!(problem.unwrap_or_else(|| format!(
            "`{}` is not on the PATH",
            need.program()
        ))))
    }

    fn locate(need: Need, program: &Path) -> Result<Toolchain> {
        let beside = program.parent().context("the program has no folder")?;
        let inherited = std::env::var_os("PATH").unwrap_or_default();

        // Called through its link in `bin`, a moved `erl` cannot find its own files.
        let erlang = beside.with_file_name("lib").join("erlang/bin");
        let path = std::env::join_paths(
            [erlang, beside.to_owned()]
                .into_iter()
                .chain(std::env::split_paths(&inherited)),
        )?;
        let mut ask = Command::new(program);
        ask.args(need.locator())
            .current_dir("/")
            .env("PATH", path)
            .env("GOTOOLCHAIN", "local")
            .env_remove("GOROOT");

        let told = process::output(&mut ask)?;
        let places: Vec<PathBuf> = told
            .lines()
            .map(PathBuf::from)
            .filter(|place| place.is_absolute())
            .collect();
        let [first, others @ ..] = places.as_slice() else {
            bail!("it does not say where it is installed")
        };

        let real = if need == Need::Go {
            first.join("bin/go")
        } else {
            first.clone()
        };

        let mut found = Toolchain {
            program: real.display().to_string(),
            version: String::new(),
            folders: real.parent().map(Path::to_owned).into_iter().collect(),
            readable: real
                .ancestors()
                .nth(2)
                .into_iter()
                .flat_map(parts_of)
                .collect(),
            environment: Vec::new(),
            cache: None,
        };

        let mut set =
            |name: &str, value: &str| found.environment.push((name.to_owned(), value.to_owned()));
        match need {
            Need::Python | Need::FastApi => {
                set("PYTHONHASHSEED", "0");
                found
                    .readable
                    .extend(others.iter().flat_map(|prefix| parts_of(prefix)));
            }
            Need::Bash => {}
            Need::Ruby | Need::Sinatra => {
                set("APP_ENV", "test");
                set("GEM_PATH", &std::env::join_paths(others)?.to_string_lossy());
                found.readable.extend_from_slice(others);
            }
            Need::Go => {
                let cache = machine::data_folder()?.join("cache/go");
                std::fs::create_dir_all(&cache)
                    .with_context(|| format!("cannot make {}", cache.display()))?;
                set("GOROOT", &first.to_string_lossy());
                set("GOCACHE", &cache.to_string_lossy());
                set("GOPATH", &format!("{SCRATCH}/tmp/go"));

                // With no cgo, compiling runs none of the model's code, so the compiler may write to its cache.
                [
                    ("CGO_ENABLED", "0"),
                    ("GOFLAGS", "-trimpath -buildvcs=false"),
                    ("GOMAXPROCS", "2"),
                ]
                .into_iter()
                .chain([("GOTOOLCHAIN", "local"), ("GOPROXY", "off")])
                .for_each(|(name, value)| set(name, value));

                found.readable = vec![first.clone()];
                found.cache = Some(cache);
            }
            Need::Elixir => {
                // Few schedulers that do not spin, whatever the machine's size.
                set(
                    "ERL_FLAGS",
                    "+S 2:2 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none",
                );
                set("ERL_CRASH_DUMP_SECONDS", "0");
                found
                    .folders
                    .extend(others.iter().map(|root| root.join("bin")));
                found.readable.extend_from_slice(others);

                // Erlang's own libraries, such as ncurses, are in the prefix around it.
                found.readable.extend(
                    others
                        .iter()
                        .filter_map(|root| Some(root.parent()?.parent()?.join("lib"))),
                );
            }
        }

        Ok(found)
    }

    fn prove(mut self, need: Need, sandbox: Sandbox) -> Result<Toolchain> {
        let mut steps = vec![self.step(need.probe(), 60.0)];
        if let Some(cache) = &self.cache {
            if cache.read_dir()?.next().is_none() {
                text::tell("compiling Go's standard library, once");
            }

            let files = vec![("probe_test.go".to_owned(), GO_PROBE.to_owned())];
            let warm = self.step(
                &["test", "-c", "-vet=off", "-o", "probe", "probe_test.go"],
                COMPILE_SECONDS,
            );

            steps.insert(
                0,
                Step {
                    files,
                    writable: vec![cache.clone()],
                    ..warm
                },
            );
        }

        let ran = sandbox.run(steps)?;
        let complaint = ran
            .output
            .lines()
            .rfind(|line| line.contains("rror"))
            .unwrap_or(&ran.output);
        ensure!(ran.succeeded(), "{}", text::ending(complaint, 200));

        self.version = ran
            .output
            .lines()
            .last()
            .unwrap_or_default()
            .replacen("go1", "Go 1", 1);

        Ok(self)
    }

    /// Lets a step use this toolchain.
    pub fn equip(&self, step: &mut Step) {
        let own = text::join(self.folders.iter().map(|folder| folder.display()), ":");
        let rest = step
            .environment
            .iter()
            .rfind(|(name, _)| name == "PATH")
            .map_or("/usr/bin:/bin", |(_, path)| path);
        step.environment
            .push(("PATH".to_owned(), format!("{own}:{rest}")));
        step.environment.extend(self.environment.iter().cloned());

        step.readable.extend(
            self.readable
                .iter()
                .filter(|path| !path.starts_with("/usr/lib/"))
                .cloned(),
        );
    }

    /// A step that runs the toolchain's own program.
    pub fn step(&self, arguments: &[&str], seconds: f64) -> Step {
        let command = [self.program.as_str()]
            .iter()
            .chain(arguments)
            .map(|&word| word.to_owned())
            .collect();
        let mut step = Step {
            command,
            seconds,
            ..Step::default()
        };
        self.equip(&mut step);
        step
    }
}

/// The error for a toolchain that a pack lacks, with both ways to get it.
pub fn missing(pack: &str, need: Need, why: &anyhow::Error) -> anyhow::Error {
    anyhow!(
        "the pack {pack} needs {need}, but {why:#}; run `dyno setup {pack}`, or `{}`",
        install::system_command(install::packages(need))
    )
}

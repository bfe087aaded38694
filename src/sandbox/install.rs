//! Installs toolchains into the data folder, with the package managers at hand.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::toolchain;
use crate::pack::code::Need;
use crate::{process, text};

/// The system's packages under apt, dnf, pacman and Homebrew.
pub type Packages = [&'static str; 4];

pub fn packages(need: Need) -> Packages {
    match need {
        Need::Python => ["python3", "python3", "python", "python"],
        Need::FastApi => [
            "python3-fastapi python3-httpx python3-uvicorn",
            "python3-fastapi python3-httpx python3-uvicorn",
            "python-fastapi python-httpx uvicorn",
            "python && pip3 install fastapi httpx uvicorn",
        ],
        Need::Bash => ["bash gawk", "bash gawk", "bash gawk", "bash gawk"],
        Need::Ruby => ["ruby ruby-minitest", "ruby rubygem-minitest", "ruby ruby-minitest", "ruby"],
        Need::Sinatra => [
            "ruby ruby-sinatra ruby-rack-test ruby-minitest",
            "ruby rubygem-sinatra rubygem-rack-test rubygem-minitest",
            "ruby ruby-sinatra ruby-rack-test ruby-minitest",
            "ruby && gem install sinatra rack-test minitest",
        ],
        Need::Go => ["golang-go", "golang", "go", "go"],
        Need::Elixir => ["elixir", "elixir", "elixir", "elixir"],
    }
}

pub fn system_command(packages: Packages) -> String {
    let managers = [
        ("apt-get", "sudo apt-get install"),
        ("dnf", "sudo dnf install"),
        ("pacman", "sudo pacman -S"),
        ("brew", "brew install"),
    ];
    let index = managers.iter().position(|(program, _)| process::on_path(program).is_some()).unwrap_or(0);
    format!("{} {}", managers[index].1, packages[index])
}

/// Fills a folder, or leaves none. It cannot be made elsewhere and moved, since programs remember their prefix.
pub fn fill(folder: &Path, how: impl FnOnce() -> Result<()>) -> Result<()> {
    let parent = folder.parent().context("the data folder has no name")?;
    std::fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))?;
    let lock = std::fs::File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    let _ = std::fs::remove_dir_all(folder);
    how().inspect_err(|_| drop(std::fs::remove_dir_all(folder)))
}

pub fn conda(folder: &Path, packages: &[&str]) -> Result<()> {
    let tool = ["micromamba", "mamba", "conda"].into_iter().find_map(process::on_path);
    let mut command = Command::new(tool.context("none of micromamba, mamba and conda is on the PATH")?);
    text::tell(format_args!("installing {} from conda-forge into {}", packages.join(", "), folder.display()));
    command.args(["create", "-q", "-y", "--override-channels", "-c", "conda-forge", "-p"]).arg(folder).args(packages);
    process::output(&mut command).map(drop)
}

fn pip(folder: &Path, packages: &[&str]) -> Result<()> {
    text::tell(format_args!("installing {} with pip into {}", packages.join(", "), folder.display()));
    let recent = "import sys; sys.exit(sys.version_info < (3, 11) and 'it is older than 3.11')";
    process::output(Command::new("python3").args(["-c", recent]))?;
    process::output(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    process::output(Command::new(folder.join("bin/python3")).args(["-m", "pip", "install", "-q"]).args(packages))
        .map(drop)
}

pub fn install(need: Need) -> Result<()> {
    let folder = &toolchain::folder(&need.to_string())?;
    let from_conda = |packages: &[&str]| fill(folder, || conda(folder, packages));
    match need {
        Need::Python => from_conda(&["python"]),
        Need::FastApi => match fill(folder, || pip(folder, &["fastapi", "httpx", "uvicorn"])) {
            Err(first) => {
                from_conda(&["python", "fastapi", "httpx", "uvicorn"]).or_else(|second| bail!("{first:#}; {second:#}"))
            }
            done => done,
        },
        Need::Bash => from_conda(&["bash", "gawk", "sed", "grep", "coreutils"]),
        Need::Ruby => from_conda(&["ruby"]),
        Need::Sinatra => fill(folder, || {
            conda(folder, &["ruby"])?;
            let mut gem = Command::new(folder.join("bin/gem"));
            process::output(gem.args(["install", "--no-document", "sinatra", "rack-test", "minitest"])).map(drop)
        }),
        Need::Go => from_conda(&["go-nocgo"]),
        Need::Elixir => from_conda(&["elixir"]),
    }
}

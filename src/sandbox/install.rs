//! Installs toolchains into the data folder, with the package managers at hand.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::pack::code::Need;
use crate::{machine, process, text};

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
        Need::Ruby => [
            "ruby ruby-minitest",
            "ruby rubygem-minitest",
            "ruby ruby-minitest",
            "ruby",
        ],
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

    let index = managers
        .iter()
        .position(|(program, _)| process::on_path(program).is_some())
        .unwrap_or(0);
    format!("{} {}", managers[index].1, packages[index])
}

/// Where `dyno setup` puts a toolchain or a server.
pub fn folder(name: &str) -> Result<PathBuf> {
    Ok(machine::data_folder()?.join("toolchains").join(name))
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
    let tool = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(process::on_path);
    let mut command =
        Command::new(tool.context("none of micromamba, mamba and conda is on the PATH")?);
    text::tell(format_args!(
        "installing {} from conda-forge into {}",
        packages.join(", "),
        folder.display()
    ));

    command
        .args([
            "create",
            "-q",
            "-y",
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ])
        .arg(folder)
        .args(packages);

    process::output(&mut command).map(drop)
}

fn pip(folder: &Path, packages: &[&str]) -> Result<()> {
    text::tell(format_args!(
        "installing {} with pip into {}",
        packages.join(", "),
        folder.display()
    ));

    let recent = "import sys; sys.exit(sys.version_info < (3, 11) and 'it is older than 3.11')";
    process::output(Command::new("python3").args(["-c", recent]))?;
    process::output(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    process::output(
        Command::new(folder.join("bin/python3"))
            .args(["-m", "pip", "install", "-q"])
            .args(packages),
    )
    .map(drop)
}

/// conda-forge's packages for a toolchain, and the gems that it lacks.
pub fn from_conda_forge(need: Need) -> (&'static [&'static str], &'static [&'static str]) {
    match need {
        Need::Python => (&["python"], &[]),
        Need::FastApi => (&["python", "fastapi", "httpx", "uvicorn"], &[]),
        Need::Bash => (&["bash", "gawk", "sed", "grep", "coreutils"], &[]),
        Need::Ruby => (&["ruby"], &[]),
        Need::Sinatra => (&["ruby"], &["sinatra", "rack-test"]),
        Need::Go => (&["go-nocgo"], &[]),
        Need::Elixir => (&["elixir"], &[]),
    }
}

pub fn gems(prefix: &Path, gems: &[&str]) -> Result<()> {
    if !gems.is_empty() {
        let ruby = || Command::new(prefix.join("bin/ruby"));
        // conda-forge's gemrc names a folder that only an activated environment searches, and in a bundle the system's.
        let own = process::output(ruby().args(["-e", "print Gem.default_dir"]))?;
        let install = [
            "install",
            "--no-document",
            "--conservative",
            "--install-dir",
            own.trim(),
        ];

        process::output(
            ruby()
                .arg("-x")
                .arg(prefix.join("bin/gem"))
                .args(install)
                .args(gems),
        )?;
    }

    Ok(())
}

pub fn install(need: Need) -> Result<()> {
    let folder = &folder(&need.to_string())?;
    let (packages, own_gems) = from_conda_forge(need);
    let by_conda = || {
        fill(folder, || {
            conda(folder, packages).and_then(|()| gems(folder, own_gems))
        })
    };

    if need != Need::FastApi {
        return by_conda();
    }

    fill(folder, || pip(folder, &packages[1..]))
        .or_else(|first| by_conda().or_else(|second| bail!("{first:#}; {second:#}")))
}

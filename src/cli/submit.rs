//! `dyno submit`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::flags::ModelsFile;
use super::output::say;
use super::{Status, elsewhere};

use crate::run::prepare::Prepared;
use crate::run::{fresh_name, resources};
use crate::text::{quoted_for_shell, tell};
use crate::{jobs, process};

#[derive(clap::Subcommand)]
pub enum Command {
    /// A job array with one shard a task, and a merge job after it
    Slurm {
        /// A plan's file
        plan: PathBuf,
        /// The number of tasks [default: one for each model]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
        shards: Option<u32>,
        /// For the scripts, the logs, the shards and `merged`; every node must see it [default: runs/<timestamp>]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Write the scripts, and submit nothing
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        models: ModelsFile,
        /// Options for sbatch, after --, such as --partition=gpu --gpus=1
        #[arg(last = true, value_name = "SBATCH")]
        sbatch: Vec<String>,
    },
}

/// Slurm reads `%` in a log's name as a pattern.
fn submit(folder: &Path, script: &str, log: &str, options: &[String]) -> Result<String> {
    let mut sbatch = std::process::Command::new("sbatch");
    sbatch.arg("--parsable").arg(format!(
        "--output={}/{log}",
        folder.display().to_string().replace('%', "%%")
    ));

    let said = process::output(sbatch.args(options).arg(folder.join(script)))?;
    let id = said
        .lines()
        .last()
        .unwrap_or_default()
        .split(';')
        .next()
        .unwrap_or_default()
        .trim();

    ensure!(id.parse::<u64>().is_ok(), "sbatch gave no job id: {said}");
    Ok(id.to_owned())
}

/// The options that say who pays and where a job may run, in any of sbatch's spellings.
fn for_merging(options: &[String]) -> Vec<String> {
    const KEPT: [&str; 9] = [
        "--account",
        "--partition",
        "--qos",
        "--time",
        "--reservation",
        "-A",
        "-p",
        "-q",
        "-t",
    ];

    let is_kept = |option: &str| {
        KEPT.contains(&option.split('=').next().unwrap_or_default())
            || option.get(..2).is_some_and(|short| KEPT.contains(&short))
    };
    let kept = (0..options.len()).filter(|&at| {
        is_kept(&options[at]) || (at > 0 && KEPT.contains(&options[at - 1].as_str()))
    });
    kept.map(|at| options[at].clone()).collect()
}

/// `#SBATCH` lines for the cores and the memory, where the user's options ask for neither.
fn resource_requests(prepared: Prepared, options: &[String]) -> Result<String> {
    let names = || {
        options
            .iter()
            .map(|option| option.split('=').next().unwrap_or_default())
    };
    let has_cores = names().any(|name| {
        name.starts_with("-c") || ["--cpus-per-task", "--cpus-per-gpu"].contains(&name)
    });
    let has_memory =
        names().any(|name| ["--mem", "--mem-per-cpu", "--mem-per-gpu"].contains(&name));

    if has_cores && has_memory {
        return Ok(String::new());
    }

    let needed = resources::needed(prepared, &jobs::formats())?;
    let mut lines = String::new();
    if !has_cores {
        // Slurm's CPUs may be hardware threads, and two of one core would count as one core here.
        lines += &format!(
            "#SBATCH --cpus-per-task={}\n#SBATCH --threads-per-core=1\n",
            needed.cores
        );
    }

    if !has_memory {
        lines += &format!("#SBATCH --mem={}M\n", needed.memory_bytes.div_ceil(1 << 20));
    }

    Ok(lines)
}

/// What the two scripts have in common, as words for a shell.
struct Scripts {
    dyno: String,
    folder: String,
    start: String,
}

fn quoted(path: &Path) -> String {
    quoted_for_shell(&path.display().to_string())
}

impl Scripts {
    fn new(folder: &Path) -> Result<Scripts> {
        Ok(Scripts {
            dyno: quoted(&std::env::current_exe()?),
            folder: quoted(folder),
            start: format!("set -eu\ncd {}", quoted(&std::env::current_dir()?)),
        })
    }

    fn task(
        &self,
        plan: &Path,
        count: u32,
        requests: &str,
        models: &ModelsFile,
        offline: bool,
    ) -> String {
        let Scripts {
            dyno,
            folder,
            start,
        } = self;
        let plan = quoted(plan);
        let models: String = models
            .path
            .iter()
            .map(|file| format!(" --models {}", quoted(file)))
            .collect();
        let offline = if offline { " --offline" } else { "" };

        format!(
            r#"#!/bin/sh
#SBATCH --job-name=dyno
#SBATCH --array=1-{count}
#SBATCH --requeue
#SBATCH --open-mode=append
{requests}{start}
shard={folder}/shard-$SLURM_ARRAY_TASK_ID
# A requeued task finds its folder, and goes on.
if [ -e "$shard/manifest.json" ]; then exec {dyno} resume "$shard"{offline}; fi
exec {dyno} sweep {plan} --shard "$SLURM_ARRAY_TASK_ID/{count}" --out "$shard"{models}{offline}
"#
        )
    }

    fn merge(&self) -> String {
        let Scripts {
            dyno,
            folder,
            start,
        } = self;
        format!(
            "#!/bin/sh\n#SBATCH --job-name=dyno-merge\n{start}\nexec {dyno} merge {folder} --out {folder}/merged\n"
        )
    }
}

fn make_folder(out: Option<PathBuf>) -> Result<PathBuf> {
    let folder = std::path::absolute(out.unwrap_or_else(|| Path::new("runs").join(fresh_name())))?;
    ensure!(
        folder
            .read_dir()
            .map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty; choose another --out",
        folder.display()
    );

    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

impl Command {
    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let Command::Slurm {
            plan,
            shards,
            out,
            dry_run,
            models,
            sbatch,
        } = self;
        ensure!(
            dry_run || process::on_path("sbatch").is_some(),
            "sbatch is not on the PATH; run this on a Slurm login node, or give --dry-run"
        );

        let prepared = elsewhere::prepare(&plan, Vec::new(), &models, offline)?;
        let count = shards.unwrap_or(prepared.setup.manifest.models.len() as u32);
        let requests = resource_requests(prepared, &sbatch)?;

        let folder = make_folder(out)?;
        let scripts = Scripts::new(&folder)?;
        std::fs::write(
            folder.join("task.sh"),
            scripts.task(&plan, count, &requests, &models, offline),
        )?;
        std::fs::write(folder.join("merge.sh"), scripts.merge())?;
        if dry_run {
            say(format_args!(
                "wrote task.sh and merge.sh in {}",
                folder.display()
            ))?;
            return Ok(Status::Done);
        }

        let array = submit(&folder, "task.sh", "shard-%a.log", &sbatch)?;

        // A shard with error rows exits with 3, and is merged all the same. Merging needs no GPU.
        let mut options = for_merging(&sbatch);
        options.push(format!("--dependency=afterany:{array}"));
        let merge = submit(&folder, "merge.sh", "merge.log", &options).with_context(|| {
            format!(
                "job {array} runs, but no merge follows it; afterwards run: sh {}/merge.sh",
                scripts.folder
            )
        })?;

        say(format_args!(
            "submitted job {array}, an array of {count}, and job {merge} to merge it"
        ))?;
        tell(format_args!(
            "Results will be in {}",
            folder.join("merged").display()
        ));
        Ok(Status::Done)
    }
}

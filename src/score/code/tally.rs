//! Counts the tests that a harness proves to have passed.

use crate::check::Fault;
use crate::record::Cause;
use crate::record::TestResults;
use crate::sandbox::Ran;
use crate::text::{ending, excerpt};

pub struct Tally {
    declared: Vec<String>,
    /// The harness's own ids of the tests that have begun.
    pub started: Vec<String>,
    /// Each test that has ended, with its fault.
    ended: Vec<(String, Option<Fault>)>,
    /// Why the tests did not all run.
    halt: Option<Fault>,
}

/// Why a process ended before its harness did.
fn early_end(ran: &Ran, seconds: f64) -> Fault {
    if let Some(limit) = ran.limit {
        return Fault::new(
            limit.into(),
            format!("it reached {}", limit.explain(seconds)),
        );
    }

    let panic = ran
        .output
        .lines()
        .find(|line| line.starts_with("panic:") || line.starts_with("fatal error:"));
    let said = ending(panic.unwrap_or(&ran.output), 200);
    let how = ran.status.map_or("by a signal".to_owned(), |status| {
        format!("with status {status}")
    });

    Fault::new(
        Cause::Crash,
        format!(
            "the process ended early, {how}{}{said}",
            if said.is_empty() { "" } else { ": " }
        ),
    )
}

/// What Go's testing package printed about a test.
fn printed_about<'a>(output: &'a str, name: &str) -> &'a str {
    let mut after = output
        .lines()
        .skip_while(|line| !(line.contains("--- FAIL") && line.contains(&format!("/{name} "))));
    after
        .find(|line| !line.contains("--- "))
        .unwrap_or("it failed")
        .trim()
}

impl Tally {
    pub fn new(declared: Vec<String>) -> Tally {
        Tally {
            declared,
            started: Vec::new(),
            ended: Vec::new(),
            halt: None,
        }
    }

    /// Takes in one run, and says whether tests are left that another could reach. Only lines with the
    /// token count. Tests that cannot load are the harness's fault when they are `trusted`.
    pub fn hear(
        &mut self,
        ran: &Ran,
        token: &str,
        seconds: f64,
        trusted: bool,
    ) -> Result<bool, Fault> {
        let mut running: Option<&str> = None;
        for line in ran
            .channel
            .lines()
            .filter_map(|line| line.strip_prefix(token)?.strip_prefix('\t'))
        {
            let mut parts = line.splitn(3, '\t');
            let [kind, name, detail] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            let halt = match kind {
                "start" => {
                    self.started.push(detail.to_owned());
                    running = Some(name);
                    continue;
                }
                // A test's later parts may fail too, but it ends once.
                "pass" | "fail" if running.take_if(|running| *running == name).is_some() => {
                    let detail = if detail.is_empty() {
                        printed_about(&ran.output, name)
                    } else {
                        detail
                    };
                    self.ended.push((
                        name.to_owned(),
                        (kind == "fail").then(|| Fault::wrong(detail.to_owned())),
                    ));
                    continue;
                }
                // A skipped test may end with no start.
                "fail"
                    if self.declared.iter().any(|own| own == name)
                        && self.ended.last().is_none_or(|(last, _)| last != name) =>
                {
                    self.ended
                        .push((name.to_owned(), Some(Fault::wrong(detail.to_owned()))));
                    continue;
                }
                "fail" if self.ended.last().is_none_or(|(last, _)| last != name) => {
                    self.halt = Some(Fault::wrong(format!("the tests' setup failed: {detail}")));
                    continue;
                }
                "done"
                    if trusted
                        && self.started.is_empty()
                        && self.ended.is_empty()
                        && self.halt.is_none() =>
                {
                    return Err(anyhow::anyhow!(
                        "the test framework finds none of the pack's tests; see docs/code.md for their form"
                    )
                    .into());
                }
                "done" => return Ok(false),
                "broken" if trusted => {
                    return Err(anyhow::anyhow!("the pack's tests cannot load: {detail}").into());
                }
                "compile" => Fault::new(
                    Cause::Compile,
                    format!("the code does not compile: {detail}"),
                ),
                "crash" | "broken" => Fault::new(
                    Cause::Crash,
                    format!("the code or its tests do not load: {detail}"),
                ),
                _ => continue,
            };

            self.halt = Some(halt);
            return Ok(false);
        }

        let fault = early_end(ran, seconds);
        match running {
            Some(name) => self.ended.push((name.to_owned(), Some(fault))),
            None => {
                self.halt = Some(Fault {
                    reason: format!("the tests did not run: {}", fault.reason),
                    ..fault
                })
            }
        }

        Ok(running.is_some() && self.ended.len() < self.declared.len())
    }

    /// A declared test passes only if it was reported to. With `generated`, names may differ from the
    /// declared ones, as a model's own tests may be made in loops.
    pub fn conclude(self, generated: bool) -> (TestResults, Option<Fault>) {
        let Tally {
            mut declared,
            ended,
            halt,
            ..
        } = self;

        if generated {
            let unrun = declared.split_off(ended.len().min(declared.len()));
            declared = ended
                .iter()
                .map(|(name, _)| name.clone())
                .chain(unrun)
                .collect();
        }

        let times = |name: &String| declared.iter().filter(|other| *other == name).count();
        let undeclared = ended
            .iter()
            .filter(|(name, fault)| fault.is_some() && times(name) == 0);
        let mut failed: Vec<String> = undeclared.map(|(name, _)| name.clone()).collect();
        let total = declared.len() + failed.len();

        for (index, name) in declared.iter().enumerate() {
            let runs = || ended.iter().filter(|(other, _)| other == name);
            // An inherited test runs more often than it is declared, and must pass each time.
            let misses = runs().filter(|(_, fault)| fault.is_some()).count()
                + times(name).saturating_sub(runs().count());
            let earlier = declared[..index]
                .iter()
                .filter(|other| *other == name)
                .count();
            failed.extend((earlier < misses).then(|| name.clone()));
        }

        let results = TestResults {
            passed: total - failed.len(),
            total,
            failed,
        };
        let first = ended
            .into_iter()
            .filter_map(|(name, fault)| Some((name, fault?)))
            .min_by_key(|(_, fault)| fault.cause == Cause::Wrong);

        let fault = match (first, halt) {
            (Some((name, fault)), _) => Some(Fault {
                reason: format!("{name}: {}", excerpt(&fault.reason, 300)),
                ..fault
            }),
            (None, halt) if total == 0 => return (results, halt),
            (None, halt) => results
                .failed
                .first()
                .map(|name| halt.unwrap_or(Fault::wrong(format!("{name} did not run")))),
        };

        let fault = fault.map(|fault| fault.among(&results));
        (results, fault)
    }
}

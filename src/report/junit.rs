//! Rows as JUnit XML: a suite for each model and job or pack, and a test case for each row.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;

use super::html::escape;
use super::{cells, rows, show};
use crate::folder::Run;
use crate::record::Values;

pub fn write(runs: &[Run], out: &mut dyn Write) -> Result<()> {
    let mut suites: indexmap::IndexMap<String, (Vec<u8>, [usize; 4])> = Default::default();
    for (run, row) in runs.iter().flat_map(|run| rows::all(run).map(move |row| (run, row))) {
        let field = |key: &str| show::field(&row, key);
        let suite = format!(
            "{}: {}",
            show::model(run, &row),
            Some(field("pack")).filter(|pack| !pack.is_empty()).unwrap_or(field("job"))
        );
        let (cases, counts) = suites.entry(suite.clone()).or_default();
        let (kind, element) = match field("outcome").as_str() {
            "pass" | "done" => (0, ""),
            "error" => (2, "error"),
            "pending" => (3, "skipped"),
            // A needle prompt that does not fit is no miss.
            "too_long" if field("job") == "needle" => (3, "skipped"),
            _ => (1, "failure"),
        };
        counts[kind] += 1;
        write!(
            cases,
            r#"    <testcase classname="{}" name="{}" time="{:.3}""#,
            escape(&suite),
            escape(&name(&row)),
            seconds(&row)
        )?;
        let reason = crate::privacy::anonymous(
            &Some(field("reason")).filter(|reason| !reason.is_empty()).unwrap_or(field("cause")),
        );
        match element {
            "" => writeln!(cases, "/>")?,
            "skipped" => writeln!(cases, r#"><skipped message="{}"/></testcase>"#, escape(&reason))?,
            _ => writeln!(
                cases,
                r#"><{element} type="{}" message="{}">{}</{element}></testcase>"#,
                escape(&field("cause")),
                escape(&reason),
                escape(&field("reply"))
            )?,
        }
    }
    for summary in runs.iter().flat_map(cells::all) {
        let name = format!("{}: {}", summary.name(), summary.cell.pack);
        for case in summary.unanswered_cases() {
            let (cases, counts) = suites.entry(name.clone()).or_default();
            counts[2] += 1;
            let error = r#"<error type="no_reply" message="there is no reply to this case"/>"#;
            writeln!(
                cases,
                r#"    <testcase classname="{}" name="{}">{error}</testcase>"#,
                escape(&name),
                escape(case)
            )?;
        }
    }
    for run in runs.iter().filter(|run| !run.state.finished) {
        let name = format!("run {}", run.title_of_folder());
        let (cases, counts) = suites.entry(name.clone()).or_default();
        counts[2] += 1;
        let error = r#"<error type="unfinished" message="the run is unfinished; dyno resume goes on with it"/>"#;
        writeln!(cases, r#"    <testcase classname="{}" name="finished">{error}</testcase>"#, escape(&name))?;
    }
    let counted = |[passed, failed, errors, skipped]: [usize; 4]| {
        format!(
            r#"tests="{}" failures="{failed}" errors="{errors}" skipped="{skipped}""#,
            passed + failed + errors + skipped
        )
    };
    let total = std::array::from_fn(|kind| suites.values().map(|(_, counts)| counts[kind]).sum());
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"dyno\" {}>", counted(total))?;
    for (name, (cases, counts)) in &suites {
        writeln!(out, r#"  <testsuite name="{}" {}>"#, escape(name), counted(*counts))?;
        out.write_all(cases)?;
        writeln!(out, "  </testsuite>")?;
    }
    Ok(writeln!(out, "</testsuites>")?)
}

fn name(row: &Values) -> String {
    let trial =
        row.get("trial").and_then(Value::as_u64).filter(|&trial| trial > 0).map(|trial| format!(", trial {trial}"));
    let role = Some(show::field(row, "role"))
        .filter(|role| !role.is_empty() && role != "grid")
        .map(|role| format!(", {role}"));
    Some(show::item(row)).filter(|item| !item.is_empty()).unwrap_or("all".to_owned())
        + &role.unwrap_or_default()
        + &trial.unwrap_or_default()
}

fn seconds(row: &Values) -> f64 {
    row.get("latency_ms").and_then(Value::as_f64).unwrap_or(0.0) / 1e3
}

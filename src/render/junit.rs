//! Test suites as JUnit XML.

use std::io::Write;

use anyhow::Result;

use super::markup::escape;
use crate::summary::suites::{Status, Suite, Test};

fn counts<'a>(tests: impl Iterator<Item = &'a Test> + Clone) -> String {
    let count = |status| tests.clone().filter(|test| test.status == status).count();
    format!(
        r#"tests="{}" failures="{}" errors="{}" skipped="{}""#,
        tests.clone().count(),
        count(Status::Failed),
        count(Status::Error),
        count(Status::Skipped)
    )
}

fn write_test(suite: &Suite, test: &Test, out: &mut dyn Write) -> Result<()> {
    write!(
        out,
        r#"    <testcase classname="{}" name="{}" time="{:.3}""#,
        escape(&suite.name),
        escape(&test.name),
        test.seconds
    )?;

    let message = escape(&test.message);
    let element = match test.status {
        Status::Passed => return Ok(writeln!(out, "/>")?),
        Status::Skipped => {
            return Ok(writeln!(
                out,
                r#"><skipped message="{message}"/></testcase>"#
            )?);
        }
        Status::Failed => "failure",
        Status::Error => "error",
    };

    let kind = escape(&test.kind);
    let reply = escape(&test.reply);
    Ok(writeln!(
        out,
        r#"><{element} type="{kind}" message="{message}">{reply}</{element}></testcase>"#
    )?)
}

pub fn write(suites: &[Suite], out: &mut dyn Write) -> Result<()> {
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<testsuites name="dyno" {}>"#,
        counts(suites.iter().flat_map(|suite| &suite.tests))
    )?;

    for suite in suites {
        writeln!(
            out,
            r#"  <testsuite name="{}" {}>"#,
            escape(&suite.name),
            counts(suite.tests.iter())
        )?;
        for test in &suite.tests {
            write_test(suite, test, out)?;
        }
        writeln!(out, "  </testsuite>")?;
    }
    Ok(writeln!(out, "</testsuites>")?)
}

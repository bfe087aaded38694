//! What the model is told after a turn.

use super::PREVIEW_CHARS;
use crate::lisp::{
    collections::Map,
    error::Error,
    interpreter::Evaluation,
    print::{cut, preview},
    value::Value,
};

const OUTPUT_CHARS: usize = 512;
const DEFINITIONS_SHOWN: usize = 20;

fn output(run: &Evaluation) -> Option<String> {
    let all = run.printed.join("\n");
    let shown = cut(&all, OUTPUT_CHARS);
    let note = if shown == all {
        ""
    } else {
        "\n(The output was cut. Print less.)"
    };

    (!run.printed.is_empty()).then(|| shown + note)
}

pub fn success(run: &Evaluation, value: &Value) -> String {
    let mut lines =
        vec![output(run).unwrap_or_else(|| format!("user=> {}", preview(value, PREVIEW_CHARS)))];
    for (name, value) in run.changed.iter().take(DEFINITIONS_SHOWN) {
        lines.push(format!(
            ";; {} = {}",
            cut(name, 64),
            preview(value, PREVIEW_CHARS)
        ));
    }

    if run.changed.len() > DEFINITIONS_SHOWN {
        lines.push(format!(
            ";; and {} more definitions",
            run.changed.len() - DEFINITIONS_SHOWN
        ));
    }

    lines.join("\n")
}

pub fn failure(run: &Evaluation, error: &Error, rolled_back: bool) -> String {
    let undone = rolled_back.then(|| "Nothing that this program defined was kept.".to_string());
    output(run)
        .into_iter()
        .chain([format!("Error: {}", error.message)])
        .chain(undone)
        .collect::<Vec<_>>()
        .join("\n")
}

/// A step's id is its number.
pub fn checklist(plan: &[String], done: &Map) -> String {
    let line = |(step, number): (&String, usize)| match done
        .field(&number.to_string())
        .and_then(Value::name)
    {
        Some(summary) => format!("- [x] {number}. {step}: {summary}"),
        None => format!("- [ ] {number}. {step}"),
    };

    plan.iter()
        .zip(1..)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn counter(next: u32, turns: u32) -> String {
    let advice = match turns.saturating_sub(next) {
        0 => "This is the last turn: the program must call (return answer).",
        1 => "One more turn follows this one. Call (return answer) by then.",
        _ => "Call (return answer) when you have it.",
    };
    format!("Turn {next} of {turns}. {advice}")
}

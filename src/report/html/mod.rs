//! A report as one HTML page that needs nothing else.

use std::io::Write;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::json;

use super::cells;
use super::markdown::{Block, Page};
use crate::folder::Run;
use crate::privacy::anonymous;
use crate::record::Answer;
use crate::text::{join, pattern, plain, printable};

/// Outside text, safe in an element and in an attribute, in HTML and in XML.
pub fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// A paragraph's Markdown, which has only emphasis, code, and the escapes of outside text.
fn inline(markdown: &str) -> String {
    let as_entity = |found: &regex::Captures| format!("&#{};", found[1].as_bytes()[0]);
    let text = pattern!(r"\\([[:punct:]])").replace_all(markdown, as_entity).replace('>', "&gt;").replace('<', "&lt;");
    let text = pattern!(r"\*\*(.+?)\*\*").replace_all(&text, "<strong>$1</strong>");
    pattern!(r"`([^`<]+)`").replace_all(&text, "<code>$1</code>").into_owned()
}

fn block(block: &Block, number: usize) -> String {
    match block {
        Block::Heading(level, text) => format!("<h{0} id=\"s{number}\">{1}</h{0}>", level + 1, escape(text)),
        Block::Text(markdown) => format!("<p>{}</p>", inline(markdown)),
        Block::Caption(text) => {
            format!("<p class=\"caption\">{}</p>", escape(text))
        }
        Block::List(items) => {
            format!("<ul>{}</ul>", join(items.iter().map(|item| format!("<li>{}</li>", escape(item))), ""))
        }
        Block::Code(_, text) => format!("<pre>{}</pre>", escape(text)),
        Block::Image { about, svg, .. } => {
            format!("<figure role=\"img\" aria-label=\"{}\">{svg}</figure>", escape(about))
        }
        Block::Table(columns) => {
            let class = |right| if right { " class=\"n\"" } else { "" };
            let head = columns.iter().map(|column| {
                format!("<th scope=\"col\"{}><button>{}</button></th>", class(column.right), escape(&column.title))
            });
            let cell = |title: &str, text: &str| match text.split_once(" (").filter(|_| title == "model") {
                Some((name, settings)) => format!("{} <small>({}</small>", escape(name), escape(settings)),
                None => escape(text),
            };
            let line = |row: usize| {
                let cells = columns
                    .iter()
                    .map(|own| format!("<td{}>{}</td>", class(own.right), cell(&own.title, &own.cells[row])));
                join(cells, "")
            };
            // The terminal's heat map is left out, since its picture follows.
            let is_shaded = |row: usize| {
                columns.first().is_some_and(|first| first.title == "depth" && first.cells[row].ends_with('%'))
            };
            let rows = (0..columns.first().map_or(0, |column| column.cells.len()))
                .filter(|&row| !is_shaded(row))
                .map(|row| format!("<tr>{}</tr>", line(row)));
            format!(
                "<div class=\"scroll\"><table class=\"sorts\"><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>",
                join(head, ""),
                join(rows, "\n")
            )
        }
    }
}

/// Each case and needle row, as indices into a list of texts, since most texts repeat.
fn results(runs: &[Run]) -> serde_json::Value {
    let (mut texts, mut rows) = (IndexSet::<String>::new(), Vec::<[usize; 9]>::new());
    let mut add = |row: [String; 9]| rows.push(row.map(|text| texts.insert_full(text).0));
    let said = |answer: Option<&Answer>| {
        let done = answer.and_then(Answer::completion);
        let earlier = done.into_iter().flat_map(|done| &done.turns).map(|turn| {
            let calls = join(turn.calls.iter().map(|call| format!("\n{} {}", call.name, call.arguments)), "");
            format!(
                "{}{calls}\n\n── feedback ──\n{}\n\n── next turn ──\n",
                turn.reply,
                turn.feedback.as_deref().unwrap_or_default()
            )
        });
        [
            done.and_then(|done| done.thinking.clone()).unwrap_or_default(),
            earlier.chain(done.map(|done| done.reply.clone())).collect(),
        ]
    };
    for run in runs {
        for summary in cells::all(run) {
            let (name, pack) = (summary.name(), run.setup.pack(&summary.cell.pack));
            for item in &summary.items {
                let preface = item.reply.answer.completion().and_then(|done| done.preface.as_deref());
                let messages =
                    pack.map(|pack| pack.messages(item.case, summary.cell.variant.as_deref())).unwrap_or_default();
                let prompt = join(
                    crate::dialogue::with_preface(messages, preface).iter().map(|message| plain(&message["content"])),
                    "\n\n",
                );
                let reason = item
                    .verdict
                    .and_then(|verdict| verdict.reason.as_deref())
                    .or(super::rows::unjudged(Some(&item.reply.answer)).2);
                let ([thinking, reply], trial) = (said(Some(&item.reply.answer)), item.reply.trial.to_string());
                let reason = anonymous(reason.unwrap_or_default());
                add([
                    name.clone(),
                    summary.cell.pack.clone(),
                    item.case.id.to_string(),
                    trial,
                    item.outcome.to_string(),
                    reason,
                    prompt,
                    thinking,
                    reply,
                ]);
            }
        }
        let mut needles: Vec<_> = run.state.needles.values().collect();
        needles.sort_by_key(|record| &record.head.order);
        for record in needles {
            let (spot, (outcome, _, reason)) = (&record.spot, super::rows::unjudged(record.answer.as_ref()));
            let place = format!(
                "{} at {}",
                crate::text::tokens(spot.length),
                spot.depth.map_or("no depth".to_owned(), |depth| format!("{depth}%"))
            );
            let asked = record.planted.as_ref().map(|planted| {
                format!("… {} …\n\n{}", planted.needle.as_deref().unwrap_or_default(), planted.question)
            });
            let outcome = record.score.map_or(outcome, crate::record::Outcome::of_score).to_string();
            let why = record.retrieval.map_or_else(|| anonymous(reason.unwrap_or_default()), |found| found.to_string());
            let ([thinking, reply], name) =
                (said(record.answer.as_ref()), run.title(&record.head.model, &record.head.axes));
            add([
                name,
                format!("needles, {}", spot.task),
                place,
                spot.trial.to_string(),
                outcome,
                why,
                asked.unwrap_or_default(),
                thinking,
                reply,
            ]);
        }
    }
    json!({"texts": texts.into_iter().collect::<Vec<_>>(), "rows": rows})
}

pub fn write(page: &Page, runs: &[Run], out: &mut dyn Write) -> Result<()> {
    let blocks = || page.blocks().iter().enumerate();
    // With several runs, the contents list the runs and not each of their parts.
    let first_run = blocks().position(|(_, block)| matches!(block, Block::Heading(1, _))).unwrap_or(usize::MAX);
    let links = blocks().filter_map(|(number, block)| match block {
        Block::Heading(level, text) if *level == 1 || number < first_run => {
            Some(format!("<a href=\"#s{number}\">{}</a>", escape(text)))
        }
        _ => None,
    });
    // With every `<` escaped, no text can end the script element.
    let data = results(runs).to_string().replace('<', "\\u003c");
    let parts = [
        ("style", include_str!("style.css").to_owned()),
        ("links", join(links, "\n")),
        ("body", join(blocks().map(|(number, own)| block(own, number)), "\n")),
        ("data", data),
        ("script", include_str!("script.js").to_owned()),
    ];
    let mut rest = include_str!("page.html");
    for (name, part) in parts {
        let (before, after) = rest.split_once(&format!("{{{{{name}}}}}")).unwrap_or((rest, ""));
        write!(out, "{before}{part}")?;
        rest = after;
    }
    Ok(out.write_all(rest.as_bytes())?)
}

//! `dyno prompt`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::Status;
use super::flags::{Given, Models, Takes};
use super::output::{self, Format, Output};
use crate::engine::Workers;
use crate::generate::tools::TOOLS;
use crate::generate::{Prompter, effort};
use crate::options::{Options, PromptOptions};
use crate::pack::Pack;

use crate::{chat, input, model, text};

#[derive(clap::Args)]
pub struct Args {
    /// A user message
    #[arg(conflicts_with_all = ["messages", "pack"])]
    text: Option<String>,
    /// A JSON list of {"role": ..., "content": ...}, or an object with `messages` and `tools`
    #[arg(long, value_name = "FILE.json", conflicts_with = "pack")]
    messages: Option<PathBuf>,
    /// The pack that holds --case; with no model, only its messages are shown
    #[arg(long, requires = "case")]
    pack: Option<String>,
    /// A case of --pack
    #[arg(long, requires = "pack")]
    case: Option<String>,
    /// A variant of --pack [default: its first]
    #[arg(long, requires = "pack")]
    variant: Option<String>,
    /// Read this text as the model's reply, and show the tool calls that are found in it
    #[arg(long, value_name = "FILE")]
    read_reply: Option<PathBuf>,
    #[command(flatten)]
    models: Models,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Given<Args>,
}

impl Takes for Args {
    fn sets() -> Options {
        Options::default().with::<PromptOptions>()
    }
}

/// With the tools that the file offers.
fn read_messages(path: &Path) -> Result<(Vec<Value>, Option<Value>)> {
    let value: Value = serde_json::from_str(&input::read_text(path, input::FILE_LIMIT)?)
        .with_context(|| format!("{} is not valid JSON", path.display()))?;
    let list = value
        .get("messages")
        .unwrap_or(&value)
        .as_array()
        .filter(|list| list.iter().all(|message| message["role"].is_string()));

    let messages = list.cloned().with_context(|| {
        format!(
            r#"{} must hold a list such as [{{"role": "user", "content": "hi"}}]"#,
            path.display()
        )
    })?;

    let tools = value
        .get(TOOLS)
        .map(crate::pack::tools::normalized)
        .transpose();
    Ok((
        messages,
        tools.with_context(|| format!("{}: `tools`", path.display()))?,
    ))
}

impl Args {
    /// With the tools that it offers.
    fn conversation(&self) -> Result<(Vec<Value>, Option<Value>)> {
        match (
            &self.messages,
            self.pack.as_ref().zip(self.case.as_ref()),
            &self.text,
        ) {
            (Some(path), ..) => read_messages(path),
            (_, Some((pack, case)), _) => {
                let pack = Pack::open(pack, Path::new(""))?;
                let names = || pack.variant_names();
                if let Some(name) = self
                    .variant
                    .as_ref()
                    .filter(|name| names().all(|known| known != *name))
                {
                    bail!(
                        "--variant: there is no variant `{name}`; {}",
                        text::suggestion(name, names())
                    );
                }

                let case = pack.case(case)?;
                let messages = pack.messages(case, self.variant.as_deref().or(names().next()));
                Ok((messages, case.tools.as_deref().cloned()))
            }
            (.., text) => Ok((
                vec![chat::message("user", text.as_deref().unwrap_or("Hello."))],
                None,
            )),
        }
    }

    fn show_messages(&self, messages: &[Value]) -> Result<Status> {
        let with_role = |message: &Value| {
            format!(
                "[{}]\n{}",
                text::plain(&message["role"]),
                text::plain(&message["content"])
            )
        };

        match self.output.format {
            Format::Md => output::say(text::join(messages.iter().map(with_role), "\n\n"))?,
            Format::Json | Format::Jsonl => output::say(json!({"messages": messages}))?,
            _ => bail!("`dyno prompt` prints text, or with -o json the messages"),
        }
        Ok(Status::Done)
    }

    pub(super) fn run(self, offline: bool) -> Result<Status> {
        let (messages, tools) = self.conversation()?;
        let options: PromptOptions = self.flags.0.get();
        let efforts = options.efforts();
        let labels = self.models.named();
        ensure!(
            labels.len() <= 1 && efforts.len() <= 1,
            "`dyno prompt` shows one prompt; give one model and at most one --effort"
        );

        let asks_for_template =
            options.template.is_some() || !efforts.is_empty() || self.read_reply.is_some();
        if self.pack.is_some() && labels.is_empty() && !asks_for_template {
            return self.show_messages(&messages);
        }

        let label = labels.first().map_or(model::STARTER, String::as_str);
        let mut entry = self
            .models
            .file
            .load(Path::new(""))?
            .resolve(label, Path::new(""))?;
        if let Some(path) = &options.template {
            entry.template = Some(input::read_text(&path.0, input::FILE_LIMIT)?);
        }

        let level = effort::for_template(efforts.first().copied(), &entry.effort)?;

        let identity = model::identify(&model::provide(&entry.source, offline)?, &entry)?;
        let mut prompter = Prompter::open(label, &entry, &identity, &options, &Workers::default())?;
        let mut values = (*level.values).clone();
        values.extend(tools.map(|tools| (TOOLS.to_owned(), tools)));
        let rendered = prompter.render(&messages, &values, level.closed)?;

        if let Some(path) = &self.read_reply {
            let reply = input::read_text(path, input::FILE_LIMIT)?;
            let turn = prompter.read_reply(&values, rendered.thinking, &reply)?;
            let calls = turn
                .calls
                .iter()
                .map(|call| json!({"name": call.name, "arguments": call.arguments}));
            let calls = Value::from_iter(calls);
            output::say(
                json!({"thinking": turn.reasoning, "reply": turn.content, "tool_calls": calls}),
            )?;
            return Ok(Status::Done);
        }

        let parts = rendered.parts;
        let prompt = parts.concat();
        let token_ids = prompter.tokenize(vec![parts])?.concat();

        output::print(|out| match self.output.format {
            Format::Md if std::io::stdout().is_terminal() => {
                Ok(writeln!(out, "{}", text::printable(&prompt))?)
            }
            Format::Md => Ok(out.write_all(prompt.as_bytes())?),
            Format::Json | Format::Jsonl => {
                let marks = prompter
                    .marks
                    .as_ref()
                    .map(|marks| json!({"open": marks.open, "close": marks.close}));
                Ok(writeln!(
                    out,
                    "{}",
                    json!({"text": prompt, "token_ids": token_ids, "thinking_marks": marks})
                )?)
            }
            _ => bail!("`dyno prompt` prints text, or with -o json its token ids too"),
        })?;

        Ok(Status::Done)
    }
}

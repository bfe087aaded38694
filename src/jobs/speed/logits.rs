//! Has a GPU's logits compared with the CPU's, so that the speed of a wrong answer is marked.

use anyhow::{Result, bail};

use crate::chat;
use crate::engine::protocol::{Call, Output, Text};
use crate::options::{Devices, Settings};
use crate::progress::Progress;
use crate::record::{Agreement, DeviceKind, JsonObject, Test, Token};
use crate::run::Subject;

/// The logits are compared on this exchange, since some chat models are unstable on text outside their template.
const QUESTION: &str = "A ferry leaves at seven with 348 crates, and unloads 120 at the first island and half of the \
    rest at the second. How many are still aboard? Explain in plain words.";
const ANSWER: &str = "After the first island the ferry has 348 - 120 = 228 crates. It then unloads half of those, \
    so the other half stays on the ferry, and 114 crates are still aboard when it sails on.";

fn templated_exchange(subject: &Subject) -> Result<Vec<Token>> {
    let mut prompter = subject.prompter()?;
    let mut parts = prompter
        .render(&[chat::message("user", QUESTION)], &JsonObject::new(), true)?
        .parts;
    parts.push(ANSWER.to_owned());
    Ok(prompter.tokenize(vec![parts])?.concat())
}

/// Speed is measured on base models too, and on those whose template cannot be used.
fn bare_exchange(subject: &Subject) -> Result<Vec<Token>> {
    let (mut worker, vocabulary) = subject.run.workers.open(&subject.identity()?.path)?;
    let text = Text {
        parts: vec![format!("{QUESTION}\n\n{ANSWER}")],
        continues: false,
    };
    let start = vocabulary.bos.filter(|_| vocabulary.add_bos);

    Ok(start
        .into_iter()
        .chain(worker.tokenize(vec![text])?.concat())
        .collect())
}

/// None where the model runs on the CPU anyway.
pub fn compare_with_cpu(
    subject: &Subject,
    settings: &Settings,
    test: Test,
) -> Result<Option<Agreement>> {
    let has_gpu = subject
        .run
        .setup
        .manifest
        .devices
        .iter()
        .any(|device| device.kind != DeviceKind::Cpu);
    if settings.offload.device == Devices::Cpu || !has_gpu {
        return Ok(None);
    }

    let _progress = Progress::start(format!(
        "{}: comparing logits with the CPU's",
        subject.name()
    ));
    let (mut worker, _) = subject.run.workers.open(&subject.identity()?.path)?;
    let tokens = templated_exchange(subject).or_else(|_| bare_exchange(subject));

    match tokens.and_then(|tokens| {
        worker.ask(&Call::Agree {
            settings: settings.clone(),
            test,
            tokens,
        })
    }) {
        Ok(Output::Agreement(agreement)) => Ok(Some(agreement)),
        Ok(other) => bail!("the worker gave {other:?}"),
        Err(error) => {
            subject.note(format!(
                "its logits could not be compared with the CPU's: {error:#}"
            ))?;
            Ok(None)
        }
    }
}

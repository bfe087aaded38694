//! The parent's end of a worker process.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::rc::Rc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, bail};

use super::protocol::{
    Call, CallFormat, Description, Event, LongestContext, Output, ParsedTurn, Reading, Text,
    Vocabulary, WorkSize,
};
use crate::options::Settings;
use crate::record::{Memory, Test, Token};

/// The worker died or had to be stopped, as opposed to refusing a call.
#[derive(Debug)]
pub struct Crash(String);

impl std::fmt::Display for Crash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Crash {}

/// A line with no end is the last thing that a dying worker wrote, and gives None.
fn read_event(line: &[u8]) -> Option<Result<Event, Crash>> {
    let line = line.strip_suffix(b"\n")?;
    Some(serde_json::from_slice(line).map_err(|error| {
        let line = crate::text::excerpt(&String::from_utf8_lossy(line), 120);
        Crash(format!(
            "the worker wrote a line that cannot be parsed ({error}): {line}; this is a fault of dyno or of a driver"
        ))
    }))
}

struct Process {
    child: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
    last_words: Option<JoinHandle<VecDeque<String>>>,
}

impl Process {
    fn start() -> Result<Process> {
        let mut child = crate::process::helper(super::WORKER_COMMAND)?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start a worker process")?;
        let input = child.stdin.take().context("no pipe")?;
        let output = child.stdout.take().context("no pipe")?;
        let errors = BufReader::new(child.stderr.take().context("no pipe")?);

        let last_words = std::thread::spawn(move || {
            let mut lines = VecDeque::new();
            for line in errors.split(b'\n').map_while(Result::ok) {
                let line = String::from_utf8_lossy(&line).into_owned();
                if super::log::verbose() {
                    crate::text::tell(&line);
                }
                lines.push_back(line);
                lines.drain(..lines.len().saturating_sub(50));
            }
            lines
        });

        Ok(Process {
            child,
            input: BufWriter::new(input),
            output: BufReader::new(output),
            last_words: Some(last_words),
        })
    }

    fn send(&mut self, call: &Call) -> std::io::Result<()> {
        serde_json::to_writer(&mut self.input, call)?;
        self.input.write_all(b"\n")?;
        self.input.flush()
    }

    /// None when the worker has gone.
    fn receive(&mut self) -> Option<Result<Event, Crash>> {
        let mut line = Vec::new();
        self.output.read_until(b'\n', &mut line).ok()?;
        read_event(&line)
    }

    fn crash(mut self) -> Crash {
        let _ = self.child.kill();
        let status = self
            .child
            .wait()
            .map_or_else(|error| error.to_string(), |status| status.to_string());
        let lines = self
            .last_words
            .take()
            .and_then(|thread| thread.join().ok())
            .unwrap_or_default();
        let telling = |line: &&String| {
            ["GGML_", "what():", "fatal", "panicked", "error"]
                .iter()
                .any(|word| line.contains(word))
        };
        let said = lines.iter().rev().find(telling).or(lines.back());

        // An assertion starts with the path of the source file on the build machine.
        let said = said.map(|line| {
            line.rsplit_once("llama.cpp/")
                .map_or(line.as_str(), |(_, rest)| rest)
        });

        Crash(match said {
            _ if status.contains("SIGKILL") => {
                "the worker was killed, most often for lack of memory; lower -c or --parallel"
                    .to_owned()
            }
            Some(line) => format!(
                "llama.cpp crashed ({status}): {}; check the model file, or see its log with --verbose",
                line.trim()
            ),
            None => format!(
                "llama.cpp crashed ({status}); check the model file, or see its log with --verbose"
            ),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Default)]
struct Connection {
    model: Option<PathBuf>,
    process: Option<Process>,
}

/// A worker that starts on first use, and again after a crash. Its clones reach the same process.
#[derive(Clone, Default)]
pub struct Worker(Rc<RefCell<Connection>>);

/// Keeps the worker of the model in use, so that its weights stay loaded from one job to the next.
#[derive(Default)]
pub struct Workers(RefCell<Option<(Worker, Vocabulary)>>);

impl Workers {
    pub fn open(&self, model: &Path) -> Result<(Worker, Vocabulary)> {
        let kept = self
            .0
            .take()
            .filter(|(worker, _)| worker.0.borrow().model.as_deref() == Some(model));
        let opened = kept.map_or_else(|| Worker::open(model), Ok)?;
        self.0.replace(Some(opened.clone()));
        Ok(opened)
    }

    /// Frees the memory that the last model holds.
    pub fn close(&self) {
        self.0.take();
    }
}

/// Takes the one kind of output that a call gives.
macro_rules! output {
    ($kind:ident, $output:expr) => {
        match $output {
            Output::$kind(value) => Ok(value),
            other => bail!("the worker gave {other:?}"),
        }
    };
}

impl Worker {
    pub fn open(model: &Path) -> Result<(Worker, Vocabulary)> {
        let mut worker = Worker::default();
        let vocabulary = output!(Vocabulary, worker.ask(&Call::Open(model.to_owned()))?);
        worker.0.borrow_mut().model = Some(model.to_owned());
        vocabulary.map(|vocabulary| (worker, vocabulary))
    }

    /// Makes a call, and hands its events to `listen` as they come.
    pub fn stream(
        &mut self,
        call: &Call,
        listen: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<Output> {
        let running = self.0.borrow_mut().process.take();
        let Some(mut process) = running else {
            self.0.borrow_mut().process = Some(Process::start()?);
            let model = self.0.borrow().model.clone();
            if let Some(model) = model {
                self.ask(&Call::Open(model))?;
            }
            return self.stream(call, listen);
        };

        if process.send(call).is_err() {
            return Err(process.crash().into());
        }

        let result = loop {
            let Some(event) = process.receive() else {
                return Err(process.crash().into());
            };
            match event? {
                Event::Done(output) => break Ok(output),
                Event::Failed(reason) => break Err(anyhow::anyhow!(reason)),
                event => listen(event)?,
            }
        };

        self.0.borrow_mut().process = Some(process);
        result
    }

    pub fn ask(&mut self, call: &Call) -> Result<Output> {
        self.stream(call, &mut |_| Ok(()))
    }

    pub fn describe() -> Result<Description> {
        output!(Description, Worker::default().ask(&Call::Describe)?)
            .map(|description| *description)
    }

    pub fn tokenize(&mut self, texts: Vec<Text>) -> Result<Vec<Vec<Token>>> {
        output!(Tokens, self.ask(&Call::Tokenize(texts))?)
    }

    pub fn tokenize_plain(&mut self, texts: Vec<Text>) -> Result<Vec<Vec<Token>>> {
        output!(Tokens, self.ask(&Call::TokenizePlain(texts))?)
    }

    pub fn hash_vocabulary(&mut self) -> Result<String> {
        output!(Hash, self.ask(&Call::HashVocabulary)?)
    }

    /// Gives the number of tokens that were evaluated.
    pub fn read(
        &mut self,
        reading: Reading,
        listen: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<u64> {
        output!(Evaluated, self.stream(&Call::Read(reading), listen)?)
    }

    pub fn size_reading(&mut self, reading: Reading) -> Result<WorkSize> {
        output!(WorkSize, self.ask(&Call::SizeReading(reading))?).map(|size| *size)
    }

    /// `opened` is whether the prompt left the thinking open.
    pub fn parse_turn(
        &mut self,
        format: CallFormat,
        opened: bool,
        text: &str,
    ) -> Result<ParsedTurn> {
        let call = Call::ParseTurn {
            format,
            opened,
            text: text.to_owned(),
        };
        output!(Turn, self.ask(&call)?).map(|turn| *turn)
    }

    pub fn suits_draft(&mut self, draft: &Path) -> Result<bool> {
        output!(Suits, self.ask(&Call::SuitsDraft(draft.to_owned()))?)
    }

    pub fn spell(&mut self, tokens: Vec<Token>) -> Result<Vec<Vec<u8>>> {
        output!(Pieces, self.ask(&Call::Spell(tokens))?)
    }

    pub fn size_test(&mut self, settings: &Settings, test: Test) -> Result<Memory> {
        output!(
            Memory,
            self.ask(&Call::SizeTest {
                settings: settings.clone(),
                test
            })?
        )
        .map(|memory| *memory)
    }

    pub fn longest_context(
        &mut self,
        settings: Settings,
        contexts: Vec<u32>,
    ) -> Result<LongestContext> {
        output!(
            LongestContext,
            self.ask(&Call::LongestContext { settings, contexts })?
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_cannot_be_parsed_is_called_that_and_a_torn_one_is_the_workers_end() {
        let said = read_event(b"{\"progress\": null}\n")
            .unwrap()
            .unwrap_err()
            .to_string();
        assert!(
            said.contains("cannot be parsed")
                && said.contains("progress")
                && !said.contains("memory"),
            "{said}"
        );

        assert!(read_event(b"{\"progr").is_none() && read_event(b"").is_none());
        assert!(matches!(
            read_event(b"{\"progress\": 0.5}\n"),
            Some(Ok(Event::Progress(0.5)))
        ));
    }
}

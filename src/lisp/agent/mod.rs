//! The dialogue: each reply is a program, answered with feedback or a verdict. It depends on the replies alone.

mod answer;
mod extract;
mod feedback;
mod shape;

use std::sync::Arc;

use shape::Shape;

use super::{
    collections::Map,
    error::Error,
    interpreter::{End, Evaluation, Interpreter},
    machine::Turns,
    print::{Style, abbreviate, cut, preview},
    value::Value,
    world::World,
};

const PREVIEW_CHARS: usize = 250;

#[derive(Clone, Debug)]
pub struct Task {
    pub expected: serde_json::Value,
    /// If not, every list compares as a multiset.
    pub ordered: bool,
    /// With one, the program's last value is its answer.
    pub turns: u32,
    pub plan: Vec<String>,
}

impl Task {
    /// The type of the answer, in words that give none of it away.
    pub fn returns(&self) -> String {
        Shape::of(&self.expected).to_string()
    }

    pub fn checklist(&self) -> String {
        feedback::checklist(&self.plan, &Map::default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub program: Option<String>,
    /// What the history keeps of the reply.
    pub kept: String,
    pub error: Option<Error>,
    pub tool_calls: u32,
    pub next: Next,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// The next user message.
    Feedback(String),
    Right,
    /// What was given and what was expected.
    Wrong(String),
    GaveUp(String),
    OutOfTurns,
    /// The definitions outgrew their limit.
    Aborted(String),
}

pub struct Agent {
    task: Task,
    interpreter: Interpreter,
    used: u32,
}

impl Agent {
    pub fn new(world: Arc<World>, task: Task) -> Self {
        Self {
            task,
            interpreter: Interpreter::new(world),
            used: 0,
        }
    }

    pub fn turn(&mut self, reply: &str) -> Turn {
        self.used = self.used.saturating_add(1);
        match extract::program(reply) {
            Ok(program) => {
                let run = self.interpreter.run(
                    &program,
                    Turns {
                        used: self.used,
                        left: Some(self.left()),
                    },
                );
                let (error, next) = self.judge(&run);
                let kept = format!("```clojure\n{program}\n```");

                Turn {
                    program: Some(program),
                    kept,
                    error,
                    tool_calls: run.tool_calls,
                    next,
                }
            }
            Err(error) => {
                let next = self.proceed(format!("Error: {}", error.message));
                Turn {
                    program: None,
                    kept: reply.into(),
                    error: Some(error),
                    tool_calls: 0,
                    next,
                }
            }
        }
    }

    fn left(&self) -> u32 {
        self.task.turns.saturating_sub(self.used)
    }

    fn judge(&self, run: &Evaluation) -> (Option<Error>, Next) {
        let single_shot = self.task.turns <= 1;
        match &run.end {
            End::Value(value) | End::Returned(value) if single_shot => (None, self.verdict(value)),
            End::Value(value) => (None, self.proceed(feedback::success(run, value))),
            End::Returned(value) => match self.mistyped(value) {
                Some(error) => (
                    Some(error.clone()),
                    self.proceed(feedback::failure(run, &error, false)),
                ),
                None => (None, self.verdict(value)),
            },
            End::Error(error) => (
                Some(error.clone()),
                self.proceed(feedback::failure(run, error, true)),
            ),
            End::Failed(reason) => (
                None,
                Next::GaveUp(abbreviate(reason, Style::Plain, PREVIEW_CHARS)),
            ),
            End::Overfull(error) => (Some(error.clone()), Next::Aborted(error.message.clone())),
        }
    }

    fn mistyped(&self, value: &Value) -> Option<Error> {
        let shape = Shape::of(&self.task.expected);
        let problems = shape.problems(value, self.task.ordered);
        (!problems.is_empty()).then(|| {
            let got = preview(value, PREVIEW_CHARS);
            Error::new(
                "return_type",
                format!(
                    "return needs {shape}, but got {got}\n- {}",
                    problems.join("\n- ")
                ),
            )
        })
    }

    fn verdict(&self, value: &Value) -> Next {
        let Task {
            expected, ordered, ..
        } = &self.task;
        if !value.is_nil() && answer::matches(value, expected, *ordered) {
            return Next::Right;
        }

        let expected = cut(&expected.to_string(), PREVIEW_CHARS);
        Next::Wrong(format!(
            "got {}, expected {expected}",
            preview(value, PREVIEW_CHARS)
        ))
    }

    fn proceed(&self, report: String) -> Next {
        if self.left() == 0 {
            return Next::OutOfTurns;
        }

        let checklist = feedback::checklist(&self.task.plan, &self.interpreter.memory.steps_done);
        let parts = [
            report,
            checklist,
            feedback::counter(self.used + 1, self.task.turns),
        ];

        Next::Feedback(
            parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join("\n\n"),
        )
    }
}

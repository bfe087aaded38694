//! The interpreter as a person uses it, one entry at a time.

use std::sync::Arc;

use super::{
    interpreter::{End, Interpreter},
    limits::HEAP_BYTES,
    machine::Turns,
    print::{Style, preview, print},
    reader::ends_too_soon,
    world::World,
};

pub struct Repl(Interpreter);

impl Repl {
    pub fn new(world: Arc<World>) -> Self {
        Self(Interpreter::new(world))
    }

    /// The lines that the program printed, and its value in full or its error.
    pub fn eval(&mut self, program: &str) -> (Vec<String>, Result<String, String>) {
        let run = self.0.run(program, Turns::default());
        let result = match run.end {
            End::Value(value) | End::Returned(value) => print(&value, Style::Readable, HEAP_BYTES)
                .map_err(|_| {
                    format!(
                        "the value takes more than {HEAP_BYTES} bytes to print; take a part of it"
                    )
                }),
            End::Failed(reason) => Err(format!("the program gave up: {}", preview(&reason, 250))),
            End::Error(error) | End::Overfull(error) => Err(error.message),
        };

        (run.printed, result)
    }
}

/// Whether the text ends inside a bracket or a string, so that more lines may complete it.
pub fn is_incomplete(text: &str) -> bool {
    ends_too_soon(text)
}

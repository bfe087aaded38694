//! PTC-Lisp, a small and safe Clojure subset, and the dialogue in which a model writes it.

mod agent;
mod arguments;
mod builtins;
mod code;
mod collections;
mod compile;
mod destructure;
mod error;
mod eval;
mod hints;
mod interpreter;
mod limits;
mod machine;
mod number;
mod order;
mod print;
mod reader;
mod regex;
mod repl;
#[cfg(test)]
mod tests;
mod tools;
mod value;
mod world;

pub use agent::{Agent, Next, Task};
pub use repl::{Repl, is_incomplete};
pub use world::World;

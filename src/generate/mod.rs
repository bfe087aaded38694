//! Generators: whatever turns requests into completions.

pub mod effort;
mod ending;
mod endpoint;
mod generator;
mod local;
mod prompter;
mod reader;
mod sampling;
pub mod saved;
pub mod tools;

pub use effort::Level;
pub use endpoint::{Remote, ServerTokens, Streamed, Text};
pub use generator::{Generator, Prompt, Request, Update};
pub use local::Local;
pub use prompter::{Prompter, Thinking};
pub use reader::{ReadUpdate, Reader};
pub use sampling::{Decoding, SamplingRules};

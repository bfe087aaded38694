//! dyno measures which local language model is good enough for a job, and how fast it is.
//!
//! The product is the command line and its files; this library only holds the program.

mod bundle;
mod chat;
mod cli;
mod database;
mod dialogue;
mod digest;
mod engine;
mod folder;
mod generate;
mod http;
mod input;
mod lisp;
mod machine;
mod model;
mod needle;
mod pack;
mod plan;
mod privacy;
mod process;
mod progress;
mod record;
mod report;
mod run;
mod sandbox;
mod score;
mod speed;
mod stats;
mod text;

pub use cli::main;

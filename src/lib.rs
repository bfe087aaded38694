//! dyno measures which local language model is good enough for a job, and how fast it is.
//!
//! The product is the command line and its files; this library only holds the program.

mod bundle;
mod chat;
mod check;
mod choose;
mod cli;
mod database;
mod dialogue;
mod digest;
mod engine;
mod folder;
mod generate;
mod http;
mod input;
mod jobs;
mod lisp;
mod machine;
mod model;
mod options;
mod pack;
mod page;
mod plan;
mod privacy;
mod process;
mod progress;
mod record;
mod render;
mod run;
mod sandbox;
mod score;
mod stats;
mod summary;
mod text;
mod words;

pub use cli::main;

//! The command line: parse, call the library, print.

mod bundle;
mod choose;
mod command;
mod completions;
mod diff;
mod doctor;
mod elsewhere;
mod ending;
mod flags;
mod grade;
mod help;
mod import;
mod lisp;
mod measure;
mod merge;
mod model;
mod output;
mod pack;
mod prompt;
mod published;
mod report;
mod resume;
mod score;
mod setup;
mod show;
mod spelling;
mod status;
mod submit;
mod view;

pub use command::main;
use status::Status;

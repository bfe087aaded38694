//! The command line, end to end.

mod effort;
mod endpoints;
mod faults;
mod import_tables;
mod models;
mod needles;
mod packs;
mod prompts;
mod scheduler;
mod scoring;
mod speed;
mod starter_model;
mod statistics;
mod support;
mod sweeps;

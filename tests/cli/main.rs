//! The command line, end to end.

mod cassandra;
mod cluster;
mod code;
mod dialogues;
mod effort;
mod endpoints;
mod engine;
mod faults;
mod formats;
mod import_tables;
mod models;
mod needles;
mod packs;
mod postgres;
mod prompts;
mod publishing;
mod reference;
mod rubrics;
mod sandbox;
mod scheduler;
mod scoring;
mod speed;
mod starter_model;
mod statistics;
mod support;
mod sweeps;

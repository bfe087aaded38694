//! A model's whole prediction after some bytes, from an empty cache: what the figures are checked against.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::Place;

pub struct Oracle {
    worker: Child,
    events: BufReader<ChildStdout>,
}

impl Oracle {
    pub fn of(place: &Place, model: &str) -> Oracle {
        let mut worker = Command::new(env!("CARGO_BIN_EXE_dyno"))
            .arg("__worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();

        let events = BufReader::new(worker.stdout.take().unwrap());
        let mut oracle = Oracle { worker, events };
        oracle.ask(json!({"open": place.path(model)}));
        oracle
    }

    fn ask(&mut self, call: Value) -> Value {
        writeln!(self.worker.stdin.as_mut().unwrap(), "{call}").unwrap();
        let mut line = String::new();
        self.events.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["done"].take()
    }

    /// A tiny model's tokens are bytes.
    pub fn log_probabilities(&mut self, before: &[u8]) -> Vec<f64> {
        let logits: Vec<f64> =
            serde_json::from_value(self.ask(json!({"logits": before}))["logits"].take()).unwrap();
        let total: f64 = logits.iter().map(|logit| logit.exp()).sum();
        logits.iter().map(|logit| logit - total.ln()).collect()
    }

    /// Of `text[start..]`, after all that comes before it.
    pub fn log_probability_of(&mut self, text: &[u8], start: usize) -> f64 {
        let places = start..text.len();
        places
            .map(|at| self.log_probabilities(&text[..at])[text[at] as usize])
            .sum()
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        self.worker.kill().unwrap();
        self.worker.wait().unwrap();
    }
}

//! The bytes of a model's weights that generating a token must read.

use std::path::Path;

use anyhow::{Context, Result};

use super::gguf::{Header, shards};

pub struct Reading {
    /// Each tensor's name and bytes.
    pub tensors: Vec<(String, u64)>,
    pub parameters: u64,
    /// Any further ones only draft.
    pub layers: u64,
    /// The share of the experts that a token uses.
    pub experts_used: f64,
}

impl Reading {
    pub fn of(path: &Path) -> Result<Reading> {
        let headers = shards(path)?.into_iter().map(|shard| Header::read(&shard));
        let mut headers = headers.collect::<Result<Vec<_>>>()?.into_iter();

        let mut reading = headers.next().context("a model has a shard")?.reading;
        for header in headers {
            reading.tensors.extend(header.reading.tensors);
            reading.parameters = reading.parameters.saturating_add(header.reading.parameters);
        }
        Ok(reading)
    }

    /// About how many take part in one token.
    pub fn active_parameters(&self) -> f64 {
        let bytes: f64 = self.tensors.iter().map(|(_, bytes)| *bytes as f64).sum();
        self.parameters as f64 * self.bytes_a_token(1) as f64 / bytes.max(1.0)
    }

    /// A batch reads the weights once for all its streams, and each expert that any of them uses.
    pub fn bytes_a_token(&self, streams: u32) -> u64 {
        let experts = 1.0 - (1.0 - self.experts_used.min(1.0)).powi(streams as i32);
        let has_own_output = self.tensors.iter().any(|(name, _)| name == "output.weight");

        let share = |name: &str| {
            let layer = name
                .strip_prefix("blk.")
                .and_then(|rest| rest.split('.').next()?.parse::<u64>().ok());
            // An embedding is looked up by its row, unless it serves as the output too.
            let is_table = match name {
                "token_embd.weight" => has_own_output,
                _ => name.contains("token_embd.") || name.starts_with("position_embd"),
            };

            match layer {
                _ if is_table => 0.0,
                Some(layer) if layer >= self.layers => 0.0,
                _ if name.contains("exps.") => experts,
                _ => 1.0,
            }
        };

        let bytes: f64 = self
            .tensors
            .iter()
            .map(|(name, bytes)| share(name) * *bytes as f64)
            .sum();
        (bytes / f64::from(streams)) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_reads_its_own_experts_and_no_table_or_draft_layer() {
        let tensors = [
            ("token_embd.weight", 5000),
            ("blk.0.attn_q.weight", 100),
            ("blk.0.ffn_up_exps.weight", 1600),
            ("blk.1.attn_q.weight", 100),
            ("output.weight", 500),
        ];
        let mut reading = Reading {
            parameters: 0,
            tensors: tensors
                .map(|(name, bytes)| (name.to_owned(), bytes))
                .to_vec(),
            layers: 1,
            experts_used: 0.25,
        };
        assert_eq!(
            [1, 2].map(|streams| reading.bytes_a_token(streams)),
            [1000, 650]
        );

        reading.tensors.pop();
        assert_eq!(reading.bytes_a_token(1), 5500);
    }
}

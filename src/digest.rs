//! Hashes, and the ids and seeds that derive from them.

use std::io::{self, Read};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn sha256_of_reader(mut reader: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut reader, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

fn of_value(value: &impl Serialize) -> [u8; 32] {
    let mut hasher = Sha256::new();
    serde_json::to_writer(&mut hasher, value).expect("hashed values have string keys");
    hasher.finalize().into()
}

/// A 96-bit name for a value.
pub fn id(value: &impl Serialize) -> String {
    of_value(value)[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// A seed that depends on `value` alone. It has 31 bits, which every endpoint accepts.
pub fn seed(value: &impl Serialize) -> u32 {
    let [a, b, c, d, ..] = of_value(value);
    u32::from_le_bytes([a, b, c, d]) >> 1
}

/// A generator whose stream is the same on every platform.
pub fn rng(value: &impl Serialize) -> ChaCha8Rng {
    ChaCha8Rng::from_seed(of_value(value))
}

/// The start of a hash, for people to read.
pub fn short(hash: &str) -> &str {
    hash.get(..12).unwrap_or(hash)
}

//! Names and passwords for what dyno makes on a server.

/// A name that nothing else on a server has.
pub fn fresh_name() -> String {
    format!("dyno_{:012x}", rand::random::<u64>() >> 16)
}

/// It begins with the name of the run's data, by which the janitor knows it.
pub fn workshop_name(data: &str) -> String {
    format!("{data}_{:012x}", rand::random::<u64>() >> 16)
}

pub fn fresh_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}

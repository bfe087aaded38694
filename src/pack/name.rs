//! The names of packs and cases.

use anyhow::{Result, ensure};

/// Names become parts of paths.
pub fn check_name(name: String) -> Result<String> {
    let valid = name.len() <= 120
        && name.starts_with(char::is_alphanumeric)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    ensure!(
        valid,
        "`{name}` is not a usable name; start with a letter or digit, and use only those, - _ and ."
    );
    Ok(name)
}

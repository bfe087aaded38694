//! Writes the tests' tiny dense model to a file, for the scripts that need one.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/support/tiny.rs"]
mod tiny;

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or_else(|| anyhow::anyhow!("usage: tiny_model FILE.gguf"))?;
    Ok(std::fs::write(path, tiny::model("dense", 0).bytes())?)
}

//! Writes the tests' tiny dense model to a file, for the scripts that need one.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/cli/support/tiny.rs"]
mod tiny;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments
        .next()
        .ok_or_else(|| anyhow::anyhow!("usage: tiny_model FILE.gguf [DAMAGE]"))?;

    let mut model = tiny::model("dense", 0);
    if let Some(damage) = arguments.next() {
        model = model.damaged(damage.parse()?);
    }
    Ok(std::fs::write(path, model.bytes())?)
}

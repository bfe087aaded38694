//! The `dyno` command.

fn main() -> std::process::ExitCode {
    dyno::main()
}

//! Compiles the C++ helpers, and notes what the build was made with.

use std::path::{Path, PathBuf};
use std::process::Command;

const HELPERS: [&str; 3] = [
    "src/engine/speculate/drafter.cpp",
    "src/engine/breakdown.cpp",
    "src/engine/calls/parser.cpp",
];

/// The binding installs only llama.cpp's public headers, but its build records where the others are.
fn llama_source() -> PathBuf {
    let root = std::env::var_os("DEP_LLAMA_ROOT").expect("llama-cpp-sys-2 says where it was built");
    let cache = std::fs::read_to_string(Path::new(&root).join("build/CMakeCache.txt"))
        .expect("llama-cpp-sys-2 builds with CMake");

    let source = cache
        .lines()
        .find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    source.expect("CMake records its source folder").into()
}

fn main() {
    println!("cargo:rerun-if-changed=packs");
    for helper in HELPERS {
        println!("cargo:rerun-if-changed={helper}");
    }

    let source = llama_source();
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .includes(["common", "include", "ggml/include", "vendor"].map(|folder| source.join(folder)))
        .files(HELPERS)
        .compile("dyno_helpers");

    let is_portable = std::env::var_os("CARGO_FEATURE_PORTABLE").is_some();
    if is_portable {
        println!("cargo:rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/dyno");
    }

    if is_portable || std::env::var_os("CARGO_FEATURE_VULKAN").is_some() {
        // CMake looks in the SDK first, and then on the PATH.
        let in_sdk = std::env::var("VULKAN_SDK").map(|sdk| format!("{sdk}/bin/glslc"));
        let output = in_sdk
            .into_iter()
            .chain(["glslc".to_owned()])
            .find_map(|glslc| Command::new(glslc).arg("--version").output().ok());
        if let Some(line) = output
            .as_ref()
            .and_then(|output| str::from_utf8(&output.stdout).ok()?.lines().next())
        {
            println!("cargo:rustc-env=DYNO_GLSLC={line}");
        }
    }
}

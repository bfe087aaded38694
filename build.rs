//! Compiles the one C++ helper, and notes what the build was made with.

use std::process::Command;

fn main() {
    println!("cargo:rerun-if-changed=packs");
    println!("cargo:rerun-if-changed=src/engine/breakdown.cpp");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .file("src/engine/breakdown.cpp")
        .compile("dyno_breakdown");

    if std::env::var_os("CARGO_FEATURE_VULKAN").is_some() {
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

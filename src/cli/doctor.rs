//! `dyno doctor`.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Status;
use super::output::Output;
use crate::engine::Worker;
use crate::engine::protocol::Description;
use crate::jobs::object;
use crate::model::{self, Registry, STARTER};
use crate::page::{Field, Page, Row};
use crate::record::{Build, Device};
use crate::run::prepare::unused_features;
use crate::{machine, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: Output,
}

fn missing(build: &Build) -> Vec<String> {
    let mut missing = Vec::new();
    if let unused @ [_, ..] = unused_features(build).as_slice() {
        missing.push(format!(
            "The CPU has {}, which this build does not use: rebuild with RUSTFLAGS='-C target-cpu=native'.",
            unused.join(", ")
        ));
    }

    if build.backends.len() == 1 {
        missing.push(
            "This build has no GPU back end: for one, build with --features vulkan, cuda, rocm or metal.".to_owned(),
        );
    }
    missing.extend(
        build
            .unavailable
            .iter()
            .map(|backend| format!("{backend}.")),
    );

    match Registry::load(Path::new(""), None)
        .and_then(|registry| registry.resolve(STARTER, Path::new("")))
    {
        Ok(entry) if model::ready(&entry.source).is_none() => missing.push(format!(
            "The starter model is not here yet: `dyno model pull {STARTER}` gets it (270 MB)."
        )),
        Ok(_) => {}
        Err(error) => missing.push(format!("{error:#}")),
    }

    missing.extend(machine::data_folder().err().map(|error| error.to_string()));
    missing
}

fn device_row(device: &Device) -> Row {
    Row::new()
        .left("device", &device.name)
        .left("kind", device.kind.to_string())
        .left("description", &device.description)
        .left(
            "driver",
            text::join(
                [&device.driver, &device.driver_version]
                    .into_iter()
                    .flatten(),
                " ",
            ),
        )
        .right("memory", Field::bytes(device.memory_bytes))
        .right("free", Field::bytes(device.free_bytes))
}

fn facts(build: &Build, data_folder: Option<&Path>) -> Vec<String> {
    let mut lines = vec![
        format!(
            "dyno {}, llama.cpp {}, back ends: {}",
            build.dyno,
            build.llama_cpp,
            build.backends.join(", ")
        ),
        format!(
            "CPU features in this build: {}",
            build.cpu_features.join(" ")
        ),
    ];

    lines.extend(
        build
            .glslc
            .iter()
            .map(|version| format!("Shaders compiled by glslc {version}")),
    );

    lines.push(format!(
        "Default threads: {}, the physical cores that this process can use, without efficiency cores",
        machine::default_threads()
    ));
    lines.extend(data_folder.map(|folder| format!("Data folder: {}", folder.display())));
    lines
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let Description { build, devices } = Worker::describe()?;
        let missing = missing(&build);
        let data_folder = machine::data_folder().ok();

        let mut page = Page::default();
        page.heading(2, "Devices");
        page.table(devices.iter().map(device_row));
        page.list(facts(&build, data_folder.as_deref()));
        page.heading(2, "Missing");
        page.list(if missing.is_empty() {
            vec!["Nothing.".to_owned()]
        } else {
            missing.clone()
        });

        let row = json!({
            "build": build,
            "machine": machine::describe(),
            "devices": devices,
            "data_folder": data_folder,
            "missing": missing,
        });
        self.output.format.print(&page, &[object(&row)])?;
        Ok(Status::Done)
    }
}

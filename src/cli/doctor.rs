//! `dyno doctor`.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::Status;
use super::output::Output;
use crate::engine::Worker;
use crate::engine::protocol::Description;
use crate::model::{self, Registry, STARTER};
use crate::record::DeviceKind;
use crate::report::markdown::{Page, row};
use crate::run::prepare::unused_features;
use crate::{machine, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub output: Output,
}

fn missing(Description { build, devices }: &Description) -> Vec<String> {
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
    } else if devices.iter().all(|device| device.kind == DeviceKind::Cpu) {
        missing.push(format!(
            "This build has {}, but finds no GPU: check the driver, and access to the device.",
            build.backends[1..].join(", ")
        ));
    }
    match Registry::load(Path::new(""), None).and_then(|registry| registry.resolve(STARTER, Path::new(""))) {
        Ok(entry) if model::ready(&entry.source).is_none() => {
            missing.push(format!("The starter model is not here yet: `dyno model pull {STARTER}` gets it (270 MB)."))
        }
        Ok(_) => {}
        Err(error) => missing.push(format!("{error:#}")),
    }
    missing.extend(machine::data_folder().err().map(|error| error.to_string()));
    missing
}

impl Args {
    pub(super) fn run(self) -> Result<Status> {
        let (described, host, mut page) = (Worker::describe()?, machine::describe(), Page::default());
        let (missing, Description { build, devices }, data) =
            (missing(&described), &described, machine::data_folder().ok());
        page.heading(2, "Devices");
        page.table(devices.iter().map(|device| {
            let driver = text::join([&device.driver, &device.driver_version].into_iter().flatten(), " ");
            row!["device" => device.name, "kind" => device.kind, "description" => device.description, "driver" => driver, ">memory" => text::bytes(device.memory_bytes), ">free" => text::bytes(device.free_bytes)]
        }));
        let lines = [
            Some(format!(
                "dyno {}, llama.cpp {}, back ends: {}",
                build.dyno,
                build.llama_cpp,
                build.backends.join(", ")
            )),
            Some(format!("CPU features in this build: {}", build.cpu_features.join(" "))),
            build.glslc.as_ref().map(|version| format!("Shaders compiled by glslc {version}")),
            Some(format!(
                "Default threads: {}, the physical cores that this process can use, without efficiency cores",
                machine::default_threads()
            )),
            data.as_ref().map(|folder| format!("Data folder: {}", folder.display())),
        ];
        page.list(lines.into_iter().flatten());
        page.heading(2, "Missing");
        page.list(if missing.is_empty() { vec!["Nothing.".to_owned()] } else { missing.clone() });
        let row = json!({"build": build, "machine": host, "devices": devices, "data_folder": data, "missing": missing});
        self.output.format.print(&page, &[row.as_object().cloned().unwrap_or_default()])?;
        Ok(Status::Done)
    }
}

//! Turns lists of engine options into the combinations that are run, and those into a model's settings.

use anyhow::{Error, Result, anyhow, bail, ensure};
use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::options::{
    Axis, DeviceRequest, Devices, EngineOptions, Flash, OptionSet, SettingValues, Settings, Whole,
};
use crate::record::{Device, DeviceKind, ModelEntry};
use crate::text::join;

const COMBINATION_LIMIT: usize = 10_000;
const DRAFT_LENGTH: &str = "spec_draft_n_max";

#[derive(Clone, Debug, Default)]
pub struct Combination {
    /// One value for each option that the plan sets.
    pub engine: EngineOptions,
    /// Those of them that the plan varies.
    pub axes: SettingValues,
}

impl Combination {
    /// The same with more options, which count as varied.
    pub fn varying(&self, more: &EngineOptions) -> Combination {
        let mut axes = self.axes.clone();
        axes.extend(&SettingValues::of(more));
        Combination {
            engine: more.clone().over(&self.engine),
            axes,
        }
    }
}

/// How one model runs under a combination.
pub struct ModelSettings {
    pub settings: Settings,
    /// What `models.toml` changed on the back end in use.
    pub overridden: EngineOptions,
}

fn gpus(devices: &[Device]) -> impl Iterator<Item = &Device> {
    devices
        .iter()
        .filter(|device| device.kind != DeviceKind::Cpu)
}

fn no_gpu(asked: &str, devices: &[Device]) -> Error {
    match join(gpus(devices).map(|gpu| &gpu.name), ", ").as_str() {
        "" => anyhow!(
            "{asked} asks for a GPU, but this build finds none; leave it out to use the CPU, or see `dyno doctor`"
        ),
        found => anyhow!("{asked} names a GPU that is absent; this build finds {found}"),
    }
}

/// Spells the names of GPUs as llama.cpp does.
fn spelt(asked: &Devices, devices: &[Device]) -> Result<Devices> {
    let Devices::Gpus(names) = asked else {
        return Ok(asked.clone());
    };

    let find = |name: &String| match gpus(devices).find(|gpu| gpu.name.eq_ignore_ascii_case(name)) {
        Some(gpu) => Ok(gpu.name.clone()),
        None => Err(no_gpu(&format!("-dev {name}"), devices)),
    };
    names
        .iter()
        .map(find)
        .collect::<Result<_>>()
        .map(Devices::Gpus)
}

/// Expands `all`, and leaves out repeats.
fn found_devices(
    asked: &[DeviceRequest],
    devices: &[Device],
) -> Result<Option<Axis<DeviceRequest>>> {
    let mut found = IndexSet::new();
    for request in asked {
        match request {
            DeviceRequest::These(these) => {
                found.insert(spelt(these, devices)?);
            }
            DeviceRequest::EachInTurn => {
                found.insert(Devices::Cpu);
                found.extend(gpus(devices).map(|gpu| Devices::Gpus(vec![gpu.name.clone()])));
            }
        }
    }

    Ok(Axis::of(found.into_iter().map(DeviceRequest::These)))
}

/// Goes back from names and values to the typed options. A name that is no option is an error.
fn options_from(values: &SettingValues) -> Result<EngineOptions> {
    Ok(EngineOptions::deserialize(json!(values))?)
}

/// Every way to pick one value of each option. It goes by their names, so that a new option needs no line here.
pub fn combinations(options: &EngineOptions, devices: &[Device]) -> Result<Vec<Combination>> {
    let device = found_devices(options.device.as_deref().unwrap_or_default(), devices)?;
    let given = SettingValues::of(&EngineOptions {
        device,
        ..options.clone()
    });

    let mut picks = vec![SettingValues::default()];
    for (name, values) in given.iter() {
        let Value::Array(values) = values else {
            continue;
        };
        ensure!(
            picks.len() * values.len() <= COMBINATION_LIMIT,
            "the engine options make more than {COMBINATION_LIMIT} combinations; shorten the lists"
        );

        let with_value = |earlier: &SettingValues, value: &Value| {
            let mut pick = earlier.clone();
            pick.set(name, value);
            pick
        };
        picks = picks
            .iter()
            .flat_map(|earlier| values.iter().map(|value| with_value(earlier, value)))
            .collect();
    }

    // With no drafts, their length changes nothing.
    let first_length = picks[0].get(DRAFT_LENGTH).cloned();
    let drafts = |pick: &SettingValues| {
        pick.get("spec_type")
            .map_or(options.speculates(), |kind| kind != "none")
    };
    picks.retain(|pick| drafts(pick) || pick.get(DRAFT_LENGTH) == first_length.as_ref());

    let combination = |mut axes: SettingValues| {
        let mut values = given.clone();
        values.extend(&axes);
        if !drafts(&axes) {
            axes.retain(|name, _| name != DRAFT_LENGTH);
        }
        Ok(Combination {
            engine: options_from(&values)?,
            axes,
        })
    };

    picks.into_iter().map(combination).collect()
}

/// Refuses an option for GPUs where there is none, since llama.cpp would pass over it.
fn insist_on_no_offload(settings: &Settings, devices: &[Device]) -> Result<()> {
    let offload = &settings.offload;
    let asked = if offload.n_gpu_layers > 0 {
        format!("-ngl {}", offload.n_gpu_layers)
    } else if offload.main_gpu > 0 {
        format!("-mg {}", offload.main_gpu)
    } else if offload.tensor_split.contains('/') {
        format!("-ts {}", offload.tensor_split)
    } else {
        return Ok(());
    };

    Err(no_gpu(&asked, devices))
}

/// A back end's own option yields only to an axis, since it is usually there to avoid a fault.
pub fn settings(
    entry: &ModelEntry,
    combination: &Combination,
    devices: &[Device],
    usual_threads: u32,
) -> Result<ModelSettings> {
    let mut general = combination.engine.clone().over(&entry.engine);
    general
        .threads
        .get_or_insert(Axis::single(Whole::new(usual_threads)));

    let device = spelt(&general.devices(), devices)?;
    let first_gpu = gpus(devices).find(|gpu| match &device {
        Devices::Auto => true,
        Devices::Cpu => false,
        Devices::Gpus(names) => names.first() == Some(&gpu.name),
    });
    let backend = first_gpu.map_or("cpu".to_owned(), |gpu| gpu.backend.to_lowercase());

    let general_values = SettingValues::of(&general);
    let mut special = SettingValues::of(&entry.backends.get(&backend));
    special.retain(|name, value| {
        !combination.axes.has(name) && general_values.get(name) != Some(value)
    });
    let overridden = options_from(&special)?;

    let mut settings = overridden.clone().over(&general).settings()?;
    settings.offload.device = device;

    if settings.offload.device == Devices::Auto && first_gpu.is_none() {
        insist_on_no_offload(&settings, devices)?;
    }
    if settings.flash_attn == Flash::Off
        && settings.quantized_values()
        && combination.axes.is_empty()
    {
        bail!(
            "-ctv {} needs flash attention; use -fa on",
            settings.cache_type_v
        );
    }
    Ok(ModelSettings {
        settings,
        overridden,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Source;

    fn gpu(name: &str, backend: &str) -> Device {
        Device {
            name: name.into(),
            description: String::new(),
            backend: backend.into(),
            kind: DeviceKind::Gpu,
            driver: None,
            driver_version: None,
            memory_bytes: 0,
            free_bytes: 0,
        }
    }

    fn engine(text: &str) -> EngineOptions {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn only_lists_are_axes_and_the_last_option_varies_fastest() {
        let options = engine("flash_attn = 'on,off'\nthreads = '1,2'\nbatch_size = 64");
        let all = combinations(&options, &[]).unwrap();

        let axes: Vec<String> = all
            .iter()
            .map(|combination| combination.axes.to_string())
            .collect();
        assert_eq!(
            axes,
            [
                " threads=1 flash_attn=on",
                " threads=1 flash_attn=off",
                " threads=2 flash_attn=on",
                " threads=2 flash_attn=off"
            ]
        );
        assert_eq!(
            all[3].engine,
            engine("flash_attn = 'off'\nthreads = 2\nbatch_size = 64")
        );
    }

    #[test]
    fn all_devices_get_the_same_settings_but_for_a_back_ends_own() {
        let devices = [gpu("Vulkan0", "Vulkan"), gpu("ROCm0", "ROCm")];
        let mut entry = ModelEntry::of(Source::Saved);
        entry
            .backends
            .insert("rocm".into(), engine("flash_attn = 'off'"));

        let describe = |combination: &Combination| {
            let ModelSettings {
                settings,
                overridden,
            } = settings(&entry, combination, &devices, 1).unwrap();
            format!(
                "{} {}{}",
                settings.offload.device,
                settings.flash_attn,
                SettingValues::of(&overridden)
            )
        };

        let all =
            combinations(&engine("device = 'all,rocm0'\nflash_attn = 'on'"), &devices).unwrap();
        assert_eq!(
            Vec::from_iter(all.iter().map(describe)),
            ["none on", "Vulkan0 on", "ROCm0 off flash_attn=off"]
        );
    }
}

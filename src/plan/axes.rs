//! Turns lists of engine settings into the combinations that are run.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::options::{self, Group};
use crate::machine;
use crate::record::{Device, DeviceKind, Flash, ModelEntry, Settings, Values};
use crate::text::join;

const COMBINATION_LIMIT: usize = 10_000;

/// One value for each engine option that the plan sets.
#[derive(Clone, Debug)]
pub struct Combination {
    pub values: Values,
    /// Those of them that the plan varies.
    pub axes: Values,
}

fn gpus(devices: &[Device]) -> impl Iterator<Item = &Device> {
    devices.iter().filter(|device| device.kind != DeviceKind::Cpu)
}

fn no_gpu(asked: &str, devices: &[Device]) -> anyhow::Error {
    match join(gpus(devices).map(|gpu| &gpu.name), ", ").as_str() {
        "" => anyhow::anyhow!(
            "{asked} asks for a GPU, but this build finds none; leave it out to use the CPU, or see `dyno doctor`"
        ),
        found => anyhow::anyhow!("{asked} names a GPU that is absent; this build finds {found}"),
    }
}

/// Spells a `-dev` value as llama.cpp does, and expands `all`.
fn device_values(asked: &str, devices: &[Device]) -> Result<Vec<Value>> {
    Ok(match asked.to_lowercase().as_str() {
        "auto" => vec![json!("auto")],
        "none" | "cpu" => vec![json!("none")],
        "all" => std::iter::once(json!("none")).chain(gpus(devices).map(|gpu| json!(gpu.name))).collect(),
        _ => {
            let find = |name: &str| {
                let gpu = gpus(devices).find(|gpu| gpu.name.eq_ignore_ascii_case(name));
                gpu.map(|gpu| gpu.name.as_str()).ok_or_else(|| no_gpu(&format!("-dev {name}"), devices))
            };
            vec![json!(asked.split('/').map(find).collect::<Result<Vec<_>>>()?.join("/"))]
        }
    })
}

pub fn combinations(job: &Values, devices: &[Device]) -> Result<Vec<Combination>> {
    let mut all = vec![Combination { values: Values::new(), axes: Values::new() }];
    for opt in options::of_groups(&[Group::Engine]) {
        let Some(mut list) = job.get(opt.key).and_then(Value::as_array).cloned() else { continue };
        if opt.key == "device" {
            let asked = std::mem::take(&mut list);
            for name in asked.iter().filter_map(Value::as_str) {
                let new: Vec<Value> =
                    device_values(name, devices)?.into_iter().filter(|value| !list.contains(value)).collect();
                list.extend(new);
            }
        }
        ensure!(
            all.len() * list.len() <= COMBINATION_LIMIT,
            "the engine options make more than {COMBINATION_LIMIT} combinations; shorten the lists"
        );
        let extend = |base: &Combination, value: &Value| {
            let mut next = base.clone();
            next.values.insert(opt.key.to_owned(), value.clone());
            if list.len() > 1 {
                next.axes.insert(opt.key.to_owned(), value.clone());
            }
            next
        };
        all = all.iter().flat_map(|base| list.iter().map(|value| extend(base, value))).collect();
    }
    Ok(all)
}

/// The settings for one model, and those among them that are special to the back end in use.
/// A back end's own setting yields only to an axis, since it is usually there to avoid a fault.
pub fn settings(entry: &ModelEntry, combination: &Combination, devices: &[Device]) -> Result<(Settings, Values)> {
    let mut defaults = Values::new();
    defaults.insert("threads".into(), machine::default_threads().into());
    let general = options::merged([&defaults, &entry.engine, &combination.values]);
    let device = device_values(general.get("device").and_then(Value::as_str).unwrap_or("auto"), devices)?.remove(0);
    let device = device.as_str().unwrap_or_default();
    let first = gpus(devices).find(|gpu| device == "auto" || device.split('/').next() == Some(&gpu.name));
    let backend = first.map_or("cpu".to_owned(), |gpu| gpu.backend.to_lowercase());

    let mut special = entry.backends.get(&backend).cloned().unwrap_or_default();
    special.retain(|key, value| !combination.axes.contains_key(key) && general.get(key) != Some(value));
    let values = options::merged([&general, &special]);
    let mut settings: Settings = options::typed(&values)?;
    settings.offload.device = device.to_owned();
    settings.ctx_size = settings.ctx_size.filter(|&size| size > 0);
    if let Some(mmap) = values.get("mmap").and_then(Value::as_bool) {
        ensure!(!values.contains_key("load_mode"), "-mmp and -lm set the same thing; keep one");
        settings.offload.load_mode = if mmap { "mmap" } else { "none" }.to_owned();
    }
    if device == "auto" && first.is_none() {
        let offload = &settings.offload;
        if offload.n_gpu_layers > 0 {
            return Err(no_gpu(&format!("-ngl {}", offload.n_gpu_layers), devices));
        } else if offload.main_gpu > 0 {
            return Err(no_gpu(&format!("-mg {}", offload.main_gpu), devices));
        } else if offload.tensor_split.contains('/') {
            return Err(no_gpu(&format!("-ts {}", offload.tensor_split), devices));
        }
    }
    if settings.flash_attn == Flash::Off && settings.quantized_values() && combination.axes.is_empty() {
        bail!("-ctv {} needs flash attention; use -fa on", settings.cache_type_v);
    }
    Ok((settings, special))
}

impl Settings {
    /// llama.cpp reads a quantized V cache only through flash attention.
    pub fn quantized_values(&self) -> bool {
        self.cache_type_v.contains('q')
    }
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

    #[test]
    fn all_devices_get_the_same_settings_but_for_a_back_ends_own() {
        let devices = [gpu("Vulkan0", "Vulkan"), gpu("ROCm0", "ROCm")];
        let job = json!({"device": ["all"], "flash_attn": ["on"]});
        let mut entry = ModelEntry::of(Source::Saved);
        entry.backends.insert("rocm".into(), json!({"flash_attn": "off"}).as_object().unwrap().clone());
        let got: Vec<_> = combinations(job.as_object().unwrap(), &devices)
            .unwrap()
            .iter()
            .map(|combination| settings(&entry, combination, &devices).unwrap())
            .map(|(settings, special)| (settings.offload.device, settings.flash_attn, special.len()))
            .collect();
        assert_eq!(
            got,
            [("none".into(), Flash::On, 0), ("Vulkan0".into(), Flash::On, 0), ("ROCm0".into(), Flash::Off, 1)]
        );
    }
}

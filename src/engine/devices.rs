//! The devices that this build finds, and their drivers.

use llama_cpp_sys_2 as sys;

use super::log::owned;
use crate::record::{Build, Device, DeviceKind};

pub fn handles() -> impl Iterator<Item = sys::ggml_backend_dev_t> {
    // SAFETY: the registry lives as long as the process, and the index is within it.
    (0..unsafe { sys::ggml_backend_dev_count() }).map(|index| unsafe { sys::ggml_backend_dev_get(index) })
}

pub fn name(handle: sys::ggml_backend_dev_t) -> String {
    // SAFETY: handles come from the registry.
    owned(unsafe { sys::ggml_backend_dev_name(handle) })
}

/// None for a library such as BLAS, which works for the CPU and is no device of its own.
pub fn kind(handle: sys::ggml_backend_dev_t) -> Option<DeviceKind> {
    // SAFETY: handles come from the registry.
    match unsafe { sys::ggml_backend_dev_type(handle) } {
        sys::GGML_BACKEND_DEVICE_TYPE_CPU => Some(DeviceKind::Cpu),
        // Apple's GPUs share the host's memory, though llama.cpp calls them discrete.
        sys::GGML_BACKEND_DEVICE_TYPE_GPU if cfg!(all(target_os = "macos", target_arch = "aarch64")) => {
            Some(DeviceKind::Integrated)
        }
        sys::GGML_BACKEND_DEVICE_TYPE_GPU | sys::GGML_BACKEND_DEVICE_TYPE_META => Some(DeviceKind::Gpu),
        sys::GGML_BACKEND_DEVICE_TYPE_IGPU => Some(DeviceKind::Integrated),
        _ => None,
    }
}

/// Whether weights stay mapped from their file when this device is in use.
pub fn allows_mapping(name: &str) -> bool {
    handles().filter(|&handle| self::name(handle) == name).all(|handle| {
        // SAFETY: the handle comes from the registry, and the structure is plain data that the call fills in.
        unsafe {
            let mut properties: sys::ggml_backend_dev_props = std::mem::zeroed();
            sys::ggml_backend_dev_get_props(handle, &mut properties);
            properties.caps.mmap_support
        }
    })
}

/// The bytes that a GPU has free now.
pub fn free_bytes(name: &str) -> u64 {
    let mut free = 0;
    let mut total = 0;
    if let Some(handle) = handles().find(|&handle| self::name(handle) == name) {
        // SAFETY: the handle comes from the registry.
        unsafe { sys::ggml_backend_dev_memory(handle, &mut free, &mut total) };
    }
    // A budget that is overdrawn wraps around.
    if free > total { 0 } else { free as u64 }
}

pub fn list() -> Vec<Device> {
    handles().filter_map(describe).collect()
}

fn describe(handle: sys::ggml_backend_dev_t) -> Option<Device> {
    let mut kind = kind(handle)?;
    let (mut free, mut total) = (0, 0);
    // SAFETY: handles come from the registry.
    let (description, backend) = unsafe {
        sys::ggml_backend_dev_memory(handle, &mut free, &mut total);
        (
            owned(sys::ggml_backend_dev_description(handle)),
            owned(sys::ggml_backend_reg_name(sys::ggml_backend_dev_backend_reg(handle))),
        )
    };
    let (name, backend) = (name(handle), if backend == "MTL" { "Metal".to_owned() } else { backend });
    let version_in = |path: &str| {
        let text = std::fs::read_to_string(path).ok()?;
        text.split_whitespace()
            .find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'))
            .map(str::to_owned)
    };
    let (driver, driver_version) = match backend.as_str() {
        "CUDA" => (Some("NVIDIA".to_owned()), version_in("/proc/driver/nvidia/version")),
        "ROCm" => (
            Some("ROCm".to_owned()),
            version_in("/opt/rocm/.info/version").or_else(|| version_in("/sys/module/amdgpu/version")),
        ),
        "Metal" => (Some("Metal".to_owned()), sysinfo::System::os_version()),
        "Vulkan" => match vulkan_driver(&name, &description) {
            Some(found) => {
                if found.software {
                    kind = DeviceKind::Integrated;
                }
                (Some(found.name), Some(found.version))
            }
            None => (None, None),
        },
        _ => (None, None),
    };
    let (memory_bytes, free_bytes) =
        if kind == DeviceKind::Cpu { crate::machine::memory() } else { (total as u64, free as u64) };
    Some(Device {
        name,
        description: description.trim().to_owned(),
        backend,
        kind,
        driver,
        driver_version,
        memory_bytes,
        free_bytes,
    })
}

struct VulkanDriver {
    name: String,
    version: String,
    software: bool,
}

#[cfg(not(feature = "vulkan"))]
fn vulkan_driver(_name: &str, _description: &str) -> Option<VulkanDriver> {
    None
}

/// llama.cpp does not pass the driver on, so Vulkan is asked directly.
#[cfg(feature = "vulkan")]
fn vulkan_driver(name: &str, description: &str) -> Option<VulkanDriver> {
    use ash::vk;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
    // SAFETY: the instance is used only here, and destroyed after its last use.
    let mut found: Vec<(String, VulkanDriver)> = unsafe {
        let entry = ash::Entry::load().ok()?;
        let instance =
            entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).ok()?;
        let read = |device| {
            let mut driver = vk::PhysicalDeviceDriverProperties::default();
            let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
            instance.get_physical_device_properties2(device, &mut all);
            let properties = all.properties;
            let software = properties.device_type == vk::PhysicalDeviceType::CPU;
            let driver = VulkanDriver {
                name: owned(driver.driver_name.as_ptr()),
                version: owned(driver.driver_info.as_ptr()),
                software,
            };
            (owned(properties.device_name.as_ptr()), driver)
        };
        let found = instance.enumerate_physical_devices().unwrap_or_default().into_iter().map(read).collect();
        instance.destroy_instance(None);
        found
    };
    // With this variable, VulkanN is the Nth index that it lists.
    if let Ok(visible) = std::env::var("GGML_VK_VISIBLE_DEVICES") {
        let number: usize = name.strip_prefix("Vulkan")?.parse().ok()?;
        let index: usize = visible.split([',', ' ']).filter(|part| !part.is_empty()).nth(number)?.parse().ok()?;
        return found.into_iter().nth(index).map(|(_, driver)| driver);
    }
    found.retain(|(device, _)| device == description);
    // Two drivers that give a card the same name cannot be told apart, and a guess could be wrong.
    let unambiguous = found.windows(2).all(|pair| pair[0].1.name == pair[1].1.name);
    found.pop().filter(|_| unambiguous).map(|(_, driver)| driver)
}

pub fn build() -> Build {
    // SAFETY: these return static strings.
    let (version, commit, info) =
        unsafe { (owned(sys::llama_version()), owned(sys::ggml_commit()), owned(sys::llama_print_system_info())) };
    let cpu = info.split_once("CPU :").map_or("", |(_, features)| features);
    let features = [
        ("CPU", true),
        ("Vulkan", cfg!(feature = "vulkan")),
        ("CUDA", cfg!(feature = "cuda")),
        ("ROCm", cfg!(feature = "rocm")),
        ("Metal", cfg!(feature = "metal")),
    ];
    Build {
        dyno: env!("CARGO_PKG_VERSION").to_owned(),
        llama_cpp: version,
        llama_commit: commit,
        backends: features.iter().filter(|(_, built)| *built).map(|(name, _)| (*name).to_owned()).collect(),
        cpu_features: cpu
            .split('|')
            .filter_map(|feature| feature.trim().strip_suffix(" = 1"))
            .map(str::to_owned)
            .collect(),
        glslc: option_env!("DYNO_GLSLC").map(str::to_owned),
    }
}

//! The devices that this build finds, and their drivers.

use llama_cpp_sys_2 as sys;

use super::backends;
use super::log::owned;
use crate::record::{Build, Device, DeviceKind};

/// A device in llama.cpp's registry, where it lives as long as the process.
#[derive(Clone, Copy)]
pub struct Handle(sys::ggml_backend_dev_t);

pub fn handles() -> impl Iterator<Item = Handle> {
    // SAFETY: the call takes nothing, and returns a number.
    let count = unsafe { sys::ggml_backend_dev_count() };
    // SAFETY: the index is below the count.
    (0..count).map(|index| Handle(unsafe { sys::ggml_backend_dev_get(index) }))
}

pub fn named(name: &str) -> Option<Handle> {
    handles().find(|handle| handle.name() == name)
}

struct DeviceMemory {
    free: usize,
    total: usize,
}

impl Handle {
    /// None for the null pointer.
    ///
    /// # Safety
    ///
    /// Any other pointer must be a device that llama.cpp gave out, and that outlives the handle.
    pub unsafe fn from_raw(raw: sys::ggml_backend_dev_t) -> Option<Handle> {
        (!raw.is_null()).then_some(Handle(raw))
    }

    pub fn raw(self) -> sys::ggml_backend_dev_t {
        self.0
    }

    pub fn name(self) -> String {
        // SAFETY: the device is alive, and its name is a C string.
        unsafe { owned(sys::ggml_backend_dev_name(self.0)) }
    }

    fn description(self) -> String {
        // SAFETY: the device is alive, and its description is a C string.
        unsafe { owned(sys::ggml_backend_dev_description(self.0)) }
    }

    fn backend(self) -> String {
        // SAFETY: a device of the registry belongs to a back end, whose name is a C string.
        let name = unsafe {
            owned(sys::ggml_backend_reg_name(
                sys::ggml_backend_dev_backend_reg(self.0),
            ))
        };

        if name == "MTL" {
            "Metal".to_owned()
        } else {
            name
        }
    }

    /// Its usual type of buffer, with that type's name.
    pub fn buffer_type(self) -> (String, sys::ggml_backend_buffer_type_t) {
        // SAFETY: the device is alive.
        let buffer = unsafe { sys::ggml_backend_dev_buffer_type(self.0) };
        // SAFETY: a device's buffer type lives as long as the device, and its name is a C string.
        (
            unsafe { owned(sys::ggml_backend_buft_name(buffer)) },
            buffer,
        )
    }

    fn memory(self) -> DeviceMemory {
        let mut memory = DeviceMemory { free: 0, total: 0 };
        // SAFETY: the device is alive, and the call fills in the two numbers.
        unsafe { sys::ggml_backend_dev_memory(self.0, &mut memory.free, &mut memory.total) };
        memory
    }

    /// None for a library such as BLAS, which works for the CPU and is no device of its own.
    pub fn kind(self) -> Option<DeviceKind> {
        // SAFETY: the device is alive, and the call returns a number.
        match unsafe { sys::ggml_backend_dev_type(self.0) } {
            sys::GGML_BACKEND_DEVICE_TYPE_CPU => Some(DeviceKind::Cpu),
            // Apple's GPUs share the host's memory, though llama.cpp calls them discrete.
            sys::GGML_BACKEND_DEVICE_TYPE_GPU
                if cfg!(all(target_os = "macos", target_arch = "aarch64")) =>
            {
                Some(DeviceKind::Integrated)
            }
            sys::GGML_BACKEND_DEVICE_TYPE_GPU | sys::GGML_BACKEND_DEVICE_TYPE_META => {
                Some(DeviceKind::Gpu)
            }
            sys::GGML_BACKEND_DEVICE_TYPE_IGPU => Some(DeviceKind::Integrated),
            _ => None,
        }
    }
}

/// Whether weights stay mapped from their file when this device is in use.
pub fn allows_mapping(name: &str) -> bool {
    named(name).is_none_or(|handle| {
        // SAFETY: the structure holds only numbers, flags and pointers, for which zeros are valid.
        let mut properties: sys::ggml_backend_dev_props = unsafe { std::mem::zeroed() };
        // SAFETY: the device is alive, and the call fills in the structure.
        unsafe { sys::ggml_backend_dev_get_props(handle.0, &mut properties) };
        properties.caps.mmap_support
    })
}

/// The bytes that a GPU has free now.
pub fn free_bytes(name: &str) -> u64 {
    // A budget that is overdrawn wraps around.
    let memory = named(name)
        .map(Handle::memory)
        .filter(|memory| memory.free <= memory.total);
    memory.map_or(0, |memory| memory.free as u64)
}

pub fn list() -> Vec<Device> {
    handles().filter_map(describe).collect()
}

fn describe(handle: Handle) -> Option<Device> {
    let mut kind = handle.kind()?;
    let DeviceMemory { free, total } = handle.memory();
    let name = handle.name();
    let description = handle.description();
    let backend = handle.backend();

    let version_in = |path: &str| {
        let text = std::fs::read_to_string(path).ok()?;
        text.split_whitespace()
            .find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'))
            .map(str::to_owned)
    };

    let (driver, driver_version) = match backend.as_str() {
        "CUDA" => (
            Some("NVIDIA".to_owned()),
            version_in("/proc/driver/nvidia/version"),
        ),
        "ROCm" => (
            Some("ROCm".to_owned()),
            version_in("/opt/rocm/.info/version")
                .or_else(|| version_in("/sys/module/amdgpu/version")),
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

    let (memory_bytes, free_bytes) = if kind == DeviceKind::Cpu {
        crate::machine::memory()
    } else {
        (total as u64, free as u64)
    };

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

#[cfg(not(any(feature = "vulkan", feature = "portable")))]
fn vulkan_driver(_name: &str, _description: &str) -> Option<VulkanDriver> {
    None
}

/// llama.cpp does not pass the driver on, so Vulkan is asked directly.
#[cfg(any(feature = "vulkan", feature = "portable"))]
fn vulkan_driver(name: &str, description: &str) -> Option<VulkanDriver> {
    use ash::vk;
    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);

    // SAFETY: the instance is used only here, and destroyed after its last use.
    let mut found: Vec<(String, VulkanDriver)> = unsafe {
        let entry = ash::Entry::load().ok()?;
        let instance = entry
            .create_instance(
                &vk::InstanceCreateInfo::default().application_info(&application),
                None,
            )
            .ok()?;
        let read = |device| {
            let mut driver = vk::PhysicalDeviceDriverProperties::default();
            let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut driver);
            instance.get_physical_device_properties2(device, &mut all);

            let properties = all.properties;
            let software = properties.device_type == vk::PhysicalDeviceType::CPU;
            let driver = VulkanDriver {
                name: super::log::from_buffer(&driver.driver_name),
                version: super::log::from_buffer(&driver.driver_info),
                software,
            };
            (super::log::from_buffer(&properties.device_name), driver)
        };
        let found = instance
            .enumerate_physical_devices()
            .unwrap_or_default()
            .into_iter()
            .map(read)
            .collect();
        instance.destroy_instance(None);
        found
    };

    // With this variable, VulkanN is the Nth index that it lists.
    if let Ok(visible) = std::env::var("GGML_VK_VISIBLE_DEVICES") {
        let number: usize = name.strip_prefix("Vulkan")?.parse().ok()?;
        let index: usize = visible
            .split([',', ' '])
            .filter(|part| !part.is_empty())
            .nth(number)?
            .parse()
            .ok()?;
        return found.into_iter().nth(index).map(|(_, driver)| driver);
    }

    found.retain(|(device, _)| device == description);
    // Two drivers that give a card the same name cannot be told apart, and a guess could be wrong.
    let unambiguous = found
        .windows(2)
        .all(|pair| pair[0].1.name == pair[1].1.name);
    found
        .pop()
        .filter(|_| unambiguous)
        .map(|(_, driver)| driver)
}

pub fn build() -> Build {
    // SAFETY: the version is a static string.
    let version = unsafe { owned(sys::llama_version()) };
    // SAFETY: the commit is a static string.
    let commit = unsafe { owned(sys::ggml_commit()) };

    // SAFETY: the string stays until the next call, and only the worker's main thread makes one.
    let info = unsafe { owned(sys::llama_print_system_info()) };

    let cpu = info
        .split_once("CPU :")
        .map_or("", |(_, features)| features);

    Build {
        dyno: env!("CARGO_PKG_VERSION").to_owned(),
        llama_cpp: version,
        llama_commit: commit,
        backends: backends::names(),
        unavailable: backends::unavailable(),
        cpu_features: cpu
            .split('|')
            .filter_map(|feature| feature.trim().strip_suffix(" = 1"))
            .map(str::to_owned)
            .collect(),
        glslc: option_env!("DYNO_GLSLC").map(str::to_owned),
    }
}

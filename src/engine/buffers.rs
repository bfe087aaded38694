//! Where a context's memory is, as llama.cpp accounts for it.

use std::ffi::c_void;

use llama_cpp_sys_2 as sys;

use super::context::Context;
use super::devices::Handle;
use crate::record::{Device, DeviceKind, Placement};
use crate::text::join;

/// What llama.cpp holds in one kind of buffer.
pub struct Buffer {
    /// The GPU's name; None for the host.
    pub gpu: Option<String>,
    /// The host can read it as it lies in the file, so it may be mapped and need not be copied.
    pub plain: bool,
    pub weights: u64,
    pub cache: u64,
    pub compute: u64,
}

type Visit =
    unsafe extern "C" fn(*mut c_void, sys::ggml_backend_buffer_type_t, usize, usize, usize);
unsafe extern "C" {
    fn dyno_memory_breakdown(context: *const sys::llama_context, state: *mut c_void, visit: Visit);
}

impl Context {
    /// The memory in use, or for an outline what would be.
    pub fn buffers(&self) -> Vec<Buffer> {
        unsafe extern "C" fn add(
            state: *mut c_void,
            kind: sys::ggml_backend_buffer_type_t,
            weights: usize,
            cache: usize,
            compute: usize,
        ) {
            // SAFETY: the state is the list below, which nothing else uses during the visit.
            let buffers = unsafe { &mut *state.cast::<Vec<Buffer>>() };
            // SAFETY: the type is one that the context uses, and its device outlives this call.
            let device = unsafe { Handle::from_raw(sys::ggml_backend_buft_get_device(kind)) };
            // SAFETY: the type is one that the context uses.
            let plain = unsafe { sys::ggml_backend_buft_is_host(kind) };

            let gpu = device.filter(|device| {
                !plain && device.kind().is_some_and(|kind| kind != DeviceKind::Cpu)
            });
            buffers.push(Buffer {
                gpu: gpu.map(Handle::name),
                plain,
                weights: weights as u64,
                cache: cache as u64,
                compute: compute as u64,
            });
        }

        let mut buffers: Vec<Buffer> = Vec::new();
        // SAFETY: the context is alive, and `add` is given the kind of state that it expects.
        unsafe {
            dyno_memory_breakdown(
                self.raw.as_ptr(),
                std::ptr::from_mut(&mut buffers).cast(),
                add,
            )
        };

        buffers
    }

    pub fn placement(&self) -> Placement {
        let gpus = &self.model.gpus;
        let in_use = |buffer: &Buffer| {
            buffer.gpu.is_some() && buffer.weights + buffer.cache + buffer.compute > 0
        };
        let layers_total = self.model.layers_total;
        let of = |part: fn(&Device) -> Option<&String>| {
            let mut parts: Vec<_> = gpus.iter().filter_map(part).collect();
            parts.dedup();
            Some(join(parts, "/")).filter(|text| !text.is_empty())
        };

        if gpus.is_empty() || !self.buffers().iter().any(in_use) {
            let device_description = crate::machine::describe().cpu;
            return Placement {
                device: "CPU".into(),
                backend: "CPU".into(),
                device_description,
                layers_total,
                ..Placement::default()
            };
        }

        // With no layers, a GPU still takes the large multiplications of a prompt.
        let helper = if self.model.layers_offloaded == 0 {
            "CPU+"
        } else {
            ""
        };

        Placement {
            device: format!("{helper}{}", of(|gpu| Some(&gpu.name)).unwrap_or_default()),
            backend: format!(
                "{helper}{}",
                of(|gpu| Some(&gpu.backend)).unwrap_or_default()
            ),
            device_description: join(gpus.iter().map(|gpu| &gpu.description), "/"),
            driver: of(|gpu| gpu.driver.as_ref()),
            driver_version: of(|gpu| gpu.driver_version.as_ref()),
            layers_offloaded: self.model.layers_offloaded,
            layers_total,
        }
    }
}

//! The back ends of this build: linked in, or, in the portable archive, loaded from the libraries beside it.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use llama_cpp_sys_2 as sys;

use super::log;
use crate::record::Unavailable;

/// Where the archive keeps its libraries, from the folder that holds `bin`. `build.rs` names it too.
pub const LIBRARIES: &str = "lib/dyno";

struct GpuBackend {
    name: &'static str,
    /// Its name in llama.cpp's registry.
    registered_as: &'static CStr,
    library: &'static str,
    is_linked: bool,
}

const GPU_BACKENDS: [GpuBackend; 4] = [
    GpuBackend {
        name: "Vulkan",
        registered_as: c"Vulkan",
        library: "libggml-vulkan.so",
        is_linked: cfg!(feature = "vulkan"),
    },
    GpuBackend {
        name: "CUDA",
        registered_as: c"CUDA",
        library: "libggml-cuda.so",
        is_linked: cfg!(feature = "cuda"),
    },
    GpuBackend {
        name: "ROCm",
        registered_as: c"ROCm",
        library: "libggml-hip.so",
        is_linked: cfg!(feature = "rocm"),
    },
    GpuBackend {
        name: "Metal",
        registered_as: c"MTL",
        library: "libggml-metal.so",
        is_linked: cfg!(feature = "metal"),
    },
];

/// None unless this is the portable build.
pub fn library_folder() -> Option<&'static Path> {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let program = std::env::current_exe().ok()?;
        Some(program.parent()?.parent()?.join(LIBRARIES))
    };

    FOLDER
        .get_or_init(find)
        .as_deref()
        .filter(|_| cfg!(feature = "portable"))
}

fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

fn cpu_backend() -> sys::ggml_backend_reg_t {
    // SAFETY: the name is a C string, and an unknown one gives null.
    unsafe { sys::ggml_backend_reg_by_name(c"CPU".as_ptr()) }
}

/// It must come before llama.cpp starts, which would otherwise load any library in the working folder.
pub fn load() -> Result<()> {
    if !cfg!(feature = "portable") {
        return Ok(());
    }

    let folder = library_folder().context("cannot tell where this program is")?;
    let path = c_path(folder)?;
    // SAFETY: the path is a C string.
    unsafe { sys::ggml_backend_load_all_from_path(path.as_ptr()) };

    ensure!(
        !cpu_backend().is_null(),
        "no CPU back end in {} can be loaded; unpack the archive again, and keep `bin` and `lib` together",
        folder.display()
    );
    Ok(())
}

/// A function of the CPU's back end. Its library is chosen at run time, so nothing can link to it.
fn cpu_function(name: &CStr) -> Result<*mut c_void> {
    // SAFETY: the CPU's back end is registered once llama.cpp has started, and the name is a C string.
    let address = unsafe { sys::ggml_backend_reg_get_proc_address(cpu_backend(), name.as_ptr()) };
    ensure!(
        !address.is_null(),
        "llama.cpp's CPU back end lacks {name:?}"
    );
    Ok(address)
}

type NewPool = unsafe extern "C" fn(*mut sys::ggml_threadpool_params) -> sys::ggml_threadpool_t;
type FreePool = unsafe extern "C" fn(sys::ggml_threadpool_t);

pub struct ThreadPool {
    pub raw: sys::ggml_threadpool_t,
    free: FreePool,
}

impl ThreadPool {
    pub fn new(threads: i32) -> Result<ThreadPool> {
        let new = cpu_function(c"ggml_threadpool_new")?;
        let free = cpu_function(c"ggml_threadpool_free")?;

        // SAFETY: the two have these types in `ggml-cpu.h`, and the parameters are llama.cpp's own.
        unsafe {
            let new = std::mem::transmute::<*mut c_void, NewPool>(new);
            Ok(ThreadPool {
                raw: new(&mut sys::ggml_threadpool_params_default(threads)),
                free: std::mem::transmute::<*mut c_void, FreePool>(free),
            })
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // SAFETY: the pool is this value's own, and its owner has freed the context that used it.
        unsafe { (self.free)(self.raw) }
    }
}

impl GpuBackend {
    fn library(&self) -> Option<PathBuf> {
        Some(library_folder()?.join(self.library)).filter(|path| path.exists())
    }

    /// llama.cpp's search is silent, so the library is tried again by name, for the loader's message.
    fn why_not_loaded(&self) -> Option<String> {
        let path = c_path(&self.library()?).ok()?;
        // SAFETY: the path is a C string.
        let (_, log) = log::during(|| unsafe { sys::ggml_backend_load(path.as_ptr()) });

        let marker = format!("failed to load {}:", path.to_string_lossy());
        log.after(&marker).next().map(str::to_owned)
    }

    /// None if it has a device.
    fn why_unavailable(&self) -> Option<String> {
        // SAFETY: the name is a C string, and an unknown one gives null.
        let registered = unsafe { sys::ggml_backend_reg_by_name(self.registered_as.as_ptr()) };
        if registered.is_null() {
            return self
                .why_not_loaded()
                .or(Some("no driver for it could be started".to_owned()));
        }

        // SAFETY: the back end is in the registry.
        let devices = unsafe { sys::ggml_backend_reg_dev_count(registered) };
        (devices == 0)
            .then(|| "it finds no GPU; check the driver, and access to the device".to_owned())
    }
}

fn present() -> impl Iterator<Item = &'static GpuBackend> {
    GPU_BACKENDS
        .iter()
        .filter(|own| own.is_linked || own.library().is_some())
}

pub fn names() -> Vec<String> {
    let gpus = present().map(|own| own.name);
    std::iter::once("CPU")
        .chain(gpus)
        .map(str::to_owned)
        .collect()
}

pub fn unavailable() -> Vec<Unavailable> {
    let check = |own: &GpuBackend| {
        Some(Unavailable {
            backend: own.name.to_owned(),
            reason: own.why_unavailable()?,
        })
    };
    present().filter_map(check).collect()
}

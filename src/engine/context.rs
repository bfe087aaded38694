//! A context: decoding, logits, and moves on the cache.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use llama_cpp_sys_2 as sys;

use super::model::Model;
use super::{devices, log};
use crate::record::{CacheLayout, Device, DeviceKind, Flash, Placement, Settings, Token};
use crate::text::join;

/// `LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY`, a macro that the bindings leave out.
const WINDOW_ONLY: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// Tokens in the one cache, or in each sequence's own.
    pub cells: u32,
    pub slots: u32,
    pub layout: CacheLayout,
    pub flash: Flash,
}

impl Shape {
    /// The cells of all the caches together, for a model with this sliding window.
    pub fn total_cells(&self, window: u32, ubatch_size: u32) -> u64 {
        let separate = self.layout == CacheLayout::Separate;
        // Each fork has its own copy of a sliding window, and llama.cpp caps that cache at the context's size.
        let windows = match window.min(self.cells) {
            window if window > 0 && !separate && self.slots > 1 => {
                window.saturating_mul(self.slots).saturating_add(ubatch_size).min(1 << 30)
            }
            _ => 1,
        };
        let caches = if separate { self.slots } else { 1 };
        u64::from(self.cells.max(windows).next_multiple_of(256)) * u64::from(caches)
    }

    pub fn of(settings: &Settings, cells: u32, slots: u32) -> Shape {
        Shape {
            cells,
            slots,
            layout: settings.cache_layout.unwrap_or(CacheLayout::Unified),
            flash: settings.flash_attn,
        }
    }
}

/// Tokens that follow what a slot already holds.
pub struct Run<'a> {
    pub slot: u32,
    pub position: usize,
    pub tokens: &'a [Token],
    /// Whether the last token's logits are wanted. Each such row costs a pass over the vocabulary.
    pub logits: bool,
}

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

pub struct Context {
    raw: NonNull<sys::llama_context>,
    pool: sys::ggml_threadpool_t,
    pub model: Rc<Model>,
    pub shape: Shape,
    pub flash: bool,
    pub n_ctx: u32,
    pub n_batch: u32,
    pub n_ubatch: u32,
    pub threads: (u32, u32),
}

type Visit = extern "C" fn(*mut c_void, sys::ggml_backend_buffer_type_t, usize, usize, usize);
unsafe extern "C" {
    fn dyno_memory_breakdown(context: *const sys::llama_context, state: *mut c_void, visit: Visit);
}

fn cache_type(name: &str) -> Result<sys::ggml_type> {
    // SAFETY: every number below the count is a type with a name.
    (0..sys::GGML_TYPE_COUNT)
        .find(|&kind| log::owned(unsafe { sys::ggml_type_name(kind) }) == name)
        .with_context(|| format!("unknown cache type {name}"))
}

/// llama.cpp's parameters for a context.
pub fn parameters(model: &Model, settings: &Settings, shape: &Shape) -> Result<sys::llama_context_params> {
    let total = shape.total_cells(model.window(), settings.ubatch_size);

    // SAFETY: the call takes nothing, and returns plain data.
    let mut params = unsafe { sys::llama_context_default_params() };
    params.n_ctx = i32::try_from(total).ok().context("the context is too large; lower -c or --parallel")? as u32;
    params.n_batch = settings.batch_size.max(shape.slots);
    params.n_ubatch = settings.ubatch_size;
    params.n_seq_max = shape.slots;
    params.n_outputs_max = shape.slots;
    params.kv_unified = shape.layout == CacheLayout::Unified;
    params.swa_full = false;
    params.n_threads = settings.threads as i32;
    params.n_threads_batch = settings.threads as i32;
    params.type_k = cache_type(&settings.cache_type_k)?;
    params.type_v = cache_type(&settings.cache_type_v)?;
    params.offload_kqv = !settings.no_kv_offload;
    params.op_offload = !settings.no_op_offload;
    params.no_perf = true;
    params.flash_attn_type = match shape.flash {
        Flash::Auto => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
        Flash::On => sys::LLAMA_FLASH_ATTN_TYPE_ENABLED,
        Flash::Off => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
    };
    Ok(params)
}

/// The mean size of a value in the K and V caches.
pub fn bytes_per_cached_value(settings: &Settings) -> Result<f64> {
    // SAFETY: the type is one that `cache_type` found.
    let size = |kind| unsafe { sys::ggml_type_size(kind) as f64 / sys::ggml_blck_size(kind) as f64 };
    Ok((size(cache_type(&settings.cache_type_k)?) + size(cache_type(&settings.cache_type_v)?)) / 2.0)
}

// SAFETY, for every block below: the context and its model are alive, slots are below `shape.slots`,
// and buffers are passed with their true sizes.
impl Context {
    pub fn new(model: &Rc<Model>, settings: &Settings, shape: &Shape) -> Result<Context> {
        let params = parameters(model, settings, shape)?;
        let total = params.n_ctx;
        let (raw, log) = log::during(|| unsafe { sys::llama_init_from_model(model.raw.as_ptr(), params) });
        let reason = log.reason();
        let remedy = if reason.contains("alloc") { "lower -c, --parallel or -ngl" } else { "change -fa, -ctk or -ctv" };
        let raw = NonNull::new(raw)
            .ok_or_else(|| anyhow!("a context of {total} tokens cannot be made: {reason}; {remedy}"))?;
        let flash = match log.after("flash_attn            =").next() {
            Some("auto") => log.after("Flash Attention ").any(|rest| rest.starts_with("enabled")),
            said => said == Some("enabled"),
        };
        let at = raw.as_ptr();
        let context = unsafe {
            let pool = sys::ggml_threadpool_new(&mut sys::ggml_threadpool_params_default(params.n_threads));
            sys::llama_attach_threadpool(at, pool, null_mut());
            Context {
                raw,
                pool,
                model: model.clone(),
                shape: *shape,
                flash,
                n_ctx: sys::llama_n_ctx(at),
                n_batch: sys::llama_n_batch(at).min(settings.batch_size),
                n_ubatch: sys::llama_n_ubatch(at),
                threads: (sys::llama_n_threads(at) as u32, sys::llama_n_threads_batch(at) as u32),
            }
        };
        ensure!(
            !context.cache().is_null(),
            "this is an encoder model, which cannot generate text; use a chat or base model"
        );
        Ok(context)
    }

    /// The same sequences in a context with more cells. The old one is freed first, so that only the copy in
    /// between takes memory beside the new one.
    pub fn grown(self, settings: &Settings, cells: u32) -> Result<Context> {
        let mut state = vec![0; unsafe { sys::llama_state_get_size(self.raw.as_ptr()) }];
        let written = unsafe { sys::llama_state_get_data(self.raw.as_ptr(), state.as_mut_ptr(), state.len()) };
        ensure!(written > 0, "llama.cpp could not save its cache");

        let model = self.model.clone();
        let shape = Shape { cells, ..self.shape };
        drop(self);

        let context = Context::new(&model, settings, &shape)?;
        let (read, log) =
            log::during(|| unsafe { sys::llama_state_set_data(context.raw.as_ptr(), state.as_ptr(), written) });
        ensure!(read == written, "llama.cpp could not restore its cache: {}", log.reason());
        Ok(context)
    }

    /// Uses this many of its threads from the next batch on.
    pub fn use_threads(&mut self, threads: u32) {
        let threads = threads.clamp(1, self.threads.0) as i32;
        unsafe { sys::llama_set_n_threads(self.raw.as_ptr(), threads, threads) }
    }

    fn cache(&self) -> sys::llama_memory_t {
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// Starts the work; a GPU may still be at it when this returns.
    pub fn decode(&mut self, runs: &[Run]) -> Result<()> {
        let mut tokens: Vec<Token> = runs.iter().flat_map(|run| run.tokens).copied().collect();
        let mut positions: Vec<i32> =
            runs.iter().flat_map(|run| (run.position..).take(run.tokens.len())).map(|at| at as i32).collect();
        let mut slots: Vec<i32> = runs.iter().flat_map(|run| run.tokens.iter().map(|_| run.slot as i32)).collect();
        let mut wanted: Vec<i8> = runs
            .iter()
            .flat_map(|run| (1..=run.tokens.len()).map(|n| i8::from(run.logits && n == run.tokens.len())))
            .collect();
        // llama.cpp aborts on a batch that is too large.
        ensure!(
            (1..=self.n_batch.max(self.shape.slots) as usize).contains(&tokens.len()),
            "a batch of {} tokens cannot be decoded",
            tokens.len()
        );
        let mut slot_lists: Vec<*mut i32> = slots.iter_mut().map(std::ptr::from_mut).collect();
        let mut ones = vec![1; tokens.len()];
        let batch = sys::llama_batch {
            n_tokens: tokens.len() as i32,
            token: tokens.as_mut_ptr(),
            embd: null_mut(),
            pos: positions.as_mut_ptr(),
            n_seq_id: ones.as_mut_ptr(),
            seq_id: slot_lists.as_mut_ptr(),
            logits: wanted.as_mut_ptr(),
        };
        match log::during(|| unsafe { sys::llama_decode(self.raw.as_ptr(), batch) }) {
            (0, _) => Ok(()),
            (1, _) => bail!("llama.cpp found no room in its cache; try --cache-layout separate, or a lower --parallel"),
            (status, log) => bail!("llama.cpp could not decode (status {status}): {}", log.reason()),
        }
    }

    /// Evaluates any number of tokens in one slot, with logits for the last.
    pub fn feed(&mut self, slot: u32, start: usize, tokens: &[Token]) -> Result<()> {
        let mut position = start;
        for chunk in tokens.chunks(self.n_batch as usize) {
            self.decode(&[Run {
                slot,
                position,
                tokens: chunk,
                logits: position + chunk.len() == start + tokens.len(),
            }])?;
            position += chunk.len();
        }
        Ok(())
    }

    pub fn synchronize(&mut self) {
        unsafe { sys::llama_synchronize(self.raw.as_ptr()) }
    }

    /// The logits of a token of the last batch, by its index there; -1 is the last that has any.
    pub fn logits(&self, index: i32) -> Result<&[f32]> {
        let row = unsafe { sys::llama_get_logits_ith(self.raw.as_ptr(), index) };
        ensure!(!row.is_null(), "llama.cpp gave no logits");
        Ok(unsafe { std::slice::from_raw_parts(row, self.model.vocab().size as usize) })
    }

    /// Copies a whole sequence, which is the one move that is right on every kind of cache.
    pub fn fork(&mut self, from: u32, to: u32) -> Result<()> {
        unsafe { sys::llama_memory_seq_cp(self.cache(), from as i32, to as i32, -1, -1) };
        if self.shape.layout == CacheLayout::Unified && self.model.window() > 0 {
            // A window's cell is reused only while one sequence owns it, so shared cells would fill the cache.
            let window = self.save(from, WINDOW_ONLY);
            self.restore(to, &window, WINDOW_ONLY)?;
        }
        Ok(())
    }

    /// Keeps the first `length` tokens. Only a model that `rewinds` can keep some but not all.
    pub fn truncate(&mut self, slot: u32, length: usize) -> Result<()> {
        ensure!(
            unsafe { sys::llama_memory_seq_rm(self.cache(), slot as i32, length as i32, -1) },
            "this cache cannot be rewound"
        );
        Ok(())
    }

    pub fn clear(&mut self) {
        unsafe { sys::llama_memory_clear(self.cache(), false) }
    }

    pub fn save(&mut self, slot: u32, flags: u32) -> Vec<u8> {
        let mut state = vec![0; unsafe { sys::llama_state_seq_get_size_ext(self.raw.as_ptr(), slot as i32, flags) }];
        unsafe {
            sys::llama_state_seq_get_data_ext(self.raw.as_ptr(), state.as_mut_ptr(), state.len(), slot as i32, flags)
        };
        state
    }

    pub fn restore(&mut self, slot: u32, state: &[u8], flags: u32) -> Result<()> {
        let (read, log) = log::during(|| unsafe {
            sys::llama_state_seq_set_data_ext(self.raw.as_ptr(), state.as_ptr(), state.len(), slot as i32, flags)
        });
        ensure!(read > 0, "llama.cpp could not restore a sequence: {}", log.reason());
        Ok(())
    }

    /// The memory in use, or for an outline what would be.
    pub fn buffers(&self) -> Vec<Buffer> {
        extern "C" fn add(
            state: *mut c_void,
            kind: sys::ggml_backend_buffer_type_t,
            weights: usize,
            cache: usize,
            compute: usize,
        ) {
            let buffers = unsafe { &mut *state.cast::<Vec<Buffer>>() };
            let device = unsafe { sys::ggml_backend_buft_get_device(kind) };
            let plain = unsafe { sys::ggml_backend_buft_is_host(kind) };
            let on_host = plain || device.is_null() || matches!(devices::kind(device), None | Some(DeviceKind::Cpu));
            buffers.push(Buffer {
                gpu: (!on_host).then(|| devices::name(device)),
                plain,
                weights: weights as u64,
                cache: cache as u64,
                compute: compute as u64,
            });
        }
        let mut buffers: Vec<Buffer> = Vec::new();
        unsafe { dyno_memory_breakdown(self.raw.as_ptr(), std::ptr::from_mut(&mut buffers).cast(), add) };
        buffers
    }

    pub fn placement(&self) -> Placement {
        let gpus = &self.model.gpus;
        let in_use = |buffer: &Buffer| buffer.gpu.is_some() && buffer.weights + buffer.cache + buffer.compute > 0;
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
        let helper = if self.model.layers_offloaded == 0 { "CPU+" } else { "" };
        Placement {
            device: format!("{helper}{}", of(|gpu| Some(&gpu.name)).unwrap_or_default()),
            backend: format!("{helper}{}", of(|gpu| Some(&gpu.backend)).unwrap_or_default()),
            device_description: join(gpus.iter().map(|gpu| &gpu.description), "/"),
            driver: of(|gpu| gpu.driver.as_ref()),
            driver_version: of(|gpu| gpu.driver_version.as_ref()),
            layers_offloaded: self.model.layers_offloaded,
            layers_total,
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context goes before the pool that it uses.
        unsafe {
            sys::llama_free(self.raw.as_ptr());
            sys::ggml_threadpool_free(self.pool);
        }
    }
}

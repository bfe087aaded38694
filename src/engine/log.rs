//! Captures llama.cpp's log: a failed call returns only null, and the reason is written there.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, Once, PoisonError};

use llama_cpp_sys_2 as sys;

static LINES: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());
/// Every warning about the quality of the output, and whether it has been passed on.
static WARNINGS: Mutex<Vec<(String, bool)>> = Mutex::new(Vec::new());

/// llama.cpp gives its warnings no kind, so those that bear on a model's output are known by their words.
const DEGRADED: [&str; 3] = ["degraded", "suboptimal", "missing pre-tokenizer"];

pub fn verbose() -> bool {
    std::env::var_os("DYNO_VERBOSE").is_some()
}

/// Copies a string that llama.cpp owns; null gives an empty one.
///
/// # Safety
///
/// `text` must be null, or point to bytes that end in a zero.
pub(super) unsafe fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller promises a C string.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

/// The text in a buffer that llama.cpp has filled, up to its first zero.
pub(super) fn from_buffer(buffer: &[c_char]) -> String {
    let bytes: Vec<u8> = buffer
        .iter()
        .map(|c| c.to_ne_bytes()[0])
        .take_while(|&byte| byte != 0)
        .collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

unsafe extern "C" fn keep(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: llama.cpp logs C strings.
    let text = unsafe { owned(text) };
    if verbose() {
        eprint!("{text}");
    }

    if level == sys::GGML_LOG_LEVEL_WARN
        && DEGRADED
            .iter()
            .any(|words| text.to_lowercase().contains(words))
    {
        let warning = without_function(text.trim()).to_owned();
        let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
        if warnings.iter().all(|(earlier, _)| *earlier != warning) {
            warnings.push((warning, false));
        }
    }

    let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
    if level != sys::GGML_LOG_LEVEL_DEBUG && lines.len() < 10_000 {
        lines.push((level == sys::GGML_LOG_LEVEL_ERROR, text));
    }
}

pub fn start() -> anyhow::Result<()> {
    static STARTED: Once = Once::new();
    let mut loaded = Ok(());

    STARTED.call_once(|| {
        // SAFETY: it runs once, before any other use of llama.cpp.
        unsafe { sys::llama_log_set(Some(keep), std::ptr::null_mut()) };
        // SAFETY: the call takes nothing, and runs once.
        loaded = super::backends::load().map(|()| unsafe { sys::llama_backend_init() });
    });
    loaded
}

/// What llama.cpp has said about degraded output since the last call, as one sentence.
pub fn new_warnings() -> Option<String> {
    let mut warnings = WARNINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut untold = Vec::new();
    for (warning, told) in warnings.iter_mut() {
        if !std::mem::replace(told, true) {
            untold.push(warning.trim_end_matches(['.', '!']));
        }
    }

    (!untold.is_empty()).then(|| format!("llama.cpp warns: {}", untold.join("; ")))
}

fn without_function(line: &str) -> &str {
    line.split_once(": ")
        .filter(|(function, _)| !function.contains(' '))
        .map_or(line, |(_, rest)| rest)
}

pub struct Log(Vec<(bool, String)>);

/// Runs `call`, and returns what it logged as well.
pub fn during<T>(call: impl FnOnce() -> T) -> (T, Log) {
    let take = || std::mem::take(&mut *LINES.lock().unwrap_or_else(PoisonError::into_inner));
    take();
    let result = call();
    (result, Log(take()))
}

impl Log {
    /// What follows `marker` on each line that has it.
    pub fn after<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter_map(move |(_, line)| Some(line.split_once(marker)?.1.trim()))
    }

    /// The first error, without the name of the function that logged it.
    pub fn reason(&self) -> String {
        let line = self
            .0
            .iter()
            .find(|(error, _)| *error)
            .map_or("no reason was logged", |(_, line)| line.trim());
        crate::text::excerpt(
            without_function(line).trim_start_matches("error loading model: "),
            300,
        )
    }
}

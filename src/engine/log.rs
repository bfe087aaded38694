//! Captures llama.cpp's log: a failed call returns only null, and the reason is written there.

use std::ffi::{CStr, c_char, c_void};
use std::sync::{Mutex, PoisonError};

use llama_cpp_sys_2 as sys;

static LINES: Mutex<Vec<(bool, String)>> = Mutex::new(Vec::new());

pub fn verbose() -> bool {
    std::env::var_os("DYNO_VERBOSE").is_some()
}

/// Copies a string that llama.cpp owns; null gives an empty one.
pub(super) fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: callers pass only what llama.cpp returned as a C string.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

extern "C" fn keep(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    let text = owned(text);
    if verbose() {
        eprint!("{text}");
    }
    let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
    if level != sys::GGML_LOG_LEVEL_DEBUG && lines.len() < 10_000 {
        lines.push((level == sys::GGML_LOG_LEVEL_ERROR, text));
    }
}

pub fn start() {
    // SAFETY: called once, before any other use of llama.cpp.
    unsafe {
        sys::llama_log_set(Some(keep), std::ptr::null_mut());
        sys::llama_backend_init();
    }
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
        self.0.iter().filter_map(move |(_, line)| Some(line.split_once(marker)?.1.trim()))
    }

    /// The first error, without the name of the function that logged it.
    pub fn reason(&self) -> String {
        let line = self.0.iter().find(|(error, _)| *error).map_or("no reason was logged", |(_, line)| line.trim());
        let line = line.split_once(": ").filter(|(function, _)| !function.contains(' ')).map_or(line, |(_, rest)| rest);
        crate::text::excerpt(line.trim_start_matches("error loading model: "), 300)
    }
}

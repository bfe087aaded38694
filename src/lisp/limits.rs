//! The limits on a program, and the count of the bytes that it holds. None depends on the machine.

use std::cell::Cell;

pub const STEPS: u64 = 50_000_000;
pub const HEAP_BYTES: usize = 10 << 20;
pub const STORED_BYTES: usize = 1 << 20;
pub const ITERATIONS: usize = 1_000;
/// Expressions and calls that are under way at once.
pub const EVAL_DEPTH: u32 = 10_000;
/// Keeps dropping, printing, hashing and comparing, which all recurse, within a small stack.
pub const VALUE_DEPTH: u32 = 200;
/// A value's size with its shared parts written out.
pub const VALUE_WEIGHT: u64 = 1 << 40;
pub const INTEGER_BITS: u64 = 1 << 15;
pub const SOURCE_BYTES: usize = 1 << 16;
pub const SOURCE_DEPTH: usize = 200;
pub const EXPANDED_DEPTH: usize = 500;
pub const SYMBOLS: usize = 10_000;
pub const LOCALS: usize = 1_000;
pub const PRINT_CHARS: usize = 2_000;
pub const HISTORY_BYTES: usize = 1 << 10;
pub const FORMAT_WIDTH: usize = 1_000;
pub const PATTERN_BYTES: usize = 256;
pub const PATTERN_INSTRUCTIONS: usize = 10_000;
pub const REGEX_INPUT_BYTES: usize = 32 << 10;
/// For a match at one position.
pub const REGEX_STEPS: u64 = 100_000;

/// What a value in a collection counts for. Sizes are nominal, so that they are the same on every platform.
pub const SLOT_BYTES: usize = 8;
const HEADER_BYTES: usize = 16;

thread_local! {
    /// The bytes taken since the running program began, less those given back. `None` while none runs.
    static HELD: Cell<Option<isize>> = const { Cell::new(None) };
}

/// Counts the leases that `run` takes. A program stays on one thread, so the count is its own.
pub fn metered<T>(run: impl FnOnce() -> T) -> T {
    HELD.set(Some(0));
    let result = run();
    HELD.set(None);
    result
}

#[inline]
pub fn held() -> usize {
    HELD.get().unwrap_or(0).max(0).unsigned_abs()
}

/// An allocation's share of the heap limit, given back when it is dropped.
/// What is made outside a program, such as a pack's data, is free.
pub struct Lease(usize);

impl Lease {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        let mut lease = Self(0);
        lease.grow(HEADER_BYTES + bytes);
        lease
    }

    #[inline]
    pub fn grow(&mut self, bytes: usize) {
        if let Some(held) = HELD.get() {
            HELD.set(Some(held.saturating_add_unsigned(bytes)));
            self.0 += bytes;
        }
    }

    pub fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        if let Some(held) = HELD.get() {
            HELD.set(Some(held.saturating_sub_unsigned(self.0)));
        }
    }
}

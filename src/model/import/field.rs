//! A value in a GGUF's header.

#[derive(Clone)]
pub enum Field {
    Whole(u32),
    Real(f32),
    Flag(bool),
    Text(String),
    Texts(Vec<String>),
    Integers(Vec<i32>),
}

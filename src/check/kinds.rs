//! Every kind of check that needs nothing but the reply.

use anyhow::Result;

use super::{Keys, ReplyCheck};

pub type Reader = fn(&mut Keys) -> Result<Box<dyn ReplyCheck>>;

/// Each with its `kind` in a pack.
pub const KINDS: &[(&str, Reader)] = &[
    ("exact", super::exact::read),
    ("contains", super::substrings::read_contains),
    ("forbids", super::substrings::read_forbids),
    ("regex", super::pattern::read),
    ("number", super::number::read),
    ("math", super::math::read),
    ("choice", super::choice::read),
    ("label", super::label::read),
    ("length", super::length::read),
    ("keywords", super::keywords::read),
    ("facts", super::facts::read),
    ("grounded", super::grounded::read),
    ("json", super::json::read),
    ("json_fields", super::json_fields::read),
    ("cron", super::cron::read),
    ("sed", super::sed::read),
    ("finished", super::finished::read),
    ("instructions", super::instructions::read),
    ("calls", super::calls::read),
    ("diagnosis", super::diagnosis::read),
];

//! llama.cpp's parser for one template and one list of tools.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::NonNull;

use anyhow::{Result, anyhow};
use llama_cpp_sys_2 as sys;

use crate::engine::model::Model;
use crate::engine::protocol::{CallFormat, ParsedTurn};
use crate::record::Call;

type Say = unsafe extern "C" fn(*mut c_void, *const c_char, *const u8, usize);

unsafe extern "C" {
    fn dyno_call_parser_new(
        model: *const sys::llama_model,
        source: *const c_char,
        tools: *const c_char,
        variables: *const c_char,
        may_think: bool,
        listener: *mut c_void,
        say: Say,
    ) -> *mut c_void;
    fn dyno_call_parser_read(
        parser: *const c_void,
        text: *const u8,
        length: usize,
        listener: *mut c_void,
        say: Say,
    );
    fn dyno_call_parser_free(parser: *mut c_void);
}

/// The named texts that the helper gives back, in their order.
#[derive(Default)]
struct Said(Vec<(String, String)>);

unsafe extern "C" fn hear(
    listener: *mut c_void,
    name: *const c_char,
    text: *const u8,
    length: usize,
) {
    // SAFETY: the listener is a `Said` that nothing else uses during the call.
    let said = unsafe { &mut *listener.cast::<Said>() };
    // SAFETY: the name is a C string literal.
    let name = unsafe { CStr::from_ptr(name) };
    // SAFETY: these are the bytes of a C++ string, whose pointer is never null.
    let text = unsafe { std::slice::from_raw_parts(text, length) };

    said.0.push((
        name.to_string_lossy().into_owned(),
        String::from_utf8_lossy(text).into_owned(),
    ));
}

impl Said {
    fn as_listener(&mut self) -> *mut c_void {
        std::ptr::from_mut(self).cast()
    }

    fn all(&self, name: &str) -> Vec<String> {
        let own = self.0.iter().filter(|(own, _)| own == name);
        own.map(|(_, text)| text.clone()).collect()
    }

    fn one(&self, name: &str) -> Option<String> {
        self.all(name).pop().filter(|text| !text.is_empty())
    }
}

pub struct CallParser {
    raw: NonNull<c_void>,
    /// Whether llama.cpp found a form of call in the template.
    can_call: bool,
    /// llama.cpp's own idea of how the prompt ends leaves the thinking open.
    assumes_open: bool,
    pub thinking_start: Option<String>,
    pub thinking_ends: Vec<String>,
    /// The control tokens that the parser must see.
    pub preserved: Vec<String>,
    /// It lies asleep until the reply matches one of the triggers.
    pub lazy_grammar: Option<String>,
    pub triggers: Vec<String>,
}

impl CallParser {
    pub fn new(model: &Model, format: &CallFormat) -> Result<CallParser> {
        let source = CString::new(format.template.as_str())?;
        let tools = CString::new(format.tools.to_string())?;
        let variables = CString::new(serde_json::to_string(&format.variables)?)?;

        let mut said = Said::default();
        // SAFETY: the model is loaded, the strings outlive the call, and `hear` is given the listener that it expects.
        let raw = unsafe {
            dyno_call_parser_new(
                model.raw.as_ptr(),
                source.as_ptr(),
                tools.as_ptr(),
                variables.as_ptr(),
                format.may_think,
                said.as_listener(),
                hear,
            )
        };
        let raw = NonNull::new(raw).ok_or_else(|| {
            let reason = crate::text::excerpt(&said.one("error").unwrap_or_default(), 300);
            anyhow!("llama.cpp cannot read calls of these tools in this chat template: {reason}")
        })?;

        let ending = said.one("generation_prompt").unwrap_or_default();
        let thinking_start = said.one("thinking_start");
        let thinking_ends = said.all("thinking_end");
        let opened_at = thinking_start
            .as_ref()
            .and_then(|tag| ending.rfind(tag.as_str()));
        let closed_at = thinking_ends
            .iter()
            .filter_map(|tag| ending.rfind(tag.as_str()))
            .max();

        Ok(CallParser {
            raw,
            can_call: said.one("can_call").is_some(),
            assumes_open: opened_at > closed_at,
            thinking_start,
            thinking_ends,
            preserved: said.all("preserved"),
            lazy_grammar: said.one("lazy_grammar"),
            triggers: said.all("trigger"),
        })
    }

    /// `text` is all that followed the prompt, and `opened` is whether that left the thinking open.
    pub fn read(&self, text: &str, opened: bool) -> ParsedTurn {
        let lead = match (opened, self.assumes_open) {
            (true, false) => self.thinking_start.as_ref(),
            (false, true) => self.thinking_ends.first(),
            _ => None,
        };
        let text = lead.cloned().unwrap_or_default() + text;

        let mut said = Said::default();
        // SAFETY: the parser is alive, the text has that length, and `hear` is given the listener that it expects.
        unsafe {
            dyno_call_parser_read(
                self.raw.as_ptr(),
                text.as_ptr(),
                text.len(),
                said.as_listener(),
                hear,
            )
        };

        let calls = said.all("name").into_iter().zip(said.all("arguments"));
        ParsedTurn {
            can_call: self.can_call,
            is_refused: said.one("error").is_some(),
            content: said.one("content").unwrap_or_default(),
            reasoning: said.one("reasoning"),
            calls: calls
                .map(|(name, arguments)| Call::new(name, &arguments.into()))
                .collect(),
        }
    }
}

impl Drop for CallParser {
    fn drop(&mut self) {
        // SAFETY: the parser has one owner.
        unsafe { dyno_call_parser_free(self.raw.as_ptr()) }
    }
}

//! Options as types, the same for flags, plans, packs and `models.toml`.
//!
//! A *set* is a struct that derives clap and serde, with one optional field for each option. Sets lie over one
//! another, so a field stays empty until someone gives it, and its default is filled in last. The sets here are
//! those that several jobs share. A job keeps its own in its folder.

mod axis;
mod choosing;
mod engine;
mod flags;
pub mod need;
mod number;
mod prompt;
mod reuse;
mod sampling;
mod set;
mod setting_values;
mod settings;
mod sharing;
mod speculation;
mod value;
mod written;

pub use axis::{Axis, Item, Repeated};
pub use choosing::{ChooseOptions, Preference};
pub use engine::{DeviceRequest, EngineOptions};
pub(crate) use number::real;
pub use number::{Real, Share, SomeTokens, Tokens, Whole};
pub use prompt::{PINNED_DATE, PromptOptions};
pub use reuse::ReuseOptions;
pub use sampling::{Sampling, SamplingOptions, TrialOptions};
pub use set::{OptionSet, Options, take_options, with_default};
pub use setting_values::SettingValues;
pub use settings::{
    CacheLayout, CacheType, Devices, Flash, LoadMode, Offload, REPLY_SETTINGS, Settings, SplitMode,
    unusual_reply_settings,
};
pub use sharing::{Sharing, SharingOptions};
pub use speculation::{SpecType, Speculation};
pub use value::{FilePath, Switch, Text, is_on};
pub(crate) use written::deserialize_from_text;
pub use written::{read_from_text, texts_of};

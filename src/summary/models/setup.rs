//! How the engine ran, so that only a true repeat replaces an older result, and speed joins only its own scores.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::folder::Run;
use crate::jobs::speed::Timing;
use crate::options::{REPLY_SETTINGS, SettingValues, Settings};
use crate::plan::JobFormat;
use crate::plan::combinations::combinations;
use crate::record::{Head, Placement};
use crate::text;

/// Settings by name, in words.
pub type Words = BTreeMap<String, String>;

pub static USUAL: LazyLock<Words> =
    LazyLock::new(|| words(&SettingValues::of(&Settings::default())));

fn words(values: &SettingValues) -> Words {
    values
        .iter()
        .map(|(name, value)| (name.to_owned(), text::plain(value)))
        .collect()
}

/// Where a model really ran.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Whereabouts {
    /// The back end, the device and its driver.
    pub place: String,
    pub llama_cpp: String,
    /// The layers on a GPU, if only some were.
    pub gpu_layers: Option<String>,
}

impl Whereabouts {
    pub fn of(placement: &Placement, llama_cpp: &str) -> Whereabouts {
        let Placement {
            backend,
            device_description,
            layers_offloaded,
            layers_total,
            ..
        } = placement;
        let place = format!(
            "{backend}: {device_description} {}",
            placement.driver_in_words()
        );
        let is_partly_offloaded = (1..*layers_total).contains(layers_offloaded);

        Whereabouts {
            place: place.trim_end().to_owned(),
            llama_cpp: llama_cpp.to_owned(),
            gpu_layers: is_partly_offloaded.then(|| format!("{layers_offloaded}/{layers_total}")),
        }
    }
}

/// Of a speed test.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TimedSetup {
    /// All of them.
    pub settings: Words,
    pub whereabouts: Whereabouts,
    pub cpu: String,
}

impl TimedSetup {
    pub fn of(timing: &Timing) -> TimedSetup {
        TimedSetup {
            settings: words(&timing.settings),
            whereabouts: Whereabouts::of(&timing.placement, &timing.origin.llama_cpp),
            cpu: timing.origin.cpu.clone(),
        }
    }
}

/// Of generated replies. It is empty for those that were made elsewhere.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ReplySetup {
    /// Those that can change a reply or that the job varied, where they are not the defaults.
    pub settings: Words,
    pub whereabouts: Option<Whereabouts>,
}

/// The settings that the plan and `models.toml` gave a local model in this job.
fn planned_settings(run: &Run, head: &Head, job: &JobFormat) -> Option<Settings> {
    let setup = &run.setup;
    setup.identity(&run.state, &head.model)?;

    let all = combinations(&setup.plan.options(job), &setup.manifest.devices).ok()?;
    let own = all
        .iter()
        .find(|combination| combination.axes == *head.axes)?;
    Some(
        setup
            .settings(&setup.model(&head.model)?.entry, own)
            .ok()?
            .settings,
    )
}

impl ReplySetup {
    pub fn new(all: &SettingValues, head: &Head, whereabouts: Option<Whereabouts>) -> ReplySetup {
        let mut given = all.clone();
        given.retain(|name, _| REPLY_SETTINGS.contains(&name));
        given.extend(&head.axes);

        let mut settings = words(&given);
        settings.retain(|name, value| name == "threads" || USUAL.get(name) != Some(value));
        ReplySetup {
            settings,
            whereabouts,
        }
    }

    pub fn of(run: &Run, head: &Head, job: &JobFormat) -> ReplySetup {
        let mut uses = run.state.engine_uses.iter();
        let used = uses.find(|used| {
            *used.model == *head.model && used.axes == *head.axes && used.job == job.name
        });
        let llama_cpp = &run.setup.manifest.build.llama_cpp;

        ReplySetup::new(
            &SettingValues::of(&planned_settings(run, head, job)),
            head,
            used.map(|used| Whereabouts::of(&used.settings.placement, llama_cpp)),
        )
    }

    /// Whether a speed test ran as these replies did, in all that could change a reply.
    pub fn agrees_with(&self, timed: &TimedSetup) -> bool {
        let is_same =
            |name: &str| timed.settings.get(name) == self.settings.get(name).or(USUAL.get(name));
        let varied_agree = self
            .settings
            .iter()
            .all(|(name, value)| timed.settings.get(name).is_none_or(|own| own == value));

        self.whereabouts
            .as_ref()
            .is_none_or(|own| *own == timed.whereabouts)
            && REPLY_SETTINGS.into_iter().all(is_same)
            && varied_agree
    }
}

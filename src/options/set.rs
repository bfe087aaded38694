//! What every set of options can do, and the collection of sets that a job or a command takes.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Args, Command};
use merge::Merge;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::flags;
use super::setting_values::SettingValues;
use crate::input::Table;

/// A struct with an optional field for each option. Merging fills the empty fields from another.
pub trait OptionSet:
    Args + Serialize + DeserializeOwned + Merge + Clone + Debug + Default + Send + Sync + 'static
{
    /// The files that it names, each with its option. They are made absolute, bundled, and kept out of reports.
    fn paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        Vec::new()
    }

    /// The models that it names. They are bundled, and their folders and hosts are kept out of reports.
    fn models(&mut self) -> Vec<&mut String> {
        Vec::new()
    }

    /// These options, with `lower` where they are silent.
    fn over(mut self, lower: &Self) -> Self {
        self.merge(lower.clone());
        self
    }
}

/// A flag's help, ending with the default that the code uses.
pub fn with_default(help: &str, default: impl Display) -> String {
    format!("{help} [default: {default}]")
}

/// The keys by which a file may give an option, beside its own name.
fn other_keys(flag: &Arg) -> Vec<String> {
    let aliases = flag.get_all_aliases().unwrap_or_default();
    let words = aliases.into_iter().map(|alias| alias.replace('-', "_"));
    flag.get_short()
        .map(String::from)
        .into_iter()
        .chain(words)
        .collect()
}

/// Takes a set's options out of a file's table.
pub fn take_options<T: OptionSet>(table: &mut Table) -> Result<T> {
    let present = table.keys();
    let mut options = T::default();
    for flag in flags::derived::<T>() {
        let name = flag.get_id().as_str();
        let mut keys = other_keys(&flag);
        keys.retain(|key| present.contains(key));
        keys.insert(0, name.to_owned());

        let mut is_given = false;
        for key in keys {
            let place = table.place(&key);
            if let Some(given) = table.take_with(&key, |value| flags::with_only(&flag, value))? {
                ensure!(!is_given, "{place}: `{key}` repeats `{name}`; keep one");
                is_given = true;
                options.merge(given);
            }
        }
    }

    Ok(options)
}

/// An [`OptionSet`] of any type.
trait AnySet: Any + Debug + Send + Sync {
    fn boxed(&self) -> Box<dyn AnySet>;
    fn flags(&self) -> Vec<Arg>;
    fn read_flags(&mut self, matches: &ArgMatches) -> Result<()>;
    fn take_from(&mut self, table: &mut Table) -> Result<()>;
    /// Says whether `upper` is of the same type.
    fn override_with(&mut self, upper: &dyn Any) -> bool;
    fn given(&self) -> SettingValues;
    fn as_flags(&self) -> Vec<String>;
    fn named_paths(&mut self) -> Vec<(&'static str, &mut PathBuf)>;
    fn named_models(&mut self) -> Vec<&mut String>;
}

impl<T: OptionSet> AnySet for T {
    fn boxed(&self) -> Box<dyn AnySet> {
        Box::new(self.clone())
    }

    fn flags(&self) -> Vec<Arg> {
        flags::derived::<T>()
    }

    fn read_flags(&mut self, matches: &ArgMatches) -> Result<()> {
        *self = flags::read(matches)?;
        Ok(())
    }

    fn take_from(&mut self, table: &mut Table) -> Result<()> {
        *self = take_options::<T>(table)?.over(self);
        Ok(())
    }

    fn override_with(&mut self, upper: &dyn Any) -> bool {
        let Some(upper) = upper.downcast_ref::<T>() else {
            return false;
        };
        *self = upper.clone().over(self);
        true
    }

    fn given(&self) -> SettingValues {
        SettingValues::of(self)
    }

    fn as_flags(&self) -> Vec<String> {
        flags::as_flags(self)
    }

    fn named_paths(&mut self) -> Vec<(&'static str, &mut PathBuf)> {
        self.paths()
    }

    fn named_models(&mut self) -> Vec<&mut String> {
        self.models()
    }
}

/// Sets of options, at most one of each type.
#[derive(Debug, Default)]
pub struct Options(Vec<Box<dyn AnySet>>);

impl Clone for Options {
    fn clone(&self) -> Self {
        Options(self.0.iter().map(|set| set.boxed()).collect())
    }
}

impl Options {
    /// Adds an empty set.
    pub fn with<T: OptionSet>(mut self) -> Options {
        self.0.push(Box::<T>::default());
        self
    }

    /// Adds those of the other's sets that are not here yet.
    pub fn with_all(mut self, other: Options) -> Options {
        let type_of = |set: &dyn AnySet| (set as &dyn Any).type_id();
        for set in other.0 {
            if self
                .0
                .iter()
                .all(|own| type_of(own.as_ref()) != type_of(set.as_ref()))
            {
                self.0.push(set);
            }
        }

        self
    }

    pub fn find<T: OptionSet>(&self) -> Option<&T> {
        self.0
            .iter()
            .find_map(|set| (set.as_ref() as &dyn Any).downcast_ref())
    }

    /// A copy of a set, which is empty if there is none of that type.
    pub fn get<T: OptionSet>(&self) -> T {
        self.find().cloned().unwrap_or_default()
    }

    /// Changes the set of a type, if there is one.
    pub fn edit<T: OptionSet>(&mut self, change: impl FnOnce(&mut T)) {
        if let Some(set) = self
            .0
            .iter_mut()
            .find_map(|set| (set.as_mut() as &mut dyn Any).downcast_mut())
        {
            change(set);
        }
    }

    /// Adds the flags to a command. A flag loses its aliases where an earlier one has any of those names.
    pub fn declare(&self, mut command: Command) -> Command {
        for flag in self.0.iter().flat_map(|set| set.flags()) {
            let aliases = flag.get_all_aliases().unwrap_or_default();
            let is_taken = command
                .get_arguments()
                .filter_map(Arg::get_long)
                .any(|long| aliases.contains(&long));
            let flag = if is_taken { flag.alias(None) } else { flag };
            command = command.arg(flags::declare(flag));
        }

        command
    }

    pub fn read_flags(mut self, matches: &ArgMatches) -> Result<Options> {
        self.0
            .iter_mut()
            .try_for_each(|set| set.read_flags(matches))?;
        Ok(self)
    }

    /// Lays the options that a table has over these.
    pub fn take_from(&mut self, table: &mut Table) -> Result<()> {
        self.0.iter_mut().try_for_each(|set| set.take_from(table))
    }

    /// Lays each of the other's sets over the one of its type. A set of any other type is passed over.
    pub fn override_with(&mut self, upper: &Options) {
        for set in &upper.0 {
            self.0.iter_mut().any(|own| own.override_with(set.as_ref()));
        }
    }

    /// Every option that was given, by its name.
    pub fn given(&self) -> SettingValues {
        let mut all = SettingValues::default();
        for set in &self.0 {
            all.extend(&set.given());
        }
        all
    }

    pub fn as_flags(&self) -> Vec<String> {
        self.0.iter().flat_map(|set| set.as_flags()).collect()
    }

    /// See [`OptionSet::paths`].
    pub fn paths(&mut self) -> impl Iterator<Item = (&'static str, &mut PathBuf)> {
        self.0.iter_mut().flat_map(|set| set.named_paths())
    }

    /// See [`OptionSet::models`].
    pub fn models(&mut self) -> impl Iterator<Item = &mut String> {
        self.0.iter_mut().flat_map(|set| set.named_models())
    }

    /// The options whose flag and type disagree on whether they take a list.
    #[cfg(test)]
    pub fn misdeclared(&self) -> Vec<String> {
        let refuses_lists = |flag: &Arg| {
            let mut table = Table::parse(&format!("{} = []", flag.get_id()), "test").unwrap();
            let outcome = self.clone().take_from(&mut table);
            outcome.is_err_and(|error| !error.to_string().contains("the list is empty"))
        };

        let all = self.0.iter().flat_map(|set| set.flags());
        all.filter(|flag| flags::takes_a_list(flag) == refuses_lists(flag))
            .map(|flag| flag.get_id().to_string())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{EngineOptions, SamplingOptions};

    fn empty() -> Options {
        Options::default()
            .with::<EngineOptions>()
            .with::<SamplingOptions>()
    }

    fn from_file(text: &str) -> Result<Options> {
        let mut table = Table::parse(text, "plan.toml")?;
        let mut options = empty();
        options.take_from(&mut table)?;
        table.finish()?;
        Ok(options)
    }

    fn from_flags<'a>(words: impl IntoIterator<Item = &'a str>) -> Options {
        let command = empty().declare(Command::new("dyno").no_binary_name(true));
        empty()
            .read_flags(&command.get_matches_from(words))
            .unwrap()
    }

    #[test]
    fn flags_and_a_file_give_the_same_options() {
        let flags =
            from_flags("-t 1,2 -t 4 --fa=1 --temp 1 --temp 0.5 --stop a,b --ignore-eos".split(' '));
        let file =
            "n_threads = '1-4*2'\nfa = true\ntemperature = 0.5\nstop = 'a,b'\nignore-eos = 1";

        assert_eq!(flags.given(), from_file(file).unwrap().given());
        assert_eq!(
            flags.as_flags(),
            [
                "--threads=1,2,4",
                "--flash-attn=on",
                "--temperature=0.5",
                "--ignore-eos=1",
                "--stop=a,b"
            ]
        );
        assert_eq!(
            from_flags(flags.as_flags().iter().map(String::as_str)).given(),
            flags.given()
        );
    }

    #[test]
    fn an_upper_layer_replaces_only_what_it_gives() {
        let mut options = from_file("threads = [1, 2]\ntop_k = 5\nstop = ['x']").unwrap();
        options.override_with(&from_file("threads = 3\nstop = []").unwrap());
        assert_eq!(options.as_flags(), ["--threads=3", "--top-k=5"]);
    }

    #[test]
    fn a_fault_in_a_file_is_named_with_its_line() {
        let fault = |text| from_file(text).unwrap_err().to_string();

        assert_eq!(
            fault("\nctk = 'q8_O'"),
            "plan.toml:2: `ctk`: unknown value `q8_O`; did you mean `q8_0`?"
        );
        assert_eq!(
            fault("threads = 1\nt = 2"),
            "plan.toml:2: `t` repeats `threads`; keep one"
        );
        assert_eq!(
            fault("top_k = [1, 2]"),
            "plan.toml:1: `top_k`: takes one value, not a list"
        );
        assert_eq!(
            fault("treads = 2"),
            "plan.toml:1: unknown key `treads`; did you mean `threads`?"
        );
    }
}

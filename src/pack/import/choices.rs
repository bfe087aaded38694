//! What the user says about a table, where its columns do not say it.

use serde::{Deserialize, Serialize};

use crate::words::words;

words!(CheckKind {
    Choice = "choice",
    Label = "label",
    Number = "number",
    Math = "math",
    Json = "json",
    Exact = "exact",
    Contains = "contains",
    Judge = "judge",
    Code = "code",
});

/// A pack remembers them, for `--update`.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    /// A Jinja template over the columns, such as '{{ subject }}: {{ body }}'
    #[arg(long, value_name = "JINJA", conflicts_with = "prompt_column")]
    pub prompt: Option<String>,
    /// The prompts' column [default: found by its name]
    #[arg(long, value_name = "NAME")]
    pub prompt_column: Option<String>,
    /// A system message for every case
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    /// The answers' column; several make one JSON object [default: found by its name]
    #[arg(long, value_name = "A,B")]
    pub expected_column: Option<String>,
    /// The ids' column [default: found by its name]
    #[arg(long, value_name = "NAME")]
    pub id_column: Option<String>,
    /// choice, label, number, math, json, exact, contains, judge or code [default: what suits the answers]
    #[arg(long, value_name = "KIND")]
    pub check: Option<CheckKind>,
    /// The number of the first option, where answers are numbers
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1), hide_short_help = true)]
    pub first_option: Option<u8>,
    /// The first row is a case; the columns are named column1, column2 and so on
    #[arg(long)]
    pub no_header: bool,
    /// A benchmark's recipe, by its name or as a file, or none [default: the one whose layout the file has]
    #[arg(long, value_name = "NAME")]
    pub recipe: Option<String>,
    /// A second table, with the answers under the same ids
    #[arg(long, value_name = "FILE")]
    pub answers: Option<String>,
    /// Put this many solved examples before each question
    #[arg(long, value_name = "N")]
    pub shots: Option<usize>,
    /// The examples' table [default: the last rows, which are then no cases]
    #[arg(long, value_name = "FILE", requires = "shots")]
    pub shots_from: Option<String>,
}

impl Choices {
    /// Whether they say how the columns are read, as a recipe does.
    pub fn maps_columns(&self) -> bool {
        let named = [
            &self.prompt,
            &self.prompt_column,
            &self.expected_column,
            &self.id_column,
        ];
        named.iter().any(|name| name.is_some())
            || self.check.is_some()
            || self.first_option.is_some()
    }

    /// With the `earlier` ones for all that is not given again.
    pub fn after(self, earlier: Choices) -> Choices {
        let says_prompt = self.prompt.is_some() || self.prompt_column.is_some();
        Choices {
            prompt: self.prompt.or(earlier.prompt.filter(|_| !says_prompt)),
            prompt_column: self
                .prompt_column
                .or(earlier.prompt_column.filter(|_| !says_prompt)),
            system: self.system.or(earlier.system),
            expected_column: self.expected_column.or(earlier.expected_column),
            id_column: self.id_column.or(earlier.id_column),
            check: self.check.or(earlier.check),
            first_option: self.first_option.or(earlier.first_option),
            no_header: self.no_header || earlier.no_header,
            recipe: self.recipe.or(earlier.recipe),
            answers: self.answers.or(earlier.answers),
            shots: self.shots.or(earlier.shots),
            shots_from: self.shots_from.or(earlier.shots_from),
        }
    }
}

//! Gives each column of a table its role.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};

use super::options::OptionColumns;
use super::template::Template;
use super::{Choices, chat, names};
use crate::input::grid::{Grid, column_key};
use crate::text::{excerpt, join, pattern, suggestion};

/// With more values than this, a column does not group the cases.
const MOST_TIERS: usize = 200;

#[derive(Default)]
pub struct Columns {
    pub id: Option<usize>,
    pub system: Option<usize>,
    pub history: Option<usize>,
    /// A list of messages, which is then the whole prompt.
    pub chat: Option<usize>,
    /// Those that a template uses, or else those that are sent one after the other.
    pub prompt: Vec<usize>,
    /// Those of `prompt` that are sent under their names.
    pub titles: Vec<usize>,
    pub options: Option<OptionColumns>,
    /// Empty where a chat's last turn is the answer.
    pub expected: Vec<usize>,
    pub tier: Option<usize>,
    pub split: Option<usize>,
    pub weight: Option<usize>,
}

/// Whether it is one of promptfoo's, by its name or by its cells.
pub fn is_assertion(grid: &Grid, column: usize) -> bool {
    let prefix = pattern!(r"^(?:(?:not-)?i?contains(?:-all|-any)?|llm-rubric):|^is-json$");
    let has_prefixes = || {
        grid.filled(column)
            .any(|cell| prefix.is_match(cell.text.trim()))
    };

    grid.header[column].to_lowercase().starts_with("__expected")
        || (grid.key(column).starts_with("expected") && has_prefixes())
}

/// The names in `--expected-column`. A comma may also be a part of one name.
fn listed<'a>(names: &'a str, header: &[String]) -> Vec<&'a str> {
    if header
        .iter()
        .any(|own| column_key(own) == column_key(names))
    {
        vec![names]
    } else {
        names
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .collect()
    }
}

/// How many of the two needed roles, prompt and answer, these names would fill.
pub fn roles_named(header: &[String], choices: &Choices, template: Option<&Template>) -> usize {
    let keys: HashSet<String> = header.iter().map(|name| column_key(name)).collect();
    let has_any = |lists: &[&[&str]]| {
        lists
            .iter()
            .copied()
            .flatten()
            .any(|name| keys.contains(*name))
    };
    let has = |name: &str| keys.contains(&column_key(name));

    let has_prompt = match (template, &choices.prompt_column) {
        (Some(template), _) => !template.columns_among(header).is_empty(),
        (None, Some(name)) => has(name),
        (None, None) => has_any(&[
            names::PROMPT,
            names::OTHER_PROMPT,
            names::TEXT,
            names::INSTRUCTION,
            names::CHAT,
        ]),
    };
    let has_answer = match &choices.expected_column {
        Some(names) => listed(names, header).into_iter().any(has),
        None => {
            has_any(&[
                names::EXPECTED,
                names::SURELY_EXPECTED,
                names::OTHER_EXPECTED,
                names::CLASS,
                names::CHAT,
                &["test", "test_list"],
            ]) || keys.iter().any(|key| key.starts_with("expected"))
        }
    };
    usize::from(has_prompt) + usize::from(has_answer)
}

struct Picker<'a> {
    grid: &'a Grid,
    choices: &'a Choices,
    columns: Columns,
}

impl Picker<'_> {
    fn free(&self) -> Vec<usize> {
        self.columns.left_out(self.grid)
    }

    /// The free columns with these names, in the order of the names.
    fn called(&self, names: &[&str]) -> Vec<usize> {
        let free = self.free();
        let with_name = |name: &&str| {
            Vec::from_iter(
                free.iter()
                    .copied()
                    .filter(|&own| self.grid.key(own) == *name),
            )
        };
        names.iter().flat_map(with_name).collect()
    }

    fn first(&self, names: &[&str]) -> Option<usize> {
        self.called(names).first().copied()
    }

    fn only(&self, columns: Vec<usize>, role: &str) -> Result<Option<usize>> {
        if let [first, second, ..] = columns[..] {
            bail!(
                "{}: both {} and {} could be the {role} column; choose with --{role}-column",
                self.grid.name,
                self.grid.title(first),
                self.grid.title(second)
            );
        }
        Ok(columns.first().copied())
    }

    fn chosen(&self, name: &str, role: &str) -> Result<usize> {
        let grid = self.grid;
        let key = match name.parse::<usize>() {
            Ok(number) if self.choices.no_header => format!("column{number}"),
            _ => column_key(name),
        };

        let matching = (0..grid.header.len()).filter(|&column| grid.key(column) == key);
        self.only(matching.collect(), role)?.ok_or_else(|| {
            let remedy = suggestion(name, grid.header.iter().map(String::as_str));
            anyhow!(
                "--{role}-column: {} has no column `{name}`; {remedy}",
                grid.name
            )
        })
    }

    fn lacking(&self, role: &str, remedy: &str) -> anyhow::Error {
        let Grid { name, header, .. } = self.grid;
        let among = excerpt(&join(header, ", "), 200);
        let is_data = |cell: &String| {
            cell.ends_with('?') || cell.split(' ').count() > 4 || cell.parse::<f64>().is_ok()
        };

        if roles_named(header, self.choices, None) == 0 && header.iter().any(is_data) {
            anyhow!(
                "{name} seems to have no header, since its first row is: {among}; if that is a case, give --no-header, \
                 or else name the columns with --prompt-column and --expected-column"
            )
        } else {
            let headless = if self.grid.names_its_fields {
                ""
            } else {
                ", or give --no-header if that row is a case"
            };
            anyhow!("{name} has no {role} column among: {among}; {remedy}{headless}")
        }
    }

    fn take_named_by_user(&mut self, template: Option<&Template>) -> Result<()> {
        if let Some(names) = &self.choices.expected_column {
            let columns = listed(names, &self.grid.header)
                .into_iter()
                .map(|name| self.chosen(name, "expected"));
            self.columns.expected = columns.collect::<Result<_>>()?;
        }
        if let Some(name) = &self.choices.prompt_column {
            self.columns.prompt = vec![self.chosen(name, "prompt")?];
        }
        if let Some(template) = template {
            self.columns.prompt = template.columns_of(self.grid)?;
        }
        if let Some(name) = &self.choices.id_column {
            self.columns.id = Some(self.chosen(name, "id")?);
        }
        Ok(())
    }

    /// The first column is the prompt, and the last is the answer.
    fn take_by_position(&mut self) {
        let free = self.free();
        if self.columns.expected.is_empty() {
            self.columns.expected.extend(free.last());
        }
        if self.columns.prompt.is_empty() {
            self.columns.prompt.extend(self.free().first());
        }
    }

    fn take_main_prompt(&mut self) -> Result<()> {
        if self.columns.prompt.is_empty() {
            let holds_chat =
                |column: &usize| self.grid.filled(*column).next().is_some_and(chat::is_chat);
            let chat = self.called(names::CHAT).into_iter().find(holds_chat);

            let main = match chat {
                Some(chat) => Some(chat),
                None => self.only(self.called(names::PROMPT), "prompt")?,
            };
            let main = main
                .or(self.first(names::OTHER_PROMPT))
                .or(self.first(names::TEXT));
            self.columns
                .prompt
                .extend(main.or(self.first(names::INSTRUCTION)));
        }

        if let [main] = self.columns.prompt[..]
            && self.choices.prompt.is_none()
            && self.grid.filled(main).next().is_some_and(chat::is_chat)
        {
            self.columns.chat = self.columns.prompt.pop();
        }
        Ok(())
    }

    fn is_about_a_text(&self) -> bool {
        let is_question = |&column: &usize| {
            ["question", "problem", "query"].contains(&self.grid.key(column).as_str())
        };
        !self.columns.prompt.iter().any(is_question)
    }

    fn take_expected(&mut self) -> Result<()> {
        let grid = self.grid;
        let assertions = Vec::from_iter(
            self.free()
                .into_iter()
                .filter(|&column| is_assertion(grid, column)),
        );
        let fields = Vec::from_iter(
            self.free()
                .into_iter()
                .filter(|&column| grid.key(column).starts_with("expected_")),
        );
        let chat_has_answers = self
            .columns
            .chat
            .is_some_and(|column| grid.filled(column).next().is_some_and(chat::has_answer));

        self.columns.expected = if !assertions.is_empty() {
            assertions
        } else if let Some(sure) = self.first(names::SURELY_EXPECTED) {
            vec![sure]
        } else if let Some(usual) = self.only(self.called(names::EXPECTED), "expected")? {
            vec![usual]
        } else if !fields.is_empty() {
            fields
        } else if chat_has_answers {
            return Ok(());
        } else {
            let class = self.first(names::CLASS).filter(|_| self.is_about_a_text());
            let remedy =
                "name it with --expected-column, and the prompt's with --prompt-column if need be";
            let other = self.first(names::OTHER_EXPECTED).or(class);
            vec![other.ok_or_else(|| self.lacking("expected", remedy))?]
        };
        Ok(())
    }

    /// An instruction, a title and a context go before the main column.
    fn take_rest_of_prompt(&mut self) {
        let [main] = self.columns.prompt[..] else {
            return;
        };
        let is_instruction = names::INSTRUCTION.contains(&self.grid.key(main).as_str());

        let context = self.called(names::CONTEXT);
        if self.is_about_a_text() && names::TEXT.contains(&self.grid.key(main).as_str())
            || !context.is_empty()
        {
            self.columns.titles = self.called(names::TITLE);
        }

        let middle = [self.columns.titles.clone(), context].concat();
        self.columns.prompt = if is_instruction {
            [vec![main], middle].concat()
        } else {
            [self.called(names::INSTRUCTION), middle, vec![main]].concat()
        };
    }

    fn distinct(&self, column: usize) -> usize {
        HashSet::<&str>::from_iter(self.grid.filled(column).map(|cell| cell.text.trim())).len()
    }

    fn take_front_matter(&mut self) {
        let rows = self.grid.rows.len();
        let own_id = self
            .called(names::OTHER_ID)
            .into_iter()
            .find(|&column| self.distinct(column) == rows);
        self.columns.id = self.columns.id.or(self.first(names::ID)).or(own_id);

        self.columns.system = self.first(names::SYSTEM);
        self.columns.weight = self.first(&["weight"]);

        // A data set's own splits, such as `validation`, are not dyno's two.
        let is_foreign = |column: usize| {
            let mut cells = self.grid.filled(column);
            cells.any(|cell| {
                pattern!(r"(?i)^(?:val|valid|validation|dev|eval)$").is_match(cell.text.trim())
            })
        };
        self.columns.split = self.first(&["split"]).filter(|&column| !is_foreign(column));

        let groups = |&column: &usize| {
            let distinct = self.distinct(column);
            distinct <= MOST_TIERS && (distinct < rows || rows <= 10)
        };
        let usual = self.called(names::TIER).into_iter().find(groups);
        self.columns.tier = self.first(&["tier"]).or(usual);
    }
}

impl Columns {
    pub fn find(grid: &Grid, choices: &Choices, template: Option<&Template>) -> Result<Columns> {
        let mut picker = Picker {
            grid,
            choices,
            columns: Columns::default(),
        };

        picker.take_named_by_user(template)?;
        if choices.no_header {
            picker.take_by_position();
        }
        picker.take_main_prompt()?;
        if picker.columns.expected.is_empty() {
            picker.take_expected()?;
        }
        if template.is_none() {
            picker.take_rest_of_prompt();
        }

        if let [expected] = picker.columns.expected[..] {
            let candidates = [picker.free(), picker.columns.prompt.clone()].concat();
            let candidates = if template.is_some() {
                candidates
            } else {
                picker.free()
            };
            picker.columns.options =
                OptionColumns::find(grid, &candidates, expected, choices.no_header);
        }
        let holds_turns =
            |&column: &usize| grid.filled(column).all(|cell| cell.structure().is_some());
        picker.columns.history = picker.first(names::HISTORY).filter(holds_turns);
        picker.take_front_matter();

        if picker.columns.prompt.is_empty() && picker.columns.chat.is_none() {
            let [only] = picker.free()[..] else {
                return Err(picker.lacking(
                    "prompt",
                    "name it with --prompt-column, or join several with --prompt",
                ));
            };
            picker.columns.prompt.push(only);
        }
        Ok(picker.columns)
    }

    /// Each role that some columns have, in words.
    pub fn roles(&self) -> Vec<(&'static str, Vec<usize>)> {
        let options = self.options.as_ref().map(OptionColumns::columns);
        let all = [
            ("id", Vec::from_iter(self.id)),
            ("system message", Vec::from_iter(self.system)),
            ("earlier turns", Vec::from_iter(self.history)),
            ("messages", Vec::from_iter(self.chat)),
            ("prompt", self.prompt.clone()),
            ("options", options.unwrap_or_default()),
            ("answer", self.expected.clone()),
            ("tier", Vec::from_iter(self.tier)),
            ("split", Vec::from_iter(self.split)),
            ("weight", Vec::from_iter(self.weight)),
        ];
        all.into_iter()
            .filter(|(_, columns)| !columns.is_empty())
            .collect()
    }

    /// The columns that have no role, and either a name or some text.
    pub fn left_out(&self, grid: &Grid) -> Vec<usize> {
        let used: HashSet<usize> = self
            .roles()
            .into_iter()
            .flat_map(|(_, columns)| columns)
            .collect();
        let exists = |&column: &usize| {
            !grid.header[column].is_empty() || grid.filled(column).next().is_some()
        };

        (0..grid.header.len())
            .filter(|column| !used.contains(column))
            .filter(exists)
            .collect()
    }
}

//! Tables, whose figures keep their values beside their text.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use crate::stats::Estimate;
use crate::text;

/// What one row has in one column.
#[derive(Clone, Default, Serialize)]
pub struct Field {
    pub text: String,
    /// Follows the text in brackets, and in smaller print where there is any.
    pub detail: Option<String>,
    /// What it sorts by, if it is a figure.
    pub value: Option<f64>,
    /// The 95% interval of a share, for a page that can draw it.
    pub interval: Option<[f64; 2]>,
    /// Higher is better. None if it cannot be compared with the rest of its column.
    #[serde(skip)]
    pub merit: Option<f64>,
    pub is_best: bool,
}

const NOT_MEASURED: &str = "n/a";

impl Field {
    pub fn figure(value: f64, text: impl Into<String>) -> Field {
        Field {
            text: text.into(),
            value: Some(value),
            ..Field::default()
        }
    }

    pub fn count(count: impl TryInto<u64>) -> Field {
        let count = count.try_into().unwrap_or_default();
        Field::figure(count as f64, count.to_string())
    }

    /// `part/whole`.
    pub fn fraction(part: f64, whole: f64) -> Field {
        Field::figure(
            part,
            format!("{}/{}", text::trimmed(part), text::trimmed(whole)),
        )
    }

    pub fn decimal(value: f64, decimals: usize) -> Field {
        Field::figure(value, format!("{value:.decimals$}"))
    }

    pub fn bytes(count: u64) -> Field {
        Field::figure(count as f64, text::bytes(count))
    }

    pub fn percent(share: f64) -> Field {
        Field::figure(share, text::percent(share))
    }

    /// A rate with its 95% interval.
    pub fn rate(rate: Estimate) -> Field {
        let [value, low, high] = [rate.value, rate.low, rate.high].map(|share| share * 100.0);
        Field {
            interval: Some([rate.low, rate.high]),
            ..Field::figure(rate.value, format!("{value:.0}% ({low:.0}–{high:.0})"))
        }
    }

    /// A difference of rates with its 95% interval.
    pub fn gain(gain: Estimate) -> Field {
        let [value, low, high] = [gain.value, gain.low, gain.high].map(|share| share * 100.0);
        Field::figure(
            gain.value,
            format!("{value:+.0} points ({low:+.0} to {high:+.0})"),
        )
    }

    /// A relative change, such as `+4.2%`.
    pub fn change(share: f64) -> Field {
        Field::figure(share, format!("{:+.1}%", share * 100.0))
    }

    /// Says so where a figure was not measured. A plain `None` would leave the field empty.
    pub fn measured(field: Option<Field>) -> Field {
        field.unwrap_or_else(|| NOT_MEASURED.into())
    }

    /// Has it compete for the mark of its column's highest, if it `is_comparable`.
    pub fn highest_wins(self, is_comparable: bool) -> Field {
        Field {
            merit: self.value.filter(|_| is_comparable),
            ..self
        }
    }

    pub fn lowest_wins(self) -> Field {
        Field {
            merit: self.value.map(|value| -value),
            ..self
        }
    }

    pub fn followed_by(mut self, more: impl fmt::Display) -> Field {
        self.text += &more.to_string();
        self
    }

    /// Adds a remark after a comma, if there is one.
    pub fn remarked(self, remark: Option<impl fmt::Display>) -> Field {
        match remark {
            Some(remark) => self.followed_by(format_args!(", {remark}")),
            None => self,
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.detail {
            Some(detail) => write!(f, "{} ({detail})", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl From<String> for Field {
    fn from(text: String) -> Field {
        Field {
            text,
            ..Field::default()
        }
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Field {
        text.to_owned().into()
    }
}

impl From<&String> for Field {
    fn from(text: &String) -> Field {
        text.clone().into()
    }
}

impl<T: Into<Field>> From<Option<T>> for Field {
    fn from(field: Option<T>) -> Field {
        field.map(Into::into).unwrap_or_default()
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Column {
    pub title: String,
    /// It holds figures, so it is aligned to the right.
    pub is_right: bool,
    /// A narrow screen shows it beside the first column, and the others on request.
    pub is_key: bool,
    /// What its title means.
    pub about: Option<&'static str>,
}

/// Fields under the titles of their columns. The rows of a table need not have the same ones.
#[derive(Default)]
pub struct Row {
    fields: Vec<(Column, Field)>,
    is_charted: bool,
}

impl Row {
    pub fn new() -> Row {
        Row::default()
    }

    /// A row that the chart after its table shows too, so that a page with charts in it may leave the row out.
    pub fn charted() -> Row {
        Row {
            is_charted: true,
            ..Row::default()
        }
    }

    pub fn left(mut self, title: impl Into<String>, field: impl Into<Field>) -> Row {
        self.fields.push((
            Column {
                title: title.into(),
                ..Column::default()
            },
            field.into(),
        ));

        self
    }

    pub fn right(mut self, title: impl Into<String>, field: impl Into<Field>) -> Row {
        self.fields.push((
            Column {
                title: title.into(),
                is_right: true,
                ..Column::default()
            },
            field.into(),
        ));

        self
    }

    /// Says what the last column's title means.
    pub fn explained(mut self, about: &'static str) -> Row {
        if let Some((column, _)) = self.fields.last_mut() {
            column.about = Some(about);
        }
        self
    }

    /// Says whether the last column is one that a narrow screen keeps.
    pub fn key(mut self, is_key: bool) -> Row {
        if let Some((column, _)) = self.fields.last_mut() {
            column.is_key = is_key;
        }
        self
    }
}

/// A row with a field for each of the table's columns.
#[derive(Serialize)]
pub struct FullRow {
    pub fields: Vec<Field>,
    pub is_charted: bool,
}

#[derive(Serialize)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<FullRow>,
}

/// Nothing is marked where nothing is worse.
fn mark_the_best(rows: &mut [FullRow], column: usize) {
    let merits = || rows.iter().filter_map(|row| row.fields[column].merit);
    let best = merits().reduce(f64::max);
    if best == merits().reduce(f64::min) {
        return;
    }

    for row in rows {
        row.fields[column].is_best = row.fields[column].merit == best;
    }
}

impl Table {
    /// Columns come in the order in which they first appear. Those that are empty throughout are left out.
    pub(super) fn of(rows: Vec<Row>) -> Table {
        let mut is_used: IndexMap<Column, bool> = IndexMap::new();
        for (column, field) in rows.iter().flat_map(|row| &row.fields) {
            *is_used.entry(column.clone()).or_default() |= !field.text.is_empty();
        }

        is_used.retain(|_, is_used| *is_used);

        let fill = |row: Row| {
            let mut fields = vec![Field::default(); is_used.len()];
            for (column, field) in row.fields {
                if let Some(index) = is_used.get_index_of(&column) {
                    fields[index] = field;
                }
            }
            FullRow {
                fields,
                is_charted: row.is_charted,
            }
        };

        let mut rows: Vec<FullRow> = rows.into_iter().map(fill).collect();
        for column in 0..is_used.len() {
            mark_the_best(&mut rows, column);
        }

        Table {
            columns: is_used.into_keys().collect(),
            rows,
        }
    }
}

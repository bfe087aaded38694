//! Compares two results, without any tidying that would change their meaning.

use std::cmp::Ordering;

use crate::database::{Rows, Value};
use crate::text::{count, excerpt, join};

#[derive(Clone, Copy)]
pub struct Closeness {
    /// Relative.
    pub tolerance: f64,
    /// The tolerance applies to whole numbers too, as it must for a TTL that counts down.
    pub wholes: bool,
}

fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Whole(number) => Some(number as f64),
        Value::Real(number) => Some(number),
        _ => None,
    }
}

impl Closeness {
    fn near(self, a: f64, b: f64) -> bool {
        a == b
            || (a.is_nan() && b.is_nan())
            || ((a - b).is_finite() && (a - b).abs() <= self.tolerance * a.abs().max(b.abs()))
    }

    fn same_json(self, a: &serde_json::Value, b: &serde_json::Value) -> bool {
        use serde_json::Value::{Array, Number, Object};
        match (a, b) {
            (Number(a), Number(b)) if a.is_f64() || b.is_f64() => a
                .as_f64()
                .zip(b.as_f64())
                .is_some_and(|(a, b)| self.near(a, b)),
            (Array(a), Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same_json(a, b))
            }
            (Object(a), Object(b)) => {
                a.len() == b.len()
                    && a.iter()
                        .all(|(key, a)| b.get(key).is_some_and(|b| self.same_json(a, b)))
            }
            _ => a == b,
        }
    }

    pub fn same(self, a: &Value, b: &Value) -> bool {
        match (a, b) {
            (Value::Whole(a), Value::Whole(b)) if !self.wholes => a == b,
            (Value::Json(a), Value::Json(b)) => self.same_json(a, b),
            (Value::Json(json), Value::Text(text)) | (Value::Text(text), Value::Json(json)) => {
                serde_json::from_str(text).is_ok_and(|parsed| self.same_json(json, &parsed))
            }
            _ => number(a)
                .zip(number(b))
                .map_or(a == b, |(a, b)| self.near(a, b)),
        }
    }

    fn same_row(self, a: &[Value], b: &[Value]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same(a, b))
    }
}

pub fn shown(row: &[Value]) -> String {
    excerpt(&format!("({})", join(row, ", ")), 140)
}

/// Sorts by what is exact first, so that rows which differ only by rounding lie together.
fn sorted(rows: &Rows) -> Vec<&[Value]> {
    let key = |row: &[Value]| {
        let exact = row
            .iter()
            .filter(|value| number(value).is_none())
            .map(|value| match value {
                Value::Json(json) => {
                    let mut json = json.clone();
                    json.sort_all_objects();
                    json.to_string()
                }
                other => other.to_string(),
            });

        (
            exact.collect::<Vec<_>>(),
            row.iter().filter_map(number).collect::<Vec<_>>(),
        )
    };

    let mut keyed: Vec<_> = rows.iter().map(|row| (key(row), row.as_slice())).collect();
    keyed.sort_by(|(a, _), (b, _)| {
        let numbers = || {
            a.1.iter()
                .zip(&b.1)
                .map(|(a, b)| a.total_cmp(b))
                .find(|order| order.is_ne())
        };
        a.0.cmp(&b.0)
            .then_with(|| numbers().unwrap_or(Ordering::Equal))
    });

    keyed.into_iter().map(|(_, row)| row).collect()
}

/// An expected row that has no partner, in two results of one length.
fn unmatched<'a>(expected: &'a Rows, found: &Rows, closeness: Closeness) -> Option<&'a [Value]> {
    let pairs = sorted(expected).into_iter().zip(sorted(found));
    let (left, mut spare): (Vec<_>, Vec<_>) =
        pairs.filter(|(a, b)| !closeness.same_row(a, b)).unzip();
    spare.reverse();

    left.into_iter().find(|row| {
        match spare
            .iter()
            .rposition(|other| closeness.same_row(row, other))
        {
            Some(at) => spare.remove(at).len() != row.len(),
            None => true,
        }
    })
}

/// How `found` differs from `expected`, in words.
pub fn difference(
    expected: &Rows,
    found: &Rows,
    ordered: bool,
    closeness: Closeness,
) -> Option<String> {
    if let Some((a, b)) = expected
        .first()
        .zip(found.first())
        .filter(|(a, b)| a.len() != b.len())
    {
        return Some(format!(
            "it gives {}, and {} are expected",
            count(b.len(), "column"),
            a.len()
        ));
    }

    if expected.len() != found.len() {
        return Some(format!(
            "it gives {}, and the expected result has {}",
            count(found.len(), "row"),
            expected.len()
        ));
    }

    let first = expected
        .iter()
        .zip(found)
        .position(|(a, b)| !closeness.same_row(a, b))?;

    match (unmatched(expected, found, closeness), ordered) {
        (None, false) => None,
        (None, true) => Some(format!(
            "its rows are right, but out of order from row {}",
            first + 1
        )),
        (Some(row), false) => Some(format!("its result lacks the row {}", shown(row))),
        (Some(_), true) => Some(format!(
            "its row {} is {}, and {} is expected",
            first + 1,
            shown(&found[first]),
            shown(&expected[first])
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_that_changes_the_sort_order_still_matches() {
        let rows = |pairs: [(f64, i128); 2]| {
            pairs
                .map(|(real, whole)| vec![Value::Real(real), Value::Whole(whole)])
                .to_vec()
        };
        let closeness = Closeness {
            tolerance: 1e-6,
            wholes: false,
        };
        let expected = rows([(1.0, 7), (1.000_000_1, 8)]);

        assert_eq!(
            difference(
                &expected,
                &rows([(1.0, 8), (1.000_000_1, 7)]),
                false,
                closeness
            ),
            None
        );
        assert!(
            difference(
                &expected,
                &rows([(1.0, 8), (1.000_000_1, 8)]),
                false,
                closeness
            )
            .is_some()
        );
    }
}

//! The few Java methods that exist, for strings and dates. All times are in UTC.

use std::{cmp::Ordering, sync::Arc};

use jiff::{
    Timestamp,
    civil::{Date, DateTime},
    tz::Offset,
};

use super::{Builtin, builtin, strings};
use crate::lisp::{
    arguments::Args,
    error::{Outcome, expected},
    machine::Machine,
    value::Value,
};

/// The clock stands at the start of 2026, so that a reply scores the same whenever it is run.
const NOW_MILLISECONDS: i64 = 1_767_225_600_000;

pub const CONSTANTS: [(&str, f64); 3] = [
    ("Double/NaN", f64::NAN),
    ("Double/POSITIVE_INFINITY", f64::INFINITY),
    ("Double/NEGATIVE_INFINITY", f64::NEG_INFINITY),
];

pub static TABLE: &[Builtin] = &[
    builtin(".contains", "string part", strings::includes),
    builtin(".indexOf", "string part from?", |m, a| {
        Ok(strings::index_of(m, a)?.map_or(Value::Int(-1), Value::from))
    }),
    builtin(".lastIndexOf", "string part from?", |m, a| {
        Ok(strings::last_index_of(m, a)?.map_or(Value::Int(-1), Value::from))
    }),
    builtin(".startsWith", "string part", strings::starts_with),
    builtin(".endsWith", "string part", strings::ends_with),
    builtin(".toLowerCase", "string", strings::lower),
    builtin(".toUpperCase", "string", strings::upper),
    builtin(".getTime", "date", |_, a| {
        Ok(Value::Int(instant(&a[0])?.as_millisecond()))
    }),
    builtin(".isBefore", "date other", |_, a| {
        in_order(a, Ordering::Less)
    }),
    builtin(".isAfter", "date other", |_, a| {
        in_order(a, Ordering::Greater)
    }),
    builtin("java.util.Date.", "text-or-milliseconds?", datetime),
    builtin("LocalDate/parse", "string", |m, a| {
        m.work(8)?;
        m.text(&a[0])?.parse::<Date>().map_or_else(
            |_| expected("a date as YYYY-MM-DD", &a[0]),
            |date| Ok(Value::Date(date)),
        )
    }),
    builtin("System/currentTimeMillis", "", |_, _| {
        Ok(Value::Int(NOW_MILLISECONDS))
    }),
];

fn instant(value: &Value) -> Outcome<Timestamp> {
    let time = match value {
        Value::DateTime(time) => Some(**time),
        Value::Date(date) => Offset::UTC.to_timestamp((*date).into()).ok(),
        _ => None,
    };

    time.map_or_else(
        || {
            expected(
                "a date from LocalDate/parse; < and > compare date strings as they are",
                value,
            )
        },
        Ok,
    )
}

fn in_order(a: Args, wanted: Ordering) -> Outcome {
    Ok((instant(&a[0])?.cmp(&instant(&a[1])?) == wanted).into())
}

fn datetime(m: &mut Machine, a: Args) -> Outcome {
    m.work(16)?;
    let time = match a.0.first().unwrap_or(&Value::Int(NOW_MILLISECONDS)) {
        Value::Int(milliseconds) => Timestamp::from_millisecond(*milliseconds).ok(),
        text @ Value::Str(_) => {
            let text = m.text(text)?;
            text.parse().ok().or_else(|| {
                Offset::UTC
                    .to_timestamp(text.parse::<DateTime>().ok()?)
                    .ok()
            })
        }
        other => instant(other).ok(),
    };

    time.map_or_else(
        || expected("an ISO 8601 date or milliseconds", &a[0]),
        |time| Ok(Value::DateTime(Arc::new(time))),
    )
}

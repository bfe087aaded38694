//! One connection for untrusted statements. Its limits are enforced from outside, where no SET reaches.

use std::io::Read;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use postgres::error::DbError;
use postgres::types::Type;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::database::server::{Attempt, MOST_BYTES, MOST_ROWS, Refusal, Session};
use crate::database::statements::split;
use crate::database::value::{Rows, Value};
use crate::pack::database::DatabaseKind;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// What a session may add to its database.
const MOST_GROWTH: i64 = 512 << 20;

pub struct Connection<'a> {
    client: Client,
    admin: &'a mut Client,
    pid: i32,
    database: String,
    size: i64,
}

enum Trouble {
    Refused(Refusal),
    /// The connection is in no known state.
    Lost(String),
    Broken(String),
}

impl From<postgres::Error> for Trouble {
    fn from(error: postgres::Error) -> Trouble {
        // A full disk, or a fault of input and output; unless a procedure only raised that code.
        let is_systems = |found: &DbError| {
            ["53100", "58030"].contains(&found.code().code())
                && found.routine() != Some("exec_stmt_raise")
        };

        match error.as_db_error() {
            Some(found) if is_systems(found) => Trouble::Broken(found.message().to_owned()),
            Some(found) if !["FATAL", "PANIC"].contains(&found.severity()) => {
                let code = found.code().code().to_owned();
                let message = found.message().to_owned();
                // Class 53 is "insufficient resources", and 54 "program limit exceeded".
                let too_much = ["53200", "53400", "54000"].contains(&code.as_str());
                Trouble::Refused(if too_much {
                    Refusal::TooLarge(message)
                } else {
                    Refusal::Error { code, message }
                })
            }
            _ => Trouble::Lost(said(error).to_string()),
        }
    }
}

fn value(text: &str, kind: &Type) -> Value {
    match *kind {
        Type::BOOL => Value::Bool(text == "t"),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => Value::number(text),
        Type::FLOAT4 | Type::FLOAT8 => text
            .parse()
            .map_or_else(|_| Value::Text(text.to_owned()), Value::Real),
        Type::JSON | Type::JSONB => Value::json(text),
        Type::BPCHAR => Value::Text(text.trim_end_matches(' ').to_owned()),
        Type::INT2_ARRAY
        | Type::INT4_ARRAY
        | Type::INT8_ARRAY
        | Type::NUMERIC_ARRAY
        | Type::FLOAT4_ARRAY
        | Type::FLOAT8_ARRAY => Value::json(
            &text
                .replace('{', "[")
                .replace('}', "]")
                .replace("NULL", "null"),
        ),
        // A date is its midnight, and every session is in UTC.
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            let local = text.strip_suffix("+00").unwrap_or(text);
            Value::Text(local.strip_suffix(" 00:00:00").unwrap_or(local).to_owned())
        }
        _ => Value::Text(text.to_owned()),
    }
}

/// A field of COPY's text format.
fn unescape(field: &str) -> String {
    let mut text = String::with_capacity(field.len());
    let mut chars = field.chars();
    while let Some(c) = chars.next() {
        text.push(match if c == '\\' { chars.next() } else { None } {
            None => c,
            Some(code) => "bfnrtv"
                .find(code)
                .map_or(code, |at| char::from(b"\x08\x0c\n\r\t\x0b"[at])),
        });
    }

    text
}

fn run(client: &mut Client, statement: &str) -> Result<Rows, Trouble> {
    // The server refuses to prepare more than one statement, whatever dyno made of the text.
    let prepared = client.prepare(statement)?;
    let kinds: Vec<&Type> = prepared
        .columns()
        .iter()
        .map(|column| column.type_())
        .collect();
    let starts = |words: &[&str]| {
        split(statement, DatabaseKind::Postgres)
            .first()
            .is_some_and(|own| own.starts_with_any(words))
    };

    let refuse = |message: &str| {
        Trouble::Refused(Refusal::Error {
            code: String::new(),
            message: message.to_owned(),
        })
    };

    if !prepared.params().is_empty() {
        return Err(refuse(
            "the statement has parameters, such as $1, that nothing fills",
        ));
    }

    if starts(&["COPY"]) {
        return Err(refuse("COPY is not allowed"));
    }
    if kinds.is_empty() || starts(&["FETCH", "EXECUTE"]) {
        return Ok(client.execute(&prepared, &[]).map(|_| Vec::new())?);
    }

    if starts(&["EXPLAIN", "SHOW", "CALL"]) {
        let rows =
            client
                .simple_query(statement)?
                .into_iter()
                .filter_map(|message| match message {
                    SimpleQueryMessage::Row(row) => Some(row),
                    _ => None,
                });
        let cell = |text: Option<&str>, kind| text.map_or(Value::Null, |text| value(text, kind));

        return Ok(rows
            .map(|row| {
                kinds
                    .iter()
                    .enumerate()
                    .map(|(at, kind)| cell(row.try_get(at).ok().flatten(), kind))
                    .collect()
            })
            .collect());
    }

    // COPY streams every type as text, so a huge result is never held.
    let mut reader = client.copy_out(&format!("COPY (\n{statement}\n) TO STDOUT"))?;
    let mut bytes = Vec::new();
    let mut lines = 0;
    let mut buffer = [0; 1 << 13];

    loop {
        let count = reader.read(&mut buffer).map_err(|error| {
            match error.downcast::<postgres::Error>() {
                Ok(error) => error.into(),
                Err(other) => Trouble::Lost(other.to_string()),
            }
        })?;

        lines += buffer[..count]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
        bytes.extend(&buffer[..count]);

        if lines > MOST_ROWS || bytes.len() > MOST_BYTES {
            return Err(Trouble::Refused(Refusal::too_many_rows()));
        } else if count == 0 {
            break;
        }
    }

    let cell = |(field, kind): (&str, &&Type)| {
        if field == "\\N" {
            Value::Null
        } else {
            value(&unescape(field), kind)
        }
    };

    Ok(String::from_utf8_lossy(&bytes)
        .split_terminator('\n')
        .map(|line| line.split('\t').zip(&kinds).map(cell).collect())
        .collect())
}

fn size_of(admin: &mut Client, database: &str) -> Result<i64> {
    Ok(admin
        .query_one("SELECT pg_database_size($1::text::name)", &[&database])?
        .try_get(0)?)
}

fn terminate(admin: &mut Client, pid: i32) -> Result<()> {
    Ok(admin
        .execute("SELECT pg_terminate_backend($1)", &[&pid])
        .map(drop)?)
}

impl<'a> Connection<'a> {
    pub fn open(
        config: &Config,
        admin: &'a mut Client,
        begin: Option<&str>,
    ) -> Result<Connection<'a>> {
        let mut client = config
            .connect(NoTls)
            .map_err(said)
            .context("the PostgreSQL server cannot be reached")?;
        begin.map_or(Ok(()), |begin| client.batch_execute(begin))?;

        // With a snapshot taken, a read-only transaction cannot be made writable.
        let about = client.query_one("SELECT pg_backend_pid(), current_database()::text", &[])?;
        let pid: i32 = about.try_get(0)?;
        let database: String = about.try_get(1)?;
        Ok(Connection {
            size: size_of(admin, &database)?,
            client,
            admin,
            pid,
            database,
        })
    }
}

impl Session for Connection<'_> {
    fn execute(&mut self, statement: &str, seconds: f64) -> Attempt {
        let Connection {
            client,
            admin,
            pid,
            database,
            size,
        } = self;
        let (finished, waiting) = mpsc::channel::<()>();

        let (ran, stopped) = std::thread::scope(|scope| {
            let watchdog = scope.spawn(|| -> Result<Option<Refusal>> {
                let begun = Instant::now();
                let waiting = waiting;
                while waiting.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let refusal = if begun.elapsed().as_secs_f64() > seconds {
                        Refusal::Timeout(seconds)
                    } else if size_of(admin, database).is_ok_and(|now| now > *size + MOST_GROWTH) {
                        Refusal::TooLarge(format!(
                            "it wrote more than the limit of {} MiB",
                            MOST_GROWTH >> 20
                        ))
                    } else {
                        continue;
                    };

                    return terminate(admin, *pid).map(|()| Some(refusal));
                }
                Ok(None)
            });

            let ran = run(client, statement);
            drop(finished);
            (ran, watchdog.join())
        });

        let stopped = stopped.ok().context("the watchdog failed")??;
        if matches!(ran, Err(Trouble::Refused(Refusal::TooLarge(_)))) {
            terminate(admin, *pid)?;
        }

        Ok(match (stopped, ran) {
            (None, Err(Trouble::Broken(why))) => {
                anyhow::bail!("the PostgreSQL server failed: {why}")
            }
            (Some(refusal), _) | (None, Err(Trouble::Refused(refusal))) => Err(refusal),
            (None, Ok(rows)) => Ok(rows),
            (None, Err(Trouble::Lost(why))) => {
                admin
                    .batch_execute("SELECT 1")
                    .with_context(|| format!("the PostgreSQL server has stopped: {why}"))?;
                Err(Refusal::Error {
                    code: String::new(),
                    message: format!("the statement ended its own connection: {why}"),
                })
            }
        })
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        // Its locks and its uncommitted indexes must be gone before the next session begins.
        if !self.client.is_closed() {
            let _ = self.client.batch_execute("ROLLBACK");
        }
    }
}

/// The server's own words, where the error has them.
pub fn said(error: postgres::Error) -> anyhow::Error {
    error
        .as_db_error()
        .map(|found| anyhow::anyhow!("{}", found.message()))
        .unwrap_or_else(|| error.into())
}

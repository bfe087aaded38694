//! A blocking connection to one Cassandra node.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::{StreamExt, TryStreamExt};
use num_bigint::BigInt;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::response::{PagingState, PagingStateResponse};
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::{Consistency, Statement};
use scylla::value::{CqlValue, Row};
use tokio::runtime::Runtime;

use crate::database::server::{Attempt, MOST_BYTES, MOST_ROWS, Refusal};
use crate::database::value::{Rows, Value};

const PATIENCE: Duration = Duration::from_secs(180);
const BATCH: usize = 50;
/// The write time of generated rows: the start of 2025, in microseconds.
const WRITTEN: i64 = 1_735_689_600_000_000;

pub struct Client {
    session: Session,
    runtime: Runtime,
}

fn json(value: Option<&CqlValue>) -> serde_json::Value {
    match cell(value) {
        Value::Null => serde_json::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::Whole(number) => {
            i64::try_from(number).map_or_else(|_| number.to_string().into(), Into::into)
        }
        Value::Real(number) => number.into(),
        Value::Text(text) => text.into(),
        Value::Json(value) => value,
    }
}

fn cell(value: Option<&CqlValue>) -> Value {
    let Some(value) = value else {
        return Value::Null;
    };

    match value {
        CqlValue::Ascii(text) | CqlValue::Text(text) => Value::Text(text.clone()),
        CqlValue::Boolean(flag) => Value::Bool(*flag),
        CqlValue::Double(number) => Value::Real(*number),
        CqlValue::Float(number) => Value::Real(number.to_string().parse().unwrap_or(f64::NAN)),
        CqlValue::Int(_)
        | CqlValue::BigInt(_)
        | CqlValue::SmallInt(_)
        | CqlValue::TinyInt(_)
        | CqlValue::Counter(_) => Value::number(&value.to_string()),
        CqlValue::Varint(number) => Value::number(
            &BigInt::from_signed_bytes_be(number.as_signed_bytes_be_slice()).to_string(),
        ),
        CqlValue::Decimal(number) => {
            let (digits, scale) = number.as_signed_be_bytes_slice_and_exponent();
            Value::number(&format!(
                "{}e{}",
                BigInt::from_signed_bytes_be(digits),
                -i64::from(scale)
            ))
        }
        CqlValue::Timestamp(time) => Value::Text(
            jiff::Timestamp::from_millisecond(time.0)
                .map_or_else(|_| time.0.to_string(), |time| time.to_string()),
        ),
        CqlValue::List(items) | CqlValue::Set(items) | CqlValue::Vector(items) => {
            Value::Json(items.iter().map(|item| json(Some(item))).collect())
        }
        CqlValue::Tuple(items) => {
            Value::Json(items.iter().map(|item| json(item.as_ref())).collect())
        }
        CqlValue::Map(pairs) => Value::Json(
            pairs
                .iter()
                .map(|(key, item)| (crate::text::plain(&json(Some(key))), json(Some(item))))
                .collect(),
        ),
        CqlValue::UserDefinedType { fields, .. } => Value::Json(
            fields
                .iter()
                .map(|(name, item)| (name.clone(), json(item.as_ref())))
                .collect(),
        ),
        other => Value::Text(other.to_string().trim_matches('\'').to_owned()),
    }
}

/// An error that is the statement's own, or else the harness's.
fn refusal(error: ExecutionError, seconds: f64) -> Result<Refusal> {
    match error {
        ExecutionError::RequestTimeout(_) => Ok(Refusal::Timeout(seconds)),
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(kind, message)) => match kind
        {
            DbError::ReadTimeout { .. } | DbError::WriteTimeout { .. } => {
                Ok(Refusal::Timeout(seconds))
            }
            DbError::Unavailable { .. } | DbError::Overloaded | DbError::IsBootstrapping => {
                Err(anyhow!("Cassandra is not well: {message}"))
            }
            _ => Ok(Refusal::Error {
                code: String::new(),
                message,
            }),
        },
        ExecutionError::LastAttemptError(RequestAttemptError::SerializationError(error)) => {
            Ok(Refusal::Error {
                code: String::new(),
                message: error.to_string(),
            })
        }
        ExecutionError::BadQuery(error) => Ok(Refusal::Error {
            code: String::new(),
            message: error.to_string(),
        }),
        other => Err(other).context("the Cassandra server failed"),
    }
}

impl Client {
    pub fn connect(
        node: SocketAddr,
        user: &str,
        password: &str,
        consistency: Consistency,
    ) -> Result<Client> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let profile = ExecutionProfile::builder()
            .consistency(consistency)
            .request_timeout(Some(PATIENCE))
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()))
            .build();

        let mut builder = SessionBuilder::new()
            .known_node_addr(node)
            .user(user, password)
            .host_filter(Arc::new(AllowListHostFilter::new([node])?))
            .connection_timeout(Duration::from_secs(30))
            .fetch_schema_metadata(false)
            .auto_await_schema_agreement(false)
            .default_execution_profile_handle(profile.into_handle());

        // The runtime runs only during a call, so a keepalive would seem to go unanswered.
        builder.config.keepalive_interval = None;
        builder.config.keepalive_timeout = None;
        let session = runtime.block_on(builder.build()).map_err(|error| {
            // The driver's message goes down through its own layers, and ends with the reason.
            let whole = error.to_string();
            anyhow!(
                "cannot log in at {node}: {}",
                whole.rsplit(": ").next().unwrap_or(&whole)
            )
        })?;

        Ok(Client { session, runtime })
    }

    pub fn execute(&self, text: &str, seconds: f64) -> Attempt {
        let begun = Instant::now();
        let mut statement = Statement::new(text).with_page_size(2000);
        let mut rows = Rows::new();
        let mut bytes = 0;
        let mut page = PagingState::start();

        loop {
            statement.set_request_timeout(Some(
                Duration::from_secs_f64(seconds).saturating_sub(begun.elapsed()),
            ));

            let (result, next) = match self.runtime.block_on(self.session.query_single_page(
                statement.clone(),
                (),
                page,
            )) {
                Ok(answer) => answer,
                Err(error) => return refusal(error, seconds).map(Err),
            };

            let Ok(result) = result.into_rows_result() else {
                return Ok(Ok(rows));
            };

            bytes += result.rows_bytes_size();
            let is_json = result.column_specs().get_by_name("[json]").is_some();
            for row in result.rows::<Row>()? {
                let own = |value: &Option<CqlValue>| match cell(value.as_ref()) {
                    Value::Text(text) if is_json => Value::json(&text),
                    other => other,
                };
                rows.push(row?.columns.iter().map(own).collect());
            }

            match next {
                _ if rows.len() > MOST_ROWS || bytes > MOST_BYTES => {
                    return Ok(Err(Refusal::too_many_rows()));
                }
                PagingStateResponse::HasMorePages { state } => page = state,
                PagingStateResponse::NoMorePages => return Ok(Ok(rows)),
            }
        }
    }

    /// For a statement that must work.
    pub fn order(&self, text: &str) -> Result<Rows> {
        self.execute(text, PATIENCE.as_secs_f64())?
            .map_err(|refusal| anyhow!("{refusal}"))
    }

    /// Inserts rows given as JSON, and says how many after each batch.
    pub fn load(
        &self,
        table: &str,
        mut rows: impl Iterator<Item = Result<String>>,
        mut tell: impl FnMut(usize),
    ) -> Result<()> {
        self.runtime.block_on(async {
            let insert = self
                .session
                .prepare(format!("INSERT INTO {table} JSON ? DEFAULT UNSET"))
                .await?;
            let chunks = std::iter::from_fn(|| {
                let chunk: Result<Vec<_>> =
                    rows.by_ref().take(BATCH).map(|row| Ok((row?,))).collect();
                Some(chunk).filter(|chunk| !chunk.as_ref().is_ok_and(Vec::is_empty))
            });
            let send = async |chunk: Result<Vec<(String,)>>| {
                let chunk = chunk?;
                let mut batch = Batch::new(BatchType::Unlogged);
                chunk
                    .iter()
                    .for_each(|_| batch.append_statement(insert.clone()));
                batch.set_timestamp(Some(WRITTEN));
                self.session.batch(&batch, &chunk).await?;
                anyhow::Ok(chunk.len())
            };
            let mut sent = std::pin::pin!(
                futures_util::stream::iter(chunks)
                    .map(send)
                    .buffer_unordered(8)
            );
            while let Some(count) = sent.try_next().await? {
                tell(count);
            }
            Ok(())
        })
    }
}

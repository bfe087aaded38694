//! What a dry run prints.

use serde_json::json;

use super::markdown::{Page, row};
use super::rows;
use crate::folder::Run;
use crate::record::{Forecast, Job, Outcome, Values};
use crate::text::bytes;

/// A table, and rows for the jobs that have none of their own: needles give their prompts instead.
pub fn forecast(run: &Run, forecasts: &[Forecast]) -> (Page, Vec<Values>) {
    let mut page = Page::default();
    page.table(forecasts.iter().map(|forecast| {
        let memory = forecast.memory.as_ref();
        row![
            "model" => run.title(&forecast.head.model, &forecast.head.axes),
            "job" => forecast.job,
            "work" => forecast.work,
            ">items" => forecast.items,
            ">prompt tokens" => forecast.prompt_tokens.map_or("n/a".to_owned(), |tokens| tokens.to_string()),
            ">most output tokens" => forecast.most_output_tokens,
            ">RAM memory" => memory.map_or("n/a".to_owned(), |memory| format!("{} of {}", bytes(memory.host()), bytes(memory.host_available))),
            ">GPU memory" => memory.filter(|memory| memory.device() > 0).map(|memory| format!("{} of {}", bytes(memory.device()), bytes(memory.device_available))).unwrap_or_default(),
            "fits" => forecast.fits.map_or("n/a", |fits| if fits { "yes" } else { "no" }),
        ]
    }));
    let row = |forecast: &Forecast| {
        let mut row = rows::start(run, &forecast.head, forecast.job, Outcome::Done, &[]);
        let fields = [
            ("work", json!(forecast.work)),
            ("items", json!(forecast.items)),
            ("prompt_tokens", json!(forecast.prompt_tokens)),
            ("most_output_tokens", json!(forecast.most_output_tokens)),
            ("ram_bytes", json!(forecast.memory.map(|memory| memory.host()))),
            ("vram_bytes", json!(forecast.memory.map(|memory| memory.device()).filter(|&bytes| bytes > 0))),
            ("cache_bytes", json!(forecast.memory.map(|memory| memory.cache))),
            ("fits", json!(forecast.fits)),
        ];
        row.extend(fields.map(|(key, value)| (key.to_owned(), value)));
        row
    };
    (page, forecasts.iter().filter(|forecast| forecast.job != Job::Needle).map(row).collect())
}

//! What a dry run prints.

use serde_json::json;

use super::markdown::{Page, row};
use super::rows;
use crate::folder::Run;
use crate::record::{Forecast, Job, Memory, Outcome, Values};
use crate::text::{bytes, join};

fn on_gpus(memory: &Memory) -> String {
    let in_use = memory.gpus.iter().filter(|gpu| gpu.used() > 0);
    join(in_use.map(|gpu| format!("{} of {}", bytes(gpu.used()), bytes(gpu.free))), ", ")
}

fn cache(memory: &Memory, most: Option<u64>) -> String {
    // The most is an estimate of its own, so a small difference is no growth.
    match most.filter(|&most| most > memory.cache + memory.cache / 20) {
        Some(most) => format!("{}, growing to at most {}", bytes(memory.cache), bytes(most)),
        None => bytes(memory.cache),
    }
}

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
            ">streams" => forecast.streams.map(|streams| streams.to_string()).unwrap_or_default(),
            ">RAM memory" => memory.map_or("n/a".to_owned(), |memory| format!("{} of {}", bytes(memory.resident()), bytes(memory.host.free))),
            ">GPU memory" => memory.map(on_gpus).unwrap_or_default(),
            ">cache" => memory.map(|memory| cache(memory, forecast.most_cache_bytes)).unwrap_or_default(),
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
            ("streams", json!(forecast.streams)),
            ("ram_bytes", json!(forecast.memory.as_ref().map(Memory::resident))),
            ("vram_bytes", json!(forecast.memory.as_ref().map(Memory::on_gpus).filter(|&bytes| bytes > 0))),
            ("cache_bytes", json!(forecast.memory.as_ref().map(|memory| memory.cache))),
            ("most_cache_bytes", json!(forecast.most_cache_bytes)),
            ("fits", json!(forecast.fits)),
        ];
        row.extend(fields.map(|(key, value)| (key.to_owned(), value)));
        row
    };
    (page, forecasts.iter().filter(|forecast| forecast.job != Job::Needle).map(row).collect())
}

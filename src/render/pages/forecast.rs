//! What a dry run prints.

use serde::Serialize;

use crate::folder::Run;
use crate::jobs::{RowStart, object};
use crate::page::{Field, Page, Row};
use crate::record::{JsonObject, Memory, Outcome};
use crate::run::{Forecast, USUAL_REPLY_TOKENS, USUAL_THINKING_TOKENS};
use crate::text::{bytes, duration, join};

fn on_gpus(memory: &Memory) -> String {
    let in_use = memory.gpus.iter().filter(|gpu| gpu.used() > 0);
    join(
        in_use.map(|gpu| format!("{} of {}", bytes(gpu.used()), bytes(gpu.free))),
        ", ",
    )
}

fn on_host(memory: &Memory) -> Field {
    Field::bytes(memory.resident()).followed_by(format_args!(" of {}", bytes(memory.host.free)))
}

fn cache(memory: &Memory, most: Option<u64>) -> Field {
    // The most is an estimate of its own, so a small difference is no growth.
    let grown = most.filter(|&most| most > memory.cache + memory.cache / 20);
    Field::bytes(memory.cache)
        .remarked(grown.map(|most| format!("growing to at most {}", bytes(most))))
}

pub fn page(run: &Run, forecasts: &[Forecast]) -> Page {
    let mut page = Page::default();
    page.table(forecasts.iter().map(|forecast| {
        let memory = forecast.memory.as_ref();
        Row::new()
            .left("model", run.title(&forecast.head))
            .left("job", forecast.job.to_string())
            .left("work", &forecast.work)
            .right("items", Field::count(forecast.items))
            .right(
                "prompt tokens",
                Field::measured(forecast.prompt_tokens.map(Field::count)),
            )
            .right(
                "most output tokens",
                Field::count(forecast.most_output_tokens),
            )
            .right("streams", forecast.streams.map(Field::count))
            .right("RAM memory", Field::measured(memory.map(on_host)))
            .right("GPU memory", memory.map(on_gpus))
            .right(
                "cache",
                memory.map(|memory| cache(memory, forecast.most_cache_bytes)),
            )
            .right(
                "time",
                forecast
                    .likely_seconds()
                    .map(|seconds| Field::figure(seconds, duration(seconds))),
            )
            .left(
                "fits",
                Field::measured(
                    forecast
                        .fits
                        .map(|fits| if fits { "yes" } else { "no" }.into()),
                ),
            )
    }));

    if let Some(total) = total_time(forecasts) {
        page.paragraph(total);
    }
    page
}

/// None if no model has been timed.
fn total_time(forecasts: &[Forecast]) -> Option<String> {
    let likely = Vec::from_iter(forecasts.iter().filter_map(Forecast::likely_seconds));
    let subject = match likely.len() {
        0 => return None,
        count if count == forecasts.len() => "This",
        _ => "The work of the models that were timed",
    };

    let likely = duration(likely.iter().sum());
    let most = duration(forecasts.iter().filter_map(Forecast::most_seconds).sum());
    let thinks = forecasts.iter().any(|own| own.most_thinking_tokens > 0);
    let thinking = if thinks {
        format!(" after {USUAL_THINKING_TOKENS} of thinking")
    } else {
        String::new()
    };
    let replies = if likely == most {
        String::new()
    } else {
        format!(
            " with replies of {USUAL_REPLY_TOKENS} tokens{thinking}, and {most} if all run to their limits"
        )
    };

    Some(format!(
        "{subject} takes about {likely}{replies}. That goes by earlier speed tests on this machine; \
         loading, long contexts, scoring and follow-up needles add to it."
    ))
}

#[derive(Serialize)]
struct ForecastRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    work: &'a str,
    items: u64,
    prompt_tokens: Option<u64>,
    most_output_tokens: u64,
    streams: Option<u32>,
    ram_bytes: Option<u64>,
    vram_bytes: Option<u64>,
    cache_bytes: Option<u64>,
    most_cache_bytes: Option<u64>,
    fits: Option<bool>,
    likely_seconds: Option<f64>,
    most_seconds: Option<f64>,
}

fn row(forecast: &Forecast) -> JsonObject {
    let memory = forecast.memory.as_ref();
    object(&ForecastRow {
        start: RowStart::new(&forecast.head, &forecast.job, Outcome::Done),
        work: &forecast.work,
        items: forecast.items,
        prompt_tokens: forecast.prompt_tokens,
        most_output_tokens: forecast.most_output_tokens,
        streams: forecast.streams,
        ram_bytes: memory.map(Memory::resident),
        vram_bytes: memory.map(Memory::on_gpus).filter(|&bytes| bytes > 0),
        cache_bytes: memory.map(|memory| memory.cache),
        most_cache_bytes: forecast.most_cache_bytes,
        fits: forecast.fits,
        likely_seconds: forecast.likely_seconds(),
        most_seconds: forecast.most_seconds(),
    })
}

pub fn rows(forecasts: &[Forecast]) -> impl Iterator<Item = JsonObject> {
    forecasts
        .iter()
        .filter(|forecast| !forecast.has_rows)
        .map(row)
}

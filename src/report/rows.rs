//! The rows of `-o jsonl`: one for each result, in the plan's order.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::cells;
use crate::folder::Run;
use crate::pack::Case;
use crate::record::{
    Answer, Assessed, DeviceKind, Failure, Flash, Head, Help, Job, NeedleRecord, Outcome, Reply, SpeedRecord, Values,
};
use crate::speed::floats;
use crate::{stats, text};

fn object(value: Value) -> Values {
    if let Value::Object(fields) = value { fields } else { Values::new() }
}

/// The fields that every row has. `own` are the job's settings, each under its option's name and its own.
pub(super) fn start(run: &Run, head: &Head, job: Job, outcome: Outcome, own: &[(&str, &str, Value)]) -> Values {
    let mut axes = (*head.axes).clone();
    let varies = |option: &str| {
        run.setup
            .plan
            .job(job)
            .and_then(|values| values.get(option)?.as_array())
            .is_some_and(|list| list.len() > 1 || list.contains(&json!("all")))
    };
    // A needle grid always spans both of its axes.
    axes.extend(
        own.iter()
            .filter(|(option, ..)| option.is_empty() || varies(option))
            .map(|(_, name, value)| ((*name).to_owned(), value.clone())),
    );
    object(json!({"id": head.id, "job": job, "model": head.model, "outcome": outcome, "axes": axes}))
}

/// llama-bench's fields, in its order, with its meanings.
pub(super) fn bench_fields(run: &Run, record: &SpeedRecord) -> Values {
    let (manifest, settings, offload, test) =
        (&run.setup.manifest, &record.settings, &record.settings.offload, &record.test);
    let measured = record.result.as_ref().ok();
    let (times, (mean, deviation)) =
        measured.map(|found| (floats(&found.samples_ns), found.rate(test))).unwrap_or_default();
    let gpus =
        manifest.devices.iter().filter(|device| device.kind != DeviceKind::Cpu).map(|device| &device.description);
    let shares = offload.tensor_split.split('/').map(|share| format!("{:.2}", share.parse().unwrap_or(0.0)));
    let flash = match settings.flash_attn {
        Flash::Auto => -1,
        Flash::Off => 0,
        Flash::On => 1,
    };
    let mut fields = object(json!({
        "build_commit": manifest.build.llama_commit, "build_number": null,
        "cpu_info": manifest.machine.cpu, "gpu_info": text::join(gpus, ", "), "backends": measured.map(|found| &found.placement.backend),
        "model_filename": record.head.model, "model_type": measured.map(|found| &found.model_type),
        "model_size": measured.map(|found| found.model_size), "model_n_params": measured.map(|found| found.model_n_params),
        "n_batch": settings.batch_size, "n_ubatch": settings.ubatch_size, "n_threads": settings.threads,
        "cpu_mask": "0x0", "cpu_strict": false, "poll": 50, "type_k": settings.cache_type_k, "type_v": settings.cache_type_v,
        "n_gpu_layers": offload.n_gpu_layers, "n_cpu_moe": offload.n_cpu_moe, "split_mode": offload.split_mode, "main_gpu": offload.main_gpu,
    }));
    fields.extend(object(json!({
        "no_kv_offload": settings.no_kv_offload, "flash_attn": flash, "devices": offload.device, "tensor_split": text::join(shares, "/"),
        "tensor_buft_overrides": if offload.override_tensor.is_empty() { "none" } else { &offload.override_tensor },
        "load_mode": offload.load_mode, "lazy_mode": "auto", "embeddings": false, "no_op_offload": u8::from(settings.no_op_offload),
        "no_host": offload.no_host, "repack": offload.repack, "fit_target": if offload.fits_trials() { offload.margin() >> 20 } else { 0 }, "fit_min_ctx": if offload.fits_trials() { offload.least_context() } else { 0 },
        "n_prompt": test.n_prompt, "n_gen": test.n_gen, "n_depth": test.n_depth, "test_time": record.test_time,
        "avg_ns": stats::mean(&times).map(|time| time as u64), "stddev_ns": stats::deviation(&times).map(|time| time as u64),
        "avg_ts": mean, "stddev_ts": deviation,
    })));
    fields
}

/// In a row of llama-bench's, empties the fields that were not read from its file.
pub(super) fn blank_unimported(run: &Run, record: &SpeedRecord, row: &mut Values) {
    if run.is_imported() {
        let unknown = "load_ms discarded_attempts shared_memory cache_bytes prefill_tokens flash_attn_used layers_offloaded layers_total cpu_features cpu_mask cpu_strict poll devices tensor_split tensor_buft_overrides load_mode lazy_mode embeddings no_host repack fit_target fit_min_ctx";
        row.iter_mut()
            .filter(|(name, _)| unknown.split(' ').any(|own| own == *name))
            .for_each(|(_, value)| *value = Value::Null);
        let gpu = record.result.iter().map(|found| &found.placement).find(|own| own.backend != "CPU");
        row["gpu_info"] = json!(gpu.map(|own| &own.device_description));
    }
}

fn speed(run: &Run, record: &SpeedRecord) -> Values {
    let (test, measured) = (&record.test, record.result.as_ref().ok());
    let own =
        [("n_prompt", test.n_prompt), ("n_gen", test.n_gen), ("n_depth", test.n_depth), ("streams", test.n_streams)]
            .map(|(name, value)| (name, name, json!(value)));
    let mut row = bench_fields(run, record);
    row.extend(start(
        run,
        &record.head,
        Job::Speed,
        if measured.is_some() { Outcome::Done } else { Outcome::Error },
        &own,
    ));
    let placement = object(json!(measured.map(|found| found.placement.clone()).unwrap_or_default()));
    row.extend(placement.into_iter().map(|(key, value)| (key, if measured.is_some() { value } else { Value::Null })));
    row.extend(object(json!({
        "test": test.to_string(), "n_streams": test.n_streams,
        "samples_ns": measured.map(|found| &found.samples_ns), "samples_ts": measured.map(|found| found.rates(test)),
        "ttft_ms": measured.and_then(|found| found.first_token_ms()), "load_ms": measured.map(|found| found.load_ns as f64 / 1e6),
        "peak_ram_bytes": measured.and_then(|found| found.peak_ram_bytes), "peak_vram_bytes": measured.and_then(|found| found.peak_vram_bytes),
        "shared_memory": measured.map(|found| found.shared_memory), "cache_bytes": measured.map(|found| found.cache_bytes),
        "prefill_tokens": measured.map(|found| found.prefill_tokens), "flash_attn_used": measured.map(|found| found.flash_attn_used),
        "noisy": measured.and_then(|found| found.is_noisy(test)),
        "contended": measured.and_then(|found| found.is_contended()), "discarded_attempts": measured.map(|found| found.discarded_attempts),
        "logits_noise": record.agreement.and_then(|agreement| agreement.noise),
        "logits_kl": record.agreement.and_then(|agreement| agreement.kl), "diverges": record.agreement.map(|agreement| agreement.diverges()),
        "overridden": record.overridden, "llama_cpp": run.setup.manifest.build.llama_cpp, "cpu_features": run.setup.manifest.build.cpu_features.join(" "),
        "reason": record.result.as_ref().err(), })));
    blank_unimported(run, record, &mut row);
    row
}

/// The outcome of an answer that has no verdict, with its cause and reason.
pub(super) fn unjudged(answer: Option<&Answer>) -> (Outcome, Option<&'static str>, Option<&str>) {
    match answer {
        None => (Outcome::Done, None, None),
        Some(Answer::Given(_)) => (Outcome::Pending, None, None),
        Some(Answer::TooLong { reason, .. }) => (Outcome::TooLong, Some("too_long"), Some(reason)),
        Some(Answer::Error(reason)) => (Outcome::Error, Some("error"), Some(reason)),
        Some(Answer::Filtered(reason)) => (Outcome::Error, Some("content_filter"), Some(reason)),
    }
}

fn completion_fields(answer: Option<&Answer>) -> Values {
    let done = answer.and_then(Answer::completion);
    let unrun = if let Some(Answer::TooLong { prompt_tokens, .. }) = answer { *prompt_tokens } else { None };
    let count = |pick: fn(&crate::record::Completion) -> Option<u32>| done.and_then(pick);
    object(json!({
        "reply": done.map(|done| &done.reply), "thinking": done.and_then(|done| done.thinking.as_ref()), "finish": done.and_then(|done| done.finish),
        "prompt_tokens": count(|done| done.prompt_tokens).or(unrun), "evaluated_tokens": count(|done| done.evaluated_tokens),
        "output_tokens": count(|done| done.output_tokens), "thinking_tokens": count(|done| done.thinking_tokens),
        "forced_tokens": count(|done| done.forced_tokens), "budget_hit": done.map(|done| done.budget_hit),
        "latency_ms": done.and_then(|done| done.latency_ns).map(|time| time as f64 / 1e6), "streams": count(|done| done.streams),
    }))
}

fn needle(run: &Run, record: &NeedleRecord) -> Values {
    let (spot, (outcome, cause, reason)) = (&record.spot, unjudged(record.answer.as_ref()));
    let depth =
        spot.depth.map_or(Value::Null, |depth| if depth.fract() == 0.0 { json!(depth as u32) } else { json!(depth) });
    let own = [("", "length", json!(spot.length)), ("", "depth", depth.clone()), ("task", "task", json!(spot.task))];
    let mut row = start(run, &record.head, Job::Needle, record.score.map_or(outcome, Outcome::of_score), &own);
    row.extend(object(json!({"length": spot.length, "depth": depth, "trial": spot.trial, "layout": spot.layout, "task": spot.task, "role": spot.role})));
    row.extend(completion_fields(record.answer.as_ref()));
    for (key, value) in object(json!(record.planted.clone().unwrap_or_default())) {
        match record.planted {
            Some(_) => drop(row.insert(key, value)),
            None => drop(row.entry(key).or_insert(Value::Null)),
        }
    }
    let cause = record
        .retrieval
        .filter(|_| record.score < Some(1.0))
        .map(|found| found.to_string())
        .or(cause.map(str::to_owned));
    row.extend(object(json!({"score": record.score, "verdict": record.retrieval, "cause": cause, "reason": reason})));
    let sampling = record.answer.as_ref().and_then(Answer::completion).and_then(|done| done.sampling.as_ref());
    row.insert("sampling".to_owned(), json!(sampling.map(|sampling| sampling.shown())));
    row.extend(record.token_ids.as_ref().map(|ids| ("token_ids".to_owned(), json!(ids))));
    row
}

fn case(run: &Run, reply: &Reply, case: Option<&Case>) -> Values {
    let (cell, judged) = (&reply.cell, cells::judged(run, reply));
    let (graded, (_, cause, reason)) = (run.state.verdicts.get(&reply.head.id), unjudged(Some(&reply.answer)));
    let (verdict, done) = (graded.map(|graded| &graded.verdict), reply.answer.completion());
    let own = [
        ("effort", "effort", json!(cell.effort)),
        ("variant", "variant", json!(cell.variant)),
        (if cell.constrained { "" } else { "constrain" }, "constrain", json!(cell.constrained)),
        (
            if cell.reference.is_some() { "" } else { "reference" },
            "reference",
            json!(cell.reference.unwrap_or(Help::None)),
        ),
    ];
    let pack = run.setup.manifest.packs.iter().find(|pack| pack.name == cell.pack);
    let mut row = start(run, &reply.head, Job::Case, judged.0, &own);
    row.extend(object(json!({
        "pack": cell.pack, "case": reply.case, "trial": reply.trial, "effort": cell.effort, "variant": cell.variant, "constrained": cell.constrained,
        "score": judged.1, "cause": verdict.and_then(|verdict| verdict.cause.as_deref()).or(cause), "reason": verdict.and_then(|verdict| verdict.reason.as_deref()).or(reason),
    })));
    row.extend(completion_fields(Some(&reply.answer)));
    let (cost, trace) = (cells::money(run, reply), verdict.and_then(|verdict| verdict.trace.as_ref()));
    row.extend(object(json!({
        "extracted": verdict.and_then(|verdict| verdict.extracted.as_ref()), "recovered": verdict.map(|verdict| verdict.recovered),
        "tier": case.and_then(|case| case.tier.as_ref()), "split": case.and_then(|case| case.split), "weight": case.map(|case| case.weight),
        "same_as": cell.same_as, "seed": reply.seed, "sampling": reply.sampling.as_ref().map(|sampling| sampling.shown()), "cached_tokens": done.and_then(|done| done.cached_tokens),
        "cache_hit_rate": done.and_then(cells::cache_hit_rate), "tool_calls": done.map(|done| done.tool_calls + trace.map_or(0, |trace| trace.tool_calls)),
        "cost": cost.map(|(amount, _)| amount), "cost_source": cost.map(|(_, source)| source),
        "pack_version": pack.map(|pack| &pack.version), "pack_hash": pack.map(|pack| &pack.hash),
        "scorer_version": graded.map_or(run.setup.manifest.scorer_version, |graded| graded.scorer_version), })));
    let served = done.and_then(|done| done.served_model.as_deref());
    row.insert("served_model".to_owned(), json!(served.map(crate::privacy::model_name)));
    let (tests, rubric) =
        (verdict.and_then(|verdict| verdict.tests.as_ref()), verdict.and_then(|verdict| verdict.rubric.as_ref()));
    let criterion = |own: &Assessed| {
        let (mark, grader) = own.graded.as_ref().map(|(mark, grader)| (mark, grader)).unzip();
        json!({"name": own.name, "mark": own.mark(), "measured": own.measured, "facts": own.facts, "graded": mark.map(|mark| mark.score), "grader": grader, "reason": mark.map(|mark| &mark.reason)})
    };
    let tools = run.state.scored_with.iter().rfind(|(name, _)| *name == cell.pack);
    row.extend(object(json!({
"reference": cell.reference.unwrap_or(Help::None), "scored_with": tools.map(|(_, tools)| tools.join("; ")),
"tests_passed": tests.map(|tests| tests.passed), "tests_total": tests.map(|tests| tests.total), "tests_failed": tests.map(|tests| &tests.failed),
"criteria": rubric.map(|rubric| rubric.criteria.iter().map(criterion).collect::<Value>()), "overall": rubric.and_then(|rubric| rubric.overall()),
"turns": done.map(|done| done.turns.len() + 1), "earlier_turns": done.map(|done| &done.turns).filter(|turns| !turns.is_empty()),
"course": trace.map(|trace| trace.course), "code_errors": trace.map(|trace| &trace.errors),
})));
    row
}

/// A row with the fields of the contract, and nothing measured.
fn failure(run: &Run, failure: &Failure) -> Values {
    let names = match failure.job {
        Job::Speed => "n_prompt n_gen n_depth n_threads avg_ns stddev_ns avg_ts stddev_ts samples_ns samples_ts device",
        Job::Needle => "length depth trial layout prompt_tokens needle_offset evaluated_tokens expected reply score",
        Job::Case => {
            "pack case trial effort variant reply thinking prompt_tokens evaluated_tokens output_tokens thinking_tokens finish score"
        }
    };
    let mut row = start(run, &failure.head, failure.job, Outcome::Error, &[]);
    row.extend(
        names.split(' ').map(|name| (name.to_owned(), if name == "pack" { json!(failure.pack) } else { Value::Null })),
    );
    row.extend(object(json!({"cause": "error", "reason": failure.reason})));
    row
}

enum Item<'a> {
    Speed(&'a SpeedRecord),
    Needle(&'a NeedleRecord),
    Case(&'a Reply),
    Failure(&'a Failure),
}

/// Rows are made one at a time, so that a large run is never held twice.
pub fn all(run: &Run) -> impl Iterator<Item = Values> {
    let state = &run.state;
    let mut items: Vec<(&Head, Item)> =
        state.speed.values().map(|record| (&record.head, Item::Speed(record))).collect();
    items.extend(state.needles.values().map(|record| (&record.head, Item::Needle(record))));
    items.extend(state.replies.values().map(|reply| (&reply.head, Item::Case(reply))));
    items.extend(state.failures.iter().map(|failure| (&failure.head, Item::Failure(failure))));
    items.sort_by_key(|(head, _)| &head.order);
    let cases: HashMap<_, _> = run.setup.cases();
    items.into_iter().map(move |(_, item)| match item {
        Item::Speed(record) => speed(run, record),
        Item::Needle(record) => needle(run, record),
        Item::Case(reply) => case(run, reply, cases.get(&(reply.cell.pack.as_str(), &*reply.case)).copied()),
        Item::Failure(failed) => failure(run, failed),
    })
}

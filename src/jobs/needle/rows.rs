//! A run's needle prompts, one by one.

use serde::Serialize;
use serde_json::Number;

use super::results::{FORMAT, NeedleResults, design};
use crate::folder::Run;
use crate::jobs::{Brief, CompletionRow, Item, Passage, RowStart, Transcript, object};
use crate::options::{Sampling, SettingValues};
use crate::record::{
    Answer, Cause, Completion, GridPoint, Head, JsonObject, Layout, NeedleRecord, Outcome,
    Retrieval, Role, Task, Token,
};

#[derive(Serialize)]
struct NeedleRow<'a> {
    #[serde(flatten)]
    start: RowStart<'a>,
    length: u32,
    depth: Option<Number>,
    trial: u32,
    layout: Layout,
    task: Task,
    role: Role,
    served: bool,
    approximate: bool,
    #[serde(flatten)]
    completion: CompletionRow<'a>,
    needle: Option<&'a str>,
    needle_offset: Option<u32>,
    needle_tokens: Option<u32>,
    haystack_offset: Option<u32>,
    haystack_tokens: Option<u32>,
    haystack_bytes: Option<u64>,
    question: Option<&'a str>,
    expected: Option<&'a str>,
    score: Option<f64>,
    verdict: Option<Retrieval>,
    cause: Option<Cause>,
    reason: Option<&'a str>,
    sampling: Option<SettingValues>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_ids: Option<&'a [Token]>,
}

struct NeedleItem<'a> {
    run: &'a Run,
    record: &'a NeedleRecord,
    task_varies: bool,
}

pub fn items(run: &Run) -> Vec<Box<dyn Item + '_>> {
    let task_varies = design(&run.setup).tasks.len() > 1;
    let records = run.state.results::<NeedleResults>().records.values();
    records
        .map(|record| {
            Box::new(NeedleItem {
                run,
                record,
                task_varies,
            }) as Box<dyn Item>
        })
        .collect()
}

/// A whole number has no decimal point.
fn depth_number(depth: f64) -> Option<Number> {
    if depth.fract() == 0.0 {
        Some((depth as u32).into())
    } else {
        Number::from_f64(depth)
    }
}

impl NeedleItem<'_> {
    fn completion(&self) -> Option<&Completion> {
        self.record.answer.as_ref()?.completion()
    }

    /// A dry run's prompt has no answer.
    fn outcome(&self) -> Outcome {
        let unscored = self
            .record
            .answer
            .as_ref()
            .map_or(Outcome::Done, Answer::outcome);
        self.record.score.map_or(unscored, Outcome::of_score)
    }

    fn cause(&self) -> Option<Cause> {
        match self.record.retrieval {
            Some(retrieval) => retrieval.cause().filter(|_| self.record.score < Some(1.0)),
            None => self.record.answer.as_ref()?.cause(),
        }
    }

    fn reason(&self) -> Option<&str> {
        self.record.answer.as_ref()?.reason()
    }

    fn task_axis(&self) -> SettingValues {
        let mut axes = SettingValues::default();
        if self.task_varies {
            axes.set("task", self.record.point.task);
        }
        axes
    }
}

impl Item for NeedleItem<'_> {
    fn head(&self) -> &Head {
        &self.record.head
    }

    fn row(&self) -> JsonObject {
        let record = self.record;
        let GridPoint {
            task,
            layout,
            role,
            length,
            depth,
            trial,
        } = record.point;
        let depth = depth.and_then(depth_number);
        let planted = record.planted.as_ref();

        // A grid always spans both of its axes.
        let mut start = RowStart::new(&record.head, &FORMAT.name, self.outcome());
        start.axes.set("length", length);
        start.axes.set("depth", &depth);

        let mut completion = CompletionRow::of(record.answer.as_ref());
        completion.prompt_tokens = planted
            .map(|planted| planted.prompt_tokens)
            .or(completion.prompt_tokens);

        object(&NeedleRow {
            start: start.with_axes(&self.task_axis()),
            length,
            depth,
            trial,
            layout,
            task,
            role,
            served: self
                .run
                .setup
                .identity(&self.run.state, &record.head.model)
                .is_none(),
            approximate: planted.is_some_and(|own| own.is_approximate),
            completion,
            needle: planted.and_then(|planted| planted.needle.as_deref()),
            needle_offset: planted.and_then(|planted| planted.needle_offset),
            needle_tokens: planted.and_then(|planted| planted.needle_tokens),
            haystack_offset: planted.map(|planted| planted.haystack_offset),
            haystack_tokens: planted.map(|planted| planted.haystack_tokens),
            haystack_bytes: planted.map(|planted| planted.haystack_bytes),
            question: planted.map(|planted| planted.question.as_str()),
            expected: planted.and_then(|planted| planted.expected.as_deref()),
            score: record.score,
            verdict: record.retrieval,
            cause: self.cause(),
            reason: self.reason(),
            sampling: self.sampling().map(|(sampling, _)| sampling.shown()),
            token_ids: record.token_ids.as_deref(),
        })
    }

    fn brief(&self) -> Brief<'_> {
        let point = self.record.point;
        let model = format!("{}{}", self.run.title(self.head()), self.task_axis());
        let depth = point
            .depth
            .map_or("no depth".to_owned(), |depth| format!("{depth}%"));

        Brief {
            role: (point.role != Role::Grid).then(|| point.role.to_string()),
            needs_id: true,
            trial: Some(point.trial),
            is_scored: self.record.score.is_some(),
            cause: self.cause(),
            reason: self.reason(),
            reply: self.completion().map(|done| done.reply.as_str()),
            seconds: self.completion().and_then(Completion::latency_seconds),
            ..Brief::new(
                &FORMAT.name,
                model,
                format!("{} at {depth}", point.length),
                self.outcome(),
            )
        }
    }

    fn fault(&self) -> Option<&str> {
        self.record.answer.as_ref()?.fault().map(String::as_str)
    }

    fn transcript(&self) -> Option<Transcript<'_>> {
        let passage = |title: &str, text: &String| Passage {
            title: title.to_owned(),
            text: text.clone(),
        };
        let mut prompt = Vec::new();
        if let Some(planted) = &self.record.planted {
            prompt.extend(
                planted
                    .needle
                    .iter()
                    .map(|needle| passage("Needle", needle)),
            );
            prompt.push(passage("Question", &planted.question));
        }

        Some(Transcript {
            prompt,
            thinking: self.completion().and_then(|done| done.thinking.as_deref()),
            reply: self.completion().map(|done| done.reply.as_str()),
            ..Transcript::default()
        })
    }

    fn sampling(&self) -> Option<(&Sampling, &str)> {
        Some((self.completion()?.sampling.as_deref()?, "needles"))
    }
}

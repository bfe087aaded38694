//! One subject's sweep: its lengths, its prompts, and asking those that the journal lacks.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::haystack::Filler;
use super::load;
use super::options::Design;
use super::probe::{Builder, Probe};
use super::respondent::Respondent;
use super::results::{NeedleEntry, NeedleResults};
use super::speller::PLACEHOLDER;
use super::verdict;
use crate::generate::{Decoding, Level, Prompt, Request, SamplingRules, Thinking, Update};
use crate::options::{CacheLayout, OptionSet, Sampling, SamplingOptions, SharingOptions, Whole};
use crate::progress::Progress;
use crate::record::{Answer, GridPoint, Layout, NeedleRecord, Role, Task};
use crate::run::{ProgressSpan, Subject};
use crate::{digest, text};

pub struct Sweep<'a> {
    pub subject: &'a Subject<'a>,
    pub design: &'a Design,
    pub respondent: Respondent,
    /// None for a server that does not say.
    pub context: Option<u32>,
    /// Where the template leaves the model after a needle prompt.
    thinking: Thinking,
    builder: Builder<'a>,
    level: Level,
    rules: SamplingRules,
    /// The context comes from -c, and not from the model.
    context_given: bool,
}

/// Powers of two from 1k, and then the longest.
pub(super) fn doubling_lengths(longest: u32) -> Vec<u32> {
    let powers = (10..30)
        .map(|power| 1 << power)
        .take_while(|&length| length < longest);
    powers.chain([longest]).collect()
}

impl<'a> Sweep<'a> {
    pub fn open(
        subject: &'a Subject<'a>,
        design: &'a Design,
        filler: &'a Filler,
    ) -> Result<Sweep<'a>> {
        let (mut respondent, level) = Respondent::open(subject, &design.effort, filler)?;
        let rules = subject.sampling_rules()?;
        let builder = Builder::new(filler, respondent.speller(), level.clone(), design.seed)?;
        let thinking = respondent.speller().frame(PLACEHOLDER, &level)?.thinking;
        let (context, context_given) = respondent.context(subject);

        if let Some(local) = respondent.local() {
            // Drafts change no answer, and would keep the prompts from sharing their haystack.
            local.settings.speculation = Default::default();
            // Memory may stop the lengths short of -c, which is then only their limit.
            local
                .settings
                .ctx_size
                .take_if(|_| design.lengths.is_none());
        }
        Ok(Sweep {
            subject,
            design,
            respondent,
            context,
            thinking,
            builder,
            level,
            rules,
            context_given,
        })
    }

    /// Greedy unless the plan says otherwise, so that a miss is not bad luck. Thinking is sampled as in packs.
    pub(super) fn decoding(&self, task: Task) -> Decoding {
        let is_sampled =
            !self.level.closed && self.subject.run.setup.manifest.defaults.samples_thinking;
        let mut usual = match is_sampled {
            true => self.subject.model.entry.sampling.clone().only_shaping(),
            false => SamplingOptions::default(),
        };
        usual.max_tokens = Some(Whole::new(if task == Task::Values { 96 } else { 48 }));

        self.rules.apply(
            &self.subject.options::<SamplingOptions>().over(&usual),
            &self.level,
        )
    }

    /// The tokens kept free for thinking and the answer.
    fn reserve(&self, task: Task) -> u32 {
        let answer = self.decoding(task).sampling.max_tokens;
        if self.design.effort == "off" {
            return answer;
        }
        self.respondent
            .thinking_room(self.subject, self.thinking, &self.level)
            + answer
    }

    /// Those that were asked for, or else those that the context and the memory allow.
    pub fn lengths(&mut self, has_weights: bool) -> Result<Vec<u32>> {
        let journal = self.subject.run.journal;
        let key = self.subject.key();
        let journalled =
            || journal.results(|results: &NeedleResults| results.lengths.get(&key).cloned());
        if let Some(lengths) = self.design.lengths.clone().or_else(journalled) {
            return Ok(lengths);
        }

        let lengths = self.automatic_lengths(has_weights)?;
        journal.add::<NeedleResults>(NeedleEntry::Lengths {
            subject: key,
            lengths: lengths.clone(),
        })?;
        Ok(lengths)
    }

    fn automatic_lengths(&mut self, has_weights: bool) -> Result<Vec<u32>> {
        let context = self
            .context
            .context("the server does not say how long its context is; give -c or --lengths")?;
        let mut reserve = 0;
        for &task in &self.design.tasks {
            reserve = reserve.max(self.reserve(task));
        }
        ensure!(
            context > reserve,
            "a context of {context} tokens leaves no room beside the {reserve} for the reply; \
             raise -c, or give --effort a budget"
        );

        let mut lengths = doubling_lengths(context - reserve);
        let limit = if self.context_given {
            "the context given with -c"
        } else if self.subject.identity.is_none() {
            "the server's context"
        } else {
            "the trained context"
        };
        let mut why = format!("{limit} of {context} tokens, less {reserve} for the reply");

        if let Some(local) = self.respondent.local().filter(|_| has_weights) {
            let mut settings = local.settings.clone();
            if self.subject.options::<SharingOptions>().sharing().exact {
                settings.cache_layout = Some(CacheLayout::Separate);
            }

            let contexts = lengths.iter().map(|length| length + reserve).collect();
            let found = local.prompter.worker.longest_context(settings, contexts)?;
            if let Some(needed) = found.next_needs.filter(|_| lengths.len() > 1) {
                why = format!(
                    "memory, since {} tokens would need {}",
                    lengths[found.count],
                    text::bytes(needed)
                );
                lengths.truncate(found.count.max(1));
            }
        }

        self.subject.note(format!(
            "lengths stop at {}: {why}",
            lengths[lengths.len() - 1]
        ))?;
        Ok(lengths)
    }

    /// One trial's prompts.
    pub fn grid(
        &self,
        task: Task,
        layout: Layout,
        lengths: &[u32],
        trial: u32,
        controls: bool,
    ) -> Vec<GridPoint> {
        let mut points = Vec::new();
        for &length in lengths {
            let point = |role, depth| GridPoint {
                task,
                layout,
                role,
                length,
                depth,
                trial,
            };

            points.extend(
                self.design
                    .depths(task)
                    .iter()
                    .map(|&depth| point(Role::Grid, Some(depth))),
            );

            if controls {
                points.push(point(Role::Control, None));
            }
        }

        points
    }

    fn id(&self, point: &GridPoint) -> String {
        digest::id(&(self.subject.key(), self.design.seed, point))
    }

    fn is_pending(&self, point: &GridPoint) -> bool {
        self.subject
            .run
            .journal
            .results(|results: &NeedleResults| !results.records.contains_key(&self.id(point)))
    }

    /// A record with no verdict yet.
    pub fn record(
        &self,
        point: GridPoint,
        probe: Option<&Probe>,
        answer: Option<Answer>,
    ) -> NeedleRecord {
        let depth = point.depth.map_or(0, |depth| (depth * 1e6) as u32);
        let order = [
            point.task as u32,
            point.layout as u32,
            point.role as u32,
            point.length,
            depth,
            point.trial,
        ];

        NeedleRecord {
            head: self.subject.head(self.id(&point), &order),
            point,
            planted: probe.map(|probe| probe.planted.clone()),
            answer,
            retrieval: None,
            score: None,
            token_ids: None,
        }
    }

    /// Why a length cannot run, if it cannot.
    pub fn too_long(&self, point: &GridPoint) -> Option<Answer> {
        let reserve = self.reserve(point.task);
        let context = self
            .context
            .filter(|&context| point.length + reserve > context)?;

        let limit = match self.context_given {
            true => format!("context of {context}; raise -c"),
            false if self.subject.identity.is_none() => {
                format!("server's context of {context}; start it with a longer one")
            }
            false => format!("trained context of {context}; to go beyond it, give -c"),
        };
        let reason = format!(
            "{} tokens and {reserve} for the reply exceed the {limit}",
            point.length
        );
        Some(Answer::TooLong {
            prompt_tokens: Some(point.length),
            reason,
        })
    }

    /// `points` are of one task and layout. A shared haystack depends on all of them.
    pub fn build(&mut self, points: &[GridPoint]) -> Result<Vec<Probe>> {
        if points
            .first()
            .is_some_and(|point| point.layout == Layout::Shared)
        {
            return self.builder.shared(self.respondent.speller(), points);
        }

        // The longest goes first, so that one haystack serves them all.
        let mut probes = Vec::new();
        for &point in points.iter().rev() {
            probes.push(self.builder.isolated(self.respondent.speller(), point)?);
        }
        probes.reverse();
        Ok(probes)
    }

    pub fn request(&self, probe: &Probe) -> Request {
        Request {
            prompt: Prompt::Tokens {
                tokens: probe.tokens.clone(),
                thinking: probe.thinking,
            },
            decoding: self.decoding(probe.point.task),
            seed: digest::seed(&(self.design.seed, probe.point)),
            budgets: vec![self.level.budget],
            schema: None,
            dialogue: None,
        }
    }

    /// Runs those of `points` that the journal lacks, and says whether there were any.
    pub fn ask(&mut self, points: Vec<GridPoint>, purpose: &str) -> Result<bool> {
        let mut fitting = Vec::new();
        for point in points {
            match self.too_long(&point) {
                None => fitting.push(point),
                answer if self.is_pending(&point) => {
                    store(self.subject, self.record(point, None, answer))?
                }
                _ => {}
            }
        }
        if !fitting.iter().any(|point| self.is_pending(point)) {
            return Ok(false);
        }

        let mut probes = self.build(&fitting)?;
        probes.retain(|probe| self.is_pending(&probe.point));
        probes.sort_by_key(|probe| probe.point.length);

        self.take_over(&probes)?;
        probes.retain(|probe| self.is_pending(&probe.point));
        if !probes.is_empty() {
            self.generate(&probes, purpose)?;
        }
        Ok(true)
    }

    fn generate(&mut self, probes: &[Probe], purpose: &str) -> Result<()> {
        let subject = self.subject;
        let requests: Vec<Request> = probes.iter().map(|probe| self.request(probe)).collect();
        let blanks: Vec<_> = probes
            .iter()
            .map(|probe| self.record(probe.point, Some(probe), None))
            .collect();
        let sampling = requests[0].decoding.sampling.clone();

        let label = format!(
            "{}: {purpose}, {}",
            subject.name(),
            text::count(probes.len(), "prompt")
        );
        let lengths = Vec::from_iter(probes.iter().map(|probe| probe.point.length));
        let mut progress =
            Progress::of_load(label, load::of_prompts(&lengths, probes[0].point.layout));
        if let Some(local) = self.respondent.local() {
            local.timed = probes[0].point.layout == Layout::Shared;
        }

        let is_text = matches!(self.respondent, Respondent::Text(..));
        let most_tokens = self.reserve(probes[0].point.task);
        self.respondent.generate(
            requests,
            &self.level,
            most_tokens,
            &mut |update| match update {
                Update::Answer {
                    request, answer, ..
                } => {
                    let record =
                        judged(blanks[request].clone(), &probes[request], answer, &sampling);
                    store(
                        subject,
                        if is_text {
                            by_the_servers_count(record)
                        } else {
                            record
                        },
                    )
                }
                other => subject.follow(other, &mut progress, ProgressSpan::WHOLE),
            },
        )
    }
}

pub(super) fn judged(
    mut record: NeedleRecord,
    probe: &Probe,
    mut answer: Answer,
    sampling: &Arc<Sampling>,
) -> NeedleRecord {
    if let Answer::Given(completion) = &mut answer {
        completion.sampling.get_or_insert_with(|| sampling.clone());
        let (retrieval, score) =
            verdict::judge(completion, &probe.expected, &|number| probe.holds(number));
        record.retrieval = Some(retrieval);
        record.score = Some(score);
    }

    NeedleRecord {
        answer: Some(answer),
        ..record
    }
}

/// A prompt that went as text has the length that the server counts. One that is much too short was cut, and so
/// its needle may never have reached the model.
fn by_the_servers_count(mut record: NeedleRecord) -> NeedleRecord {
    let length = record.point.length;
    let counted = record
        .answer
        .as_ref()
        .and_then(|answer| answer.completion()?.prompt_tokens);
    if let Some(planted) = &mut record.planted {
        planted.prompt_tokens = counted.unwrap_or(length);
        planted.is_approximate = counted != Some(length);
    }

    if let Some(counted) =
        counted.filter(|&counted| counted < length - length / 10 && record.score < Some(1.0))
    {
        let reason = format!(
            "the server read only {counted} of about {length} tokens; give it a longer context"
        );
        record.answer = Some(Answer::TooLong {
            prompt_tokens: Some(counted),
            reason,
        });
        record.retrieval = None;
        record.score = None;
    }
    record
}

pub fn store(subject: &Subject, record: NeedleRecord) -> Result<()> {
    subject
        .run
        .journal
        .add::<NeedleResults>(NeedleEntry::Needle(Box::new(record)))
}

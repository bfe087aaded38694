//! The needle job: the grid, and then whatever trials its finding needs.

use anyhow::{Result, ensure};

use super::Subject;
use crate::generate::{Decoding, Generator, Level, Local, Prompt, Request, SamplingRules, Update};
use crate::needle::finding::{BATCH, Evidence, Need, assess, follow_up_depth};
use crate::needle::{Builder, Filler, Options, Probe, verdict};
use crate::plan::options::merged;
use crate::progress::Progress;
use crate::record::{Answer, CacheLayout, Entry, Job, Layout, NeedleRecord, Role, Sampling, Sharing, Spot, Task};
use crate::{digest, text};

pub(super) struct Sweep<'a> {
    subject: &'a Subject<'a>,
    pub options: Options,
    pub local: Local,
    builder: Builder<'a>,
    level: Level,
    rules: SamplingRules,
    /// The context comes from -c, and not from the model.
    context_given: bool,
}

impl<'a> Sweep<'a> {
    pub fn open(subject: &'a Subject<'a>, filler: &'a Filler) -> Result<Sweep<'a>> {
        let (options, mut local): (Options, _) = (subject.setup.options(Job::Needle)?, subject.local()?);
        let level = local.level(Some(options.effort()))?;
        let rules = subject.sampling_rules()?;
        let builder = Builder::new(filler, &mut local.prompter, level.clone(), options.seed)?;
        let context_given = local.settings.ctx_size.is_some();
        if options.lengths().is_none() {
            // Memory may stop the lengths short of -c, which is then only their limit.
            local.settings.ctx_size = None;
        }
        Ok(Sweep { subject, options, local, builder, level, rules, context_given })
    }

    /// Greedy unless the plan says otherwise, so that a miss is not bad luck. Thinking is sampled as in packs.
    fn decoding(&self, task: Task) -> Result<Decoding> {
        let mut usual = self.subject.model.entry.sampling.clone();
        let samples = !self.level.closed && self.subject.setup.manifest.defaults.samples_thinking;
        usual.retain(|key, _| samples && Sampling::SHAPING.contains(&key.as_str()));
        usual.insert("max_tokens".to_owned(), if task == Task::Values { 96 } else { 48 }.into());
        self.rules.apply(&merged([&usual].into_iter().chain(self.subject.setup.plan.job(Job::Needle))), &self.level)
    }

    /// The tokens kept free for thinking and the answer.
    pub fn reserve(&self, task: Task) -> Result<u32> {
        let thinks = self.options.effort() != "off";
        let thinking = if thinks {
            self.local.thinking_room(self.builder.thinking(&self.local.prompter)?, self.level.budget)
        } else {
            0
        };
        Ok(thinking + self.decoding(task)?.sampling.max_tokens)
    }

    pub fn lengths(&mut self, has_weights: bool) -> Result<Vec<u32>> {
        let key = self.subject.key();
        if let Some(lengths) =
            self.options.lengths().or_else(|| self.subject.journal.read(|state| state.lengths.get(&key).cloned()))
        {
            return Ok(lengths);
        }
        let reserve =
            self.options.task.iter().try_fold(0, |most, &task| self.reserve(task).map(|reserve| reserve.max(most)))?;
        let (context, mut settings) = (self.local.context, self.local.settings.clone());
        if self.subject.setup.options::<Sharing>(Job::Needle)?.exact {
            settings.cache_layout = Some(CacheLayout::Separate);
        }
        ensure!(
            context > reserve,
            "a context of {context} tokens leaves no room beside the {reserve} for the reply; raise -c, or give --effort a budget"
        );
        let mut lengths: Vec<u32> = (10..30)
            .map(|power| 1 << power)
            .take_while(|&length| length < context - reserve)
            .chain([context - reserve])
            .collect();
        let limit = if self.context_given { "the context given with -c" } else { "the trained context" };
        let mut stopped = format!("{limit} of {context} tokens, less {reserve} for the reply");
        if has_weights {
            let contexts = lengths.iter().map(|length| length + reserve).collect();
            let found = self.local.prompter.worker.longest_context(settings, contexts)?;
            if let Some(needed) = found.next_needs.filter(|_| lengths.len() > 1) {
                stopped = format!("memory, since {} tokens would need {}", lengths[found.count], text::bytes(needed));
                lengths.truncate(found.count.max(1));
            }
        }
        self.subject.note(format!("lengths stop at {}: {stopped}", lengths[lengths.len() - 1]))?;
        self.subject.journal.append(Entry::Lengths { subject: key, lengths: lengths.clone() })?;
        Ok(lengths)
    }

    /// One trial's prompts.
    pub fn grid(&self, task: Task, layout: Layout, lengths: &[u32], trial: u32, controls: bool) -> Vec<Spot> {
        let depths = || {
            self.options
                .depths(task)
                .iter()
                .map(|&depth| (Role::Grid, Some(depth)))
                .chain(controls.then_some((Role::Control, None)))
        };
        lengths
            .iter()
            .flat_map(|&length| depths().map(move |(role, depth)| Spot { task, layout, role, length, depth, trial }))
            .collect()
    }

    /// A record with no verdict yet.
    pub fn record(&self, spot: Spot, probe: Option<&Probe>, answer: Option<Answer>) -> NeedleRecord {
        let order = [
            spot.task as u32,
            spot.layout as u32,
            spot.role as u32,
            spot.length,
            spot.depth.map_or(0, |depth| (depth * 1e6) as u32),
            spot.trial,
        ];
        NeedleRecord {
            head: self.subject.head(self.id(&spot), &order),
            spot,
            planted: probe.map(|probe| probe.planted.clone()),
            answer,
            retrieval: None,
            score: None,
            token_ids: None,
        }
    }

    fn id(&self, spot: &Spot) -> String {
        digest::id(&(self.subject.key(), self.options.seed, spot))
    }

    /// Why a length cannot run, if it cannot.
    pub fn too_long(&self, spot: &Spot) -> Result<Option<Answer>> {
        let (reserve, context) = (self.reserve(spot.task)?, self.local.context);
        let (limit, remedy) =
            if self.context_given { ("context", "raise -c") } else { ("trained context", "to go beyond it, give -c") };
        let reason =
            format!("{} tokens and {reserve} for the reply exceed the {limit} of {context}; {remedy}", spot.length);
        Ok((spot.length + reserve > context).then_some(Answer::TooLong { prompt_tokens: Some(spot.length), reason }))
    }

    /// `spots` are of one task and layout. A shared haystack depends on all of them.
    pub fn build(&mut self, spots: &[Spot]) -> Result<Vec<Probe>> {
        if spots.first().is_some_and(|spot| spot.layout == Layout::Shared) {
            return self.builder.shared(&mut self.local.prompter, spots);
        }
        // The longest goes first, so that one haystack serves them all.
        let mut probes = spots
            .iter()
            .rev()
            .map(|&spot| self.builder.isolated(&mut self.local.prompter, spot))
            .collect::<Result<Vec<_>>>()?;
        probes.reverse();
        Ok(probes)
    }

    pub fn request(&self, probe: &Probe) -> Result<Request> {
        let prompt = Prompt::Tokens { tokens: probe.tokens.clone(), thinking: probe.thinking };
        let seed = digest::seed(&(self.options.seed, probe.spot));
        Ok(Request {
            dialogue: None,
            prompt,
            decoding: self.decoding(probe.spot.task)?,
            seed,
            budgets: vec![self.level.budget],
            schema: None,
        })
    }

    /// Runs those of `spots` that the journal lacks, and says whether there were any.
    fn ask(&mut self, spots: Vec<Spot>, purpose: &str) -> Result<bool> {
        let (subject, mut fitting) = (self.subject, Vec::new());
        let lacks =
            |sweep: &Sweep, spot: &Spot| subject.journal.read(|state| !state.needles.contains_key(&sweep.id(spot)));
        for spot in spots {
            match self.too_long(&spot)? {
                None => fitting.push(spot),
                answer if lacks(self, &spot) => {
                    subject.journal.append(Entry::Needle(Box::new(self.record(spot, None, answer))))?
                }
                _ => {}
            }
        }
        if !fitting.iter().any(|spot| lacks(self, spot)) {
            return Ok(false);
        }
        let mut probes = self.build(&fitting)?;
        probes.retain(|probe| lacks(self, &probe.spot));
        probes.sort_by_key(|probe| probe.spot.length);
        let requests = probes.iter().map(|probe| self.request(probe)).collect::<Result<_>>()?;
        let mut blanks: Vec<NeedleRecord> =
            probes.iter().map(|probe| self.record(probe.spot, Some(probe), None)).collect();
        let mut progress =
            Progress::start(format!("{}: {purpose}, {}", subject.name(), text::count(probes.len(), "prompt")));
        let sampling = self.decoding(fitting[0].task)?.sampling;
        self.local.timed = fitting[0].layout == Layout::Shared;
        self.local.generate(requests, &mut |update| {
            let Update::Answer { request, mut answer, .. } = update else {
                return subject.follow(update, &mut progress, (0.0, 1.0));
            };
            if let Answer::Given(completion) = &mut answer {
                completion.sampling.get_or_insert_with(|| sampling.clone());
            }
            let (record, probe) = (&mut blanks[request], &probes[request]);
            (record.retrieval, record.score) = answer
                .completion()
                .map(|reply| verdict::judge(reply, &probe.expected, &|number| probe.holds(number)))
                .unzip();
            subject.journal.append(Entry::Needle(Box::new(NeedleRecord { answer: Some(answer), ..record.clone() })))
        })?;
        Ok(true)
    }

    /// Does what a finding needs, and says whether that was anything.
    fn supply(&mut self, task: Task, need: Need) -> Result<bool> {
        let mut asked = false;
        match need {
            Need::IsolatedGrid(lengths) => {
                for trial in 0..self.options.trials {
                    asked |= self.ask(
                        self.grid(task, Layout::Isolated, &lengths, trial, false),
                        "isolated needles, as the survey failed",
                    )?;
                }
            }
            Need::Trials(mut lengths, count) => {
                lengths.dedup();
                let depths = self.options.depths(task).to_vec();
                let spot = |length, trial: u32| Spot {
                    task,
                    layout: Layout::Isolated,
                    role: Role::Confirm,
                    length,
                    depth: Some(follow_up_depth(&depths, trial)),
                    trial,
                };
                for first in (0..count).step_by(BATCH as usize) {
                    let spots = lengths
                        .iter()
                        .flat_map(|&length| (first..count.min(first + BATCH)).map(move |trial| (length, trial)));
                    let purpose = format!(
                        "follow-up needles at {}",
                        text::join(lengths.iter().map(|&length| text::tokens(length)), " and ")
                    );
                    asked |= self.ask(spots.map(|(length, trial)| spot(length, trial)).collect(), &purpose)?;
                }
            }
        }
        Ok(asked)
    }
}

pub(super) fn run(subject: &Subject, filler: &Filler) -> Result<()> {
    let mut sweep = Sweep::open(subject, filler)?;
    let lengths = sweep.lengths(true)?;
    // Running text has about four bytes a token.
    if matches!(filler, Filler::Own(text) if lengths.iter().any(|&length| text.len() < length as usize * 4)) {
        subject.note("the haystack's text is short for these lengths, and repeats where it runs out".to_owned())?;
    }
    for task in sweep.options.task.clone() {
        let (layout, controls) = (sweep.options.layout(task), task.is_single() && !sweep.options.no_confirm);
        for trial in 0..sweep.options.trials {
            sweep.ask(sweep.grid(task, layout, &lengths, trial, controls), &format!("{layout} needles"))?;
        }
        loop {
            let own =
                |record: &&NeedleRecord| record.head.order.starts_with(&subject.place) && record.spot.task == task;
            let evidence =
                subject.journal.read(|state| Evidence::of(state.needles.values().map(Box::as_ref).filter(own)));
            let Err(need) = assess(&evidence, &sweep.options, task) else { break };
            ensure!(
                sweep.supply(task, need)?,
                "the follow-up needles could not be run; see the rows that are too_long"
            );
        }
    }
    Ok(())
}

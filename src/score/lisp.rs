//! The `lisp` check: plays a dialogue's replies to the environment again, and says how it went.

use super::rig::Bench;
use crate::check::{Fault, Judged, Reading};
use crate::lisp::{Agent, Next, Task};
use crate::record::Cause;
use crate::record::{Course, Finish, Trace, TurnKind};
use crate::text::{count, excerpt};

impl Bench<'_> {
    /// The environment of a case. `--max-turns` raises the limit of cases that have several.
    pub fn agent(self, task: &Task) -> Agent {
        let turns = if task.turns > 1 {
            task.turns
                .max(self.rig.options.max_turns.map_or(0, |most| most.get()))
        } else {
            1
        };

        Agent::new(
            self.pack.world.clone().unwrap_or_default(),
            Task {
                turns,
                ..task.clone()
            },
        )
    }
}

pub(super) fn check(bench: Bench, task: &Task, last: &str, reading: &mut Reading) -> Judged {
    let earlier = reading
        .completion
        .turns
        .iter()
        .filter(|turn| turn.kind == TurnKind::Attempt);

    let mut trace = Trace {
        course: Course::OutOfTurns,
        turns: 0,
        exploring_turns: 0,
        tool_calls: 0,
        errors: Vec::new(),
        feedback: Vec::new(),
    };
    let lacks_feedback = earlier.clone().any(|turn| turn.feedback.is_none());
    let mut agent = bench.agent(task);
    let mut ending = Next::OutOfTurns;
    let mut error = None;

    for reply in earlier.map(|turn| turn.reply.as_str()).chain([last]) {
        let turn = agent.turn(reply);
        trace.turns += 1;
        trace.tool_calls += turn.tool_calls;
        trace
            .errors
            .extend(turn.error.as_ref().map(|error| error.class.to_owned()));
        trace.exploring_turns += u32::from(
            turn.error.is_none() && matches!(turn.next, Next::Feedback(_) | Next::OutOfTurns),
        );
        reading.extracted = turn.program;
        error = turn.error;
        ending = turn.next;

        let Next::Feedback(feedback) = &ending else {
            break;
        };
        trace
            .feedback
            .extend(lacks_feedback.then(|| feedback.clone()));
    }

    let turns = count(trace.turns as usize, "turn");
    let (course, fault) = match (ending, error) {
        (Next::Right, _) if !trace.errors.is_empty() => (Course::Recovered, None),
        (Next::Right, _) => (
            if trace.turns > 1 {
                Course::Explored
            } else {
                Course::FirstAttempt
            },
            None,
        ),
        (Next::Wrong(reason), _) => (
            Course::WrongAnswer,
            Some(Fault::wrong(excerpt(&reason, 400))),
        ),
        (Next::GaveUp(why), _) => (
            Course::GaveUp,
            Some(Fault::new(
                Cause::GaveUp,
                format!("it gave up: {}", excerpt(&why, 200)),
            )),
        ),
        (Next::Aborted(why), _) => (Course::NeverMended, Some(Fault::new(Cause::CodeError, why))),
        (Next::Feedback(_), _) if reading.completion.finish == Some(Finish::Context) => (
            Course::OutOfContext,
            Some(Fault::new(
                Cause::Truncated,
                format!("the context was full after {turns}"),
            )),
        ),
        (_, Some(error)) => {
            let reason = format!(
                "its last program, after {turns}, failed: {}",
                excerpt(&error.message, 300)
            );
            (
                Course::NeverMended,
                Some(Fault::new(Cause::CodeError, reason)),
            )
        }
        (_, None) => (
            Course::OutOfTurns,
            Some(Fault::new(
                Cause::Turns,
                format!("it had not returned after {turns}"),
            )),
        ),
    };

    reading.trace = Some(Trace { course, ..trace });
    fault.map_or(Ok(()), Err)
}

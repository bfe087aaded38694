//! What a run's replies add up to, for each pack, model and condition.

mod answers;
mod comparisons;
mod cost;
mod dialogue;
mod effort;
mod expectation;
mod frontier;
mod instructions;
mod pack;
mod ranking;
mod reply_set;
mod rubric;
mod score;

pub use answers::{AnswerSummary, Confusion, LabelRow};
pub use comparisons::{Difference, PairedComparison};
pub use cost::{CostSource, CostSummary, CostUnit, Spread, cache_hit_rate, money};
pub use dialogue::{DialogueSummary, ReferenceSummary};
pub use effort::{EffortFinding, Ladder, Shape};
pub use expectation::{Agreement, Expectation};
pub use frontier::{Cheapest, Confirmation, Frontier};
pub use pack::{ConditionSummary, PackSummary};
pub use ranking::{Pair, Ranking};
pub use reply_set::{ReplySet, Scored, reply_sets};
pub use rubric::{MarkedCase, NeedleCap, NeedleCaps, Overall, agreements};
pub use score::{Reliability, ScoreSummary};

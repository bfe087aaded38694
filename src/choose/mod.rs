//! `dyno choose`: does the cheap work first, and stops as soon as the answer is known.
//!
//! What to do next is a pure function of the journal, and so is the answer. A run therefore resumes, and any later
//! report comes to the same choice.

mod aim;
mod assessment;
mod course;
mod decision;
mod field;
mod outlook;
mod planning;
mod race;
mod reasons;
mod referee;
mod screening;
mod server;
#[cfg(test)]
mod simulation;
mod timed;

pub use decision::Decision;
pub use outlook::Outlook;
pub use planning::{add_helping_jobs, check, tailor_helping_jobs};
pub use referee::referee_for;
pub use screening::{screen_fetched, screen_remote};
pub use server::ServerCommand;

//! A page as data: headings, prose, tables and charts, in no particular format.
//!
//! All of its text is plain text. A renderer escapes it, and never has to parse it.

mod blocks;
mod chart;
mod outline;
mod prose;
mod table;

pub use blocks::{Block, Page};
pub use chart::{Chart, Curve, Figure, HeatMap, Spot, Square, TradeOff, put_on_one_scale};
pub use outline::{Chapter, Fold, Outline};
pub use prose::{Prose, Style};
pub use table::{Column, Field, Row, Table};

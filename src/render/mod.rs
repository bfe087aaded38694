//! Renderers. They lay summaries out as pages and write pages and rows in a format; they compute and parse nothing.

pub mod html;
pub mod junit;
pub mod markdown;
mod markup;
pub mod pages;
pub mod rows;
mod svg;
pub mod terminal;

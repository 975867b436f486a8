#![doc = include_str!("../README.md")]

mod bm25;
mod document;
mod index;
mod ranker;
mod terms;

pub use bm25::Bm25;
pub use document::Document;
pub use index::{Hit, Index};
pub use ranker::Ranker;

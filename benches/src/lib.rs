//! The inputs that the criterion benchmarks and the `compare` binary share.

pub mod configs;
pub mod texts;

//! Tests of the real binary.

mod arguments;
mod batch;
mod call;
mod callers;
mod check;
mod demo;
mod discovery;
#[cfg(unix)]
mod docs;
#[cfg(unix)]
mod ending;
mod listing;
mod login;
mod records;
mod serve;
mod support;
mod usage;

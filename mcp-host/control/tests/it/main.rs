//! `Control` in a real host, judged by what the servers received.

mod approval;
mod audit;
mod limits;
mod lock;
mod support;
mod ways;

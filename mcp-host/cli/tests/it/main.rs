//! Tests of the real binary.
#![allow(dead_code)] // Until every test is in.

mod serve;
mod support;

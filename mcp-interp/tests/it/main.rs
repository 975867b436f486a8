//! The grammar by example, and against an independent oracle.

mod grammar;
mod oracle;
mod properties;

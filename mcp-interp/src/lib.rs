#![doc = include_str!("../README.md")]

mod bind;
mod error;
mod expand;
mod forms;
mod key;
mod literal;
mod piece;
mod scan;
mod search;
mod syntax;
mod template;

pub use bind::Binding;
pub use error::{Error, ErrorKind, Missing};
pub use expand::{escape, expand};
pub use key::{Key, Source};
pub use piece::Piece;
pub use syntax::{Form, Syntax};
pub use template::Template;

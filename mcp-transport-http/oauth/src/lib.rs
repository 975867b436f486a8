#![doc = include_str!("../README.md")]

mod callback;
mod challenge;
mod client;
mod discovery;
mod flights;
mod login;
mod oauth;
mod record;
mod remote;
mod scopes;
mod session;
mod store;
mod token;
mod vault;

pub use login::LoginPrompt;
pub use oauth::{OAuth, OAuthBuilder};
pub use record::TokenRecord;
pub use store::{FileStore, MemoryStore, StoreKey, StoreLock, TokenStore};

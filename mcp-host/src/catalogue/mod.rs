mod items;
mod listing;
mod mirror;
pub(crate) mod names;
mod validate;

use std::collections::HashSet;

pub(crate) use items::Listed;
pub use items::{Prompt, Resource, ResourceTemplate, Tool};
pub use listing::Listing;

use crate::Error;

/// What all of an agent's servers offer, in the config's order, and which could not be asked.
#[derive(Clone, Debug)]
#[must_use]
pub struct Catalogue<T> {
    items: Vec<T>,
    is_complete: bool,
    unavailable: Vec<Error>,
}

impl<T> Catalogue<T> {
    pub(crate) fn new(lists: Vec<Result<Listing<T>, Error>>) -> Self
    where
        T: Listed,
    {
        let mut catalogue = Self { items: Vec::new(), is_complete: true, unavailable: Vec::new() };
        for list in lists {
            match list {
                Ok(listing) => {
                    catalogue.is_complete &= listing.is_complete();
                    catalogue.items.extend(listing);
                }
                Err(error) => catalogue.unavailable.push(error),
            }
        }
        let mut names = HashSet::new();
        catalogue.items.retain(|item| {
            let name = &item.entry().catalogue_name;
            let is_first = !T::IS_NAMED || names.insert(name.clone());
            if !is_first {
                tracing::warn!("two {}s share the name `{name}`; the first keeps it", T::NOUN);
            }
            is_first
        });
        catalogue
    }

    /// What the servers offer.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Whether every server that answered gave its [whole list](Listing::is_complete). Those that
    /// did not answer are [`unavailable`](Self::unavailable).
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// One error for each enabled server that is skipped or invalid, or that failed.
    pub fn unavailable(&self) -> &[Error] {
        &self.unavailable
    }
}

impl<T> IntoIterator for Catalogue<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Catalogue<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

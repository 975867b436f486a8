use std::collections::HashSet;
use std::sync::Arc;

use super::{Error, Listed, Listing};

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
        let mut names = HashSet::new();
        for listing in &lists {
            let list = match listing {
                Ok(listing) => &listing.list,
                Err(error) => {
                    catalogue.unavailable.push(error.clone());
                    continue;
                }
            };
            catalogue.is_complete &= list.is_complete;
            for item in &list.items {
                let name = &item.catalogue_name;
                if name.is_empty() || names.insert(name) {
                    catalogue.items.push(T::wrap(Arc::clone(item)));
                } else {
                    let noun = T::KIND.terms().noun;
                    tracing::warn!("two {noun}s share the name `{name}`; the first keeps it");
                }
            }
        }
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

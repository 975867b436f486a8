//! One server's list: as it is shared inside the host, and as users see it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::{Interner, Item, Listed};

pub(crate) struct List {
    pub(crate) items: Vec<Arc<Item>>,
    pub(crate) is_complete: bool,
    /// Tools that were left out for a reason that a caller should hear, with that reason.
    pub(crate) withheld: Vec<(String, String)>,
    /// The positions of the items, in the order of their keys.
    by_key: Vec<usize>,
}

impl List {
    pub(crate) fn get(&self, key: &str) -> Option<&Arc<Item>> {
        let place = self.by_key.binary_search_by_key(&key, |&at| &self.items[at].key).ok()?;
        Some(&self.items[self.by_key[place]])
    }
}

impl Interner<List> {
    /// The list of these items, whose keys must differ. Equal items are one allocation already.
    pub(crate) fn list(
        &self,
        items: Vec<Arc<Item>>,
        is_complete: bool,
        withheld: Vec<(String, String)>,
    ) -> Arc<List> {
        let addresses: Vec<_> = items.iter().map(Arc::as_ptr).collect();
        let key = (&addresses, is_complete, withheld.len());
        let is_equal = |known: &List| {
            known.items.iter().map(Arc::as_ptr).eq(addresses.iter().copied())
                && (known.is_complete, &known.withheld) == (is_complete, &withheld)
        };
        if let Some(known) = self.get(&key, is_equal) {
            return known;
        }
        let mut by_key: Vec<_> = (0..items.len()).collect();
        by_key.sort_unstable_by_key(|&at| &items[at].key);
        let list = Arc::new(List { items, is_complete, withheld, by_key });
        self.keep(&key, &list);
        list
    }
}

/// What one server lists, in its own order. It dereferences to a slice.
#[derive(Clone)]
pub struct Listing<T> {
    pub(super) list: Arc<List>,
    wrap: fn(Arc<Item>) -> T,
    /// Made when first read, so that looking at the version alone costs nothing.
    items: OnceLock<Vec<T>>,
}

impl<T> Listing<T> {
    pub(crate) fn new(list: Arc<List>) -> Self
    where
        T: Listed,
    {
        Self { list, wrap: T::wrap, items: OnceLock::new() }
    }

    /// What the server offers.
    pub fn items(&self) -> &[T] {
        self.items.get_or_init(|| self.wrapped())
    }

    /// Whether the list was read to its end. It is cut short at a repeated cursor, and at the
    /// [limits](crate::Limits) `list_pages` and `list_bytes`.
    pub fn is_complete(&self) -> bool {
        self.list.is_complete
    }

    /// A key for whatever you derive from the items, such as their rendering.
    pub fn version(&self) -> ListVersion {
        ListVersion(Arc::clone(&self.list))
    }

    fn wrapped(&self) -> Vec<T> {
        self.list.items.iter().cloned().map(self.wrap).collect()
    }
}

impl<T> Deref for Listing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items()
    }
}

impl<T> IntoIterator for Listing<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.wrapped().into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Listing<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items().iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for Listing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing")
            .field("items", &self.items())
            .field("is_complete", &self.is_complete())
            .finish()
    }
}

/// Stands for the items of a [`Listing`], and is compared in constant time. Equal versions mean
/// equal items, and equal lists of one host share a version, whichever agent got them. It keeps
/// those items in memory.
#[derive(Clone)]
pub struct ListVersion(Arc<List>);

impl PartialEq for ListVersion {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for ListVersion {}

impl Hash for ListVersion {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for ListVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListVersion").field("items", &self.0.items.len()).finish()
    }
}

use std::ops::Deref;

/// What one server lists, in its own order. It dereferences to a slice.
#[derive(Clone, Debug)]
pub struct Listing<T> {
    items: Vec<T>,
    is_complete: bool,
}

impl<T> Listing<T> {
    pub(crate) fn new(items: Vec<T>, is_complete: bool) -> Self {
        Self { items, is_complete }
    }

    /// What the server offers.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Whether the list was read to its end. It is cut short at a repeated cursor, and at the
    /// [limits](crate::Limits) `list_pages` and `list_bytes`.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}

impl<T> Deref for Listing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Listing<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Listing<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

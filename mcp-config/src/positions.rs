//! Finds the items of a list by their keys.

use hashbrown::HashTable;
use std::hash::{BuildHasher, Hash, RandomState};

/// Up to this many keys are quicker to search than to hash.
pub(crate) const FEW_KEYS: usize = 8;

/// Holds positions and no keys, so that the table for a large config stays in the processor's cache.
/// Each `key_at` gives the key of the item at a position.
#[derive(Clone, Default)]
pub(crate) struct Positions {
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Positions {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), hasher: RandomState::new() }
    }

    pub(crate) fn get<K: Hash + Eq>(&self, key: K, key_at: impl Fn(usize) -> K) -> Option<usize> {
        let found = self.table.find(self.hasher.hash_one(&key), |&at| key_at(at as usize) == key);
        found.map(|&at| at as usize)
    }

    /// The position of `key`. One that is new gets the next, which is the count of keys so far.
    pub(crate) fn place<K: Hash + Eq>(&mut self, key: K, key_at: impl Fn(usize) -> K) -> usize {
        let next = u32::try_from(self.table.len()).expect("no list has four billion keys");
        let entry = self.table.entry(
            self.hasher.hash_one(&key),
            |&at| key_at(at as usize) == key,
            |&at| self.hasher.hash_one(key_at(at as usize)),
        );
        *entry.or_insert(next).get() as usize
    }
}

/// Moves the last member of each key to the place of the first, and says how many are left at the
/// front. One that takes another's place goes through `mark`, with that other.
pub(crate) fn keep_last_of_each_key<T, K: Eq + Hash>(
    members: &mut [T],
    key: impl Fn(&T) -> K,
    mark: impl Fn(&mut T, &T),
) -> usize {
    let is_new = |at: usize| members[..at].iter().all(|it| key(it) != key(&members[at]));
    if members.len() <= FEW_KEYS && (1..members.len()).all(is_new) {
        return members.len();
    }
    let (mut positions, mut kept) = (Positions::with_capacity(members.len()), 0);
    for at in 0..members.len() {
        let place = positions.place(key(&members[at]), |place| key(&members[place]));
        if place < kept {
            let (earlier, later) = members.split_at_mut(at);
            mark(&mut later[0], &earlier[place]);
        } else {
            kept += 1;
        }
        members.swap(place, at);
    }
    kept
}

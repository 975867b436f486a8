use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::path::PathBuf;
use std::sync::Arc;

/// A source of named values: an environment, a vault's answers, a user's inputs.
pub trait Variables: Send + Sync {
    /// The value of `name`. An empty value is not the same as none.
    fn value(&self, name: &str) -> Option<String>;

    /// Every name that has a value, for `inherit_env: true` and for suggestions. None by default.
    fn names(&self) -> Vec<String> {
        Vec::new()
    }

    /// These variables, and `fallback` for the names that they lack.
    fn or<V: Variables>(self, fallback: V) -> Chain<Self, V>
    where
        Self: Sized,
    {
        Chain(self, fallback)
    }
}

/// This process's environment, read afresh each time. A value that is not Unicode counts as unset.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessEnvironment;

impl Variables for ProcessEnvironment {
    fn value(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn names(&self) -> Vec<String> {
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect()
    }
}

/// Two sources, of which the first wins. See [`Variables::or`].
#[derive(Clone)]
pub struct Chain<A, B>(A, B);

impl<A, B> std::fmt::Debug for Chain<A, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Chain").finish_non_exhaustive()
    }
}

impl<A: Variables, B: Variables> Variables for Chain<A, B> {
    fn value(&self, name: &str) -> Option<String> {
        self.0.value(name).or_else(|| self.1.value(name))
    }

    fn names(&self) -> Vec<String> {
        let mut names = [self.0.names(), self.1.names()].concat();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl<K, V, S> Variables for HashMap<K, V, S>
where
    K: Borrow<str> + Eq + Hash + Send + Sync,
    V: AsRef<str> + Send + Sync,
    S: BuildHasher + Send + Sync,
{
    fn value(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.as_ref().to_owned())
    }

    fn names(&self) -> Vec<String> {
        self.keys().map(|name| name.borrow().to_owned()).collect()
    }
}

impl<K: Borrow<str> + Ord + Send + Sync, V: AsRef<str> + Send + Sync> Variables for BTreeMap<K, V> {
    fn value(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.as_ref().to_owned())
    }

    fn names(&self) -> Vec<String> {
        self.keys().map(|name| name.borrow().to_owned()).collect()
    }
}

/// Pairs written in place: `[("TOKEN", "s3cret")]`.
impl<K: AsRef<str> + Send + Sync, V: AsRef<str> + Send + Sync, const N: usize> Variables
    for [(K, V); N]
{
    fn value(&self, name: &str) -> Option<String> {
        self.iter()
            .rfind(|(key, _)| key.as_ref() == name)
            .map(|(_, value)| value.as_ref().to_owned())
    }

    fn names(&self) -> Vec<String> {
        self.iter().map(|(key, _)| key.as_ref().to_owned()).collect()
    }
}

macro_rules! through {
    ($($pointer:ty),*) => {$(
        impl<V: Variables + ?Sized> Variables for $pointer {
            fn value(&self, name: &str) -> Option<String> {
                V::value(self, name)
            }

            fn names(&self) -> Vec<String> {
                V::names(self)
            }
        }
    )*};
}

through!(&V, Box<V>, Arc<V>);

/// The variable that names the user's home.
pub(crate) const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// The folder in the variable `name`, unless that is unset or empty.
pub(crate) fn folder(environment: &dyn Variables, name: &str) -> Option<PathBuf> {
    environment.value(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

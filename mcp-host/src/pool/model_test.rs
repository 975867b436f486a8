//! Random opens, closes, failures, reloads and cancellations, from fixed seeds.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Owner, Pool, PoolError, Resource};
use crate::limiter::Holder;

const LIMIT: usize = 8;

/// An agent, the number of its reloads so far, and a caller.
type Key = (usize, usize, usize);

#[derive(Default)]
struct World {
    open: Mutex<Vec<Arc<Shared>>>,
    opening: Mutex<HashSet<Key>>,
    /// Which kinds of event a run has met, so that it can't pass by doing nothing.
    seen: Mutex<HashSet<&'static str>>,
    breaches: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Shared {
    users: AtomicUsize,
    is_closed: AtomicBool,
    dies: CancellationToken,
}

struct Value {
    key: Key,
    shared: Arc<Shared>,
    world: Arc<World>,
    idle_timeout: Option<Duration>,
}

impl World {
    fn expect(&self, holds: bool, breach: &str) {
        if !holds {
            self.breaches.lock().push(breach.to_owned());
        }
    }
}

impl Resource for Value {
    type Error = Key;

    async fn run(&self) {
        self.shared.dies.cancelled().await;
    }

    async fn close(&self, _: &TaskTracker) {
        self.world.expect(self.shared.users.load(SeqCst) == 0, "closed under a user");
        self.world.expect(!self.shared.is_closed.swap(true, SeqCst), "closed twice");
        tokio::task::yield_now().await;
        self.world.open.lock().retain(|other| !Arc::ptr_eq(other, &self.shared));
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout
    }

    fn is_pinned(&self) -> bool {
        false
    }
}

struct User(Arc<Shared>);

impl Drop for User {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, SeqCst);
    }
}

fn millis(rng: &mut Rng, most: u64) -> Duration {
    Duration::from_millis(rng.u64(0..=most))
}

async fn open(world: Arc<World>, key: Key, mut rng: Rng) -> Result<Value, Key> {
    world.expect(world.opening.lock().insert(key), "opened twice at once");
    sleep(millis(&mut rng, 3)).await;
    world.opening.lock().remove(&key);
    if rng.u8(0..5) == 0 {
        return Err(key);
    }
    let shared = Arc::<Shared>::default();
    world.open.lock().push(Arc::clone(&shared));
    let idle_timeout = (rng.u8(0..8) > 0).then(|| millis(&mut rng, 40));
    Ok(Value { key, shared, world, idle_timeout })
}

async fn use_once(
    pool: Arc<Pool<Key, Value>>,
    world: Arc<World>,
    key: Key,
    retired: CancellationToken,
    mut rng: Rng,
) {
    let holder = Holder::server(Some(&key.0.to_string()), "s");
    let owner = Owner { holder, retired: &retired, tasks: &TaskTracker::new() };
    let opening = || open(Arc::clone(&world), key, rng.fork());
    let event = match pool.get(&key, owner, opening).await {
        Ok(pooled) => {
            pooled.shared.users.fetch_add(1, SeqCst);
            let _user = User(Arc::clone(&pooled.shared));
            world.expect(pooled.key == key, "got another key's value");
            sleep(millis(&mut rng, 4)).await;
            world.expect(!pooled.shared.is_closed.load(SeqCst), "used a closed value");
            if rng.u8(0..10) == 0 {
                pooled.discard();
            }
            "used"
        }
        Err(PoolError::Failed(failed)) => {
            world.expect(failed == key, "got another key's failure");
            "failed"
        }
        Err(PoolError::Retired) => {
            world.expect(retired.is_cancelled(), "retired for no reason");
            "retired"
        }
        Err(PoolError::Full) => "full",
    };
    world.seen.lock().insert(event);
}

async fn simulate(seed: u64, world: &Arc<World>) {
    let (mut rng, tasks) = (Rng::with_seed(seed), TaskTracker::new());
    let pool = Pool::new(LIMIT, CancellationToken::new(), tasks.clone());
    let mut agents = [(); 3].map(|()| (0, CancellationToken::new()));
    let mut users = Vec::new();
    for _ in 0..300 {
        let agent = rng.usize(..agents.len());
        match rng.u8(0..20) {
            0 => {
                let reloaded = (agents[agent].0 + 1, CancellationToken::new());
                std::mem::replace(&mut agents[agent], reloaded).1.cancel();
            }
            1 => rng.choice(world.open.lock().iter()).into_iter().for_each(|it| it.dies.cancel()),
            2 | 3 => users.iter().rev().take(2).for_each(tokio::task::JoinHandle::abort),
            4..9 => sleep(millis(&mut rng, 2)).await,
            _ => {
                let (reloads, retired) = agents[agent].clone();
                let key = (agent, reloads, rng.usize(..5));
                let user = use_once(Arc::clone(&pool), Arc::clone(world), key, retired, rng.fork());
                users.push(tokio::spawn(user));
            }
        }
        assert!(pool.len() <= LIMIT, "seed {seed}");
    }
    for user in users {
        assert!(user.await.err().is_none_or(|error| error.is_cancelled()), "seed {seed}");
    }
    agents.iter().for_each(|(_, retired)| retired.cancel());
    tasks.close();
    tasks.wait().await;
    assert_eq!(*world.breaches.lock(), [""; 0], "seed {seed}");
    assert_eq!((pool.len(), world.open.lock().len()), (0, 0), "left open with seed {seed}");
}

async fn simulate_all(seeds: std::ops::Range<u64>) {
    let world = Arc::default();
    for seed in seeds {
        simulate(seed, &world).await;
    }
    assert_eq!(*world.seen.lock(), HashSet::from(["used", "failed", "retired", "full"]));
}

#[tokio::test(start_paused = true)]
async fn no_key_gets_anothers_value_and_nothing_is_left_open() {
    simulate_all(0..200).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_same_holds_across_threads() {
    simulate_all(200..210).await;
}

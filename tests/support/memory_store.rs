//! An unbounded store of encoded states, for comparing the table and the format with.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use pacegate::store::{Batch, Name, Secret, State, StoreError, StoreFuture};
use pacegate::{Clock, Decisions, ManualClock, Request, Store};

/// The output of a future that never waits.
pub fn ready<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the future should be ready"),
    }
}

pub struct MemoryStore {
    clock: ManualClock,
    /// Whether it deletes a state as soon as it may, which is sound only while time goes forward.
    expires: bool,
    states: Mutex<HashMap<Name, Vec<u8>>>,
}

impl MemoryStore {
    pub fn new(clock: &ManualClock, expires: bool) -> Self {
        Self { clock: clock.clone(), expires, states: Mutex::default() }
    }

    fn run(&self, requests: &[Request<'_>]) -> Result<Decisions, StoreError> {
        let batch = Batch::new(requests, &Secret::new("a secret for the tests").unwrap());
        let (now, mut stored) = (self.clock.now(), self.states.lock().unwrap());
        let mut states = Vec::new();
        for name in batch.names() {
            let state = stored.get(&name).map(|bytes| State::from_bytes(bytes)).transpose()?;
            states.push(
                state
                    .filter(|s| {
                        !self.expires
                            || s.expires_at() > now
                            || s.expires_at().as_nanos() == u64::MAX
                    })
                    .unwrap_or_default(),
            );
        }
        let decisions = State::step(&mut states, &batch, now)?;
        for (name, state) in batch.names().zip(states).filter(|(_, state)| state.is_changed()) {
            stored.insert(name, state.to_bytes());
        }
        Ok(decisions)
    }
}

impl Store for MemoryStore {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        Box::pin(async move { self.run(requests) })
    }
}

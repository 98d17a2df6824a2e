//! A call on one limit.

use core::convert::identity;

use super::{Driver, Engine, Scratch};
use crate::decision::Decision;
use crate::key::Key;
use crate::policy::Policy;
use crate::policy::label::Mode;
use crate::state::request::{Ask, Operation};
use crate::state::step::{step, try_step};
use crate::table::access::Access;
use crate::table::slot::{Digest, Glance};

impl Engine {
    /// As `decide`, with the steady case compiled into the caller.
    #[inline(always)]
    pub(crate) fn acquire<D: Driver>(
        &self,
        driver: D,
        key: &Key<'_>,
        policy: &Policy,
        cost: u64,
    ) -> Decision {
        if policy.mode() == Mode::Off {
            return Decision::untracked(policy);
        }
        let now = driver.now();
        let digest = Digest(self.hash(key, policy));
        let mut placed = false;
        if let Some(glance) = self.table.find::<D::Access>(digest) {
            // With no queue and a cost that can pass, the compiler leaves most of the step out.
            if policy.queue == 0
                && (1..=policy.limit()).contains(&cost)
                && let Some(decision) =
                    try_glance(&glance, Ask::new(policy, Operation::Acquire, cost), now)
            {
                return decision;
            }
            placed = true;
        }
        // Rebuilt by fields. Returned whole, it would make the steady case go through memory too.
        let decision = self.acquire_any(driver, digest, placed, policy, cost, now);
        Decision { limit: policy.limit(), mode: policy.mode(), ..decision }
    }

    #[inline(never)]
    fn acquire_any<D: Driver>(
        &self,
        driver: D,
        digest: Digest,
        placed: bool,
        policy: &Policy,
        cost: u64,
        now: u64,
    ) -> Decision {
        let ask = Ask::new(policy, Operation::Acquire, cost);
        if placed {
            self.decide(driver, digest, ask, now)
        } else {
            self.decide_unplaced(driver, digest, ask)
        }
    }

    /// Any operation.
    #[inline]
    pub(crate) fn decide_one<D: Driver>(&self, driver: D, key: &Key<'_>, ask: Ask<'_>) -> Decision {
        if !ask.is_tracked() {
            return Decision::untracked(ask.policy);
        }
        let now = driver.now();
        let hash = ask.receipt.map_or_else(|| self.hash(key, ask.policy), |r| r.partition as u64);
        self.decide(driver, Digest(hash), ask, now)
    }

    #[inline(never)]
    fn decide<D: Driver>(&self, driver: D, digest: Digest, ask: Ask<'_>, mut now: u64) -> Decision {
        let mut tries = 0;
        while let Some(glance) = self.table.find::<D::Access>(digest) {
            if let Some(decision) = try_glance(&glance, ask, now) {
                return decision;
            }
            if let Some(held) = glance.try_hold() {
                return step(held.partition(), ask.spilled(), now, identity);
            }
            D::Access::pause(&mut tries);
            now = driver.now();
        }
        self.decide_unplaced(driver, digest, ask.spilled())
    }

    /// A partition that is in no bucket.
    #[inline(never)]
    fn decide_unplaced<D: Driver>(&self, driver: D, digest: Digest, ask: Ask<'_>) -> Decision {
        let gate = self.gate(driver);
        let now = gate.now;
        let held = match gate.hold(digest) {
            Some(held) => held,
            None if ask.creates() => gate.claim(digest),
            None => return step(Scratch::default().partition(), ask, now, identity),
        };
        drop(gate);
        step(held.partition(), ask, now, identity)
    }
}

#[inline(always)]
fn try_glance<A: Access>(glance: &Glance<'_, A>, ask: Ask<'_>, now: u64) -> Option<Decision> {
    try_step(glance.partition(), ask, now, || glance.is_whole(), || glance.try_hold())
}

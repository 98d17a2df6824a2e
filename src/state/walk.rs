//! Stepping several limits at once: all or nothing.

use alloc::vec::Vec;

use super::MAX_STACK;
use super::charge::{Charge, Receipt};
use super::decisions::Decisions;
use super::request::{Ask, Operation};
use super::step::{Partition, step, step_steady, with_meter};
use crate::algorithm::{Meter, Spending, bucket::Bucket, fixed::Fixed, sliding::Sliding};
use crate::decision::Decision;
use crate::policy::label::Mode;
use crate::policy::rate::Algorithm;

/// One distinct counter of a stack.
#[derive(Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) partition: u128,
    pub(crate) ask: Ask<'a>,
}

/// A stack's limits, opened one at a time. With `STEADY`, `open` must give only steady counters.
pub(crate) struct Walk<F, const STEADY: bool> {
    /// For a place in the stack: the limit, its partition, and a guard that keeps others away.
    pub(crate) open: F,
    pub(crate) length: usize,
    pub(crate) now: u64,
}

impl<'a, 'p, Guard, F, const STEADY: bool> Walk<F, STEADY>
where
    F: Fn(usize) -> Option<(Limit<'a>, Partition<'p>, Guard)>,
{
    /// Writes a decision for each limit. If `open` fails it gives false, and changes no counter.
    #[inline(always)]
    pub(crate) fn run(&self, decisions: &mut Decisions) -> bool {
        let mut receipts = Vec::new();
        let opened =
            self.length == 0 || self.visit(0, &mut decisions.each, &mut receipts, true).is_some();
        if !receipts.is_empty() {
            decisions.charge = Some(Charge { receipts });
        }
        opened
    }

    /// Judges each limit on the way down, and spends on the way back up if all of them passed.
    /// It tells whether they did, or gives `None` if one could not be opened.
    fn visit(
        &self,
        place: usize,
        decisions: &mut [Decision; MAX_STACK],
        receipts: &mut Vec<Receipt>,
        so_far: bool,
    ) -> Option<bool> {
        let (limit, partition, _guard) = (self.open)(place)?;
        let Ask { policy, cost, operation, .. } = limit.ask;
        let observed = policy.mode() == Mode::Observe;
        let mut passed = None;
        let step = if STEADY { step_steady } else { step };
        let decision = step(
            partition,
            limit.ask.spilled(),
            self.now,
            #[inline(always)]
            |passes| {
                let so_far = so_far && (passes || observed);
                let is_last = place + 1 == self.length;
                passed = if is_last {
                    Some(so_far)
                } else {
                    self.visit(place + 1, decisions, receipts, so_far)
                };
                // Records, resets and refunds apply even in a refused stack.
                passed.is_some_and(|passed| passed || !operation.can_be_refused())
            },
        );
        decisions[place] = decision;
        if operation == Operation::Charge && cost > 0 && passed? && !decision.would_refuse() {
            let (counter, partition) = (partition.counter, limit.partition);
            let life = counter.life.get();
            let serial = with_meter!(policy.algorithm(), M => M::serial(counter));
            let spending = Spending { at: counter.head.get(), cost, serial };
            receipts.reserve_exact(place + 1);
            receipts.push(Receipt { policy: *policy, partition, life, spending });
        }
        passed
    }
}

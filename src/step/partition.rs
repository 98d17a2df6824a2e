//! Everything that is remembered about one key under one policy.

use alloc::boxed::Box;
use core::mem;

use super::counter::Counter;
use super::penalty::Penalty;
use crate::algorithm::memory::{Budget, LogMemory, Stock, try_boxed};
use crate::charge::Spending;

/// Memory that was set aside at creation: a log and a penalty for every slot.
pub(crate) struct Stocks {
    pub(crate) logs: Stock<u64>,
    pub(crate) penalties: Stock<Penalised>,
}

/// What a partition may draw on during one call.
pub(crate) struct Memory<'a> {
    pub(crate) logs: LogMemory<'a>,
    penalties: Option<&'a mut Stock<Penalised>>,
}

impl<'a> Memory<'a> {
    #[inline]
    pub(crate) fn new(budget: &'a mut Budget, stocks: Option<&'a mut Stocks>) -> Self {
        let (stock, penalties) =
            stocks.map(|stocks| (&mut stocks.logs, &mut stocks.penalties)).unzip();
        Self { logs: LogMemory { budget, stock }, penalties }
    }

    /// Lends memory to a partition that is outside any table.
    pub(crate) fn unlimited<T>(work: impl FnOnce(&mut Memory<'_>) -> T) -> T {
        work(&mut Memory::new(&mut { Budget::UNLIMITED }, None))
    }

    fn take_block(&mut self) -> Option<Box<[Penalised; 1]>> {
        let block = match &mut self.penalties {
            Some(stock) => stock.take()?,
            None => try_boxed(1, Penalised::default)?,
        };
        self.logs.budget.spare -= size_of::<Penalised>() as isize;
        block.try_into().ok()
    }

    fn put_back(&mut self, block: Box<[Penalised; 1]>) {
        self.logs.budget.spare += size_of::<Penalised>() as isize;
        if let Some(stock) = &mut self.penalties {
            stock.put_back(block);
        }
    }
}

#[derive(Clone)]
pub(crate) struct Partition {
    /// The time of the latest write. A call with an earlier time counts as made at this one.
    pub(crate) latest: u64,
    pub(super) body: Body,
}

/// Few partitions have a penalty. Those that do move to the heap, which leaves the others room
/// for a longer log in their slot.
#[derive(Clone)]
pub(super) enum Body {
    Plain(Counter),
    /// An array of one, because only a slice can be allocated without aborting on failure.
    Penalised(Box<[Penalised; 1]>),
}

/// What a partition with a penalty keeps on the heap.
#[derive(Clone, Default)]
pub(crate) struct Penalised {
    counter: Counter,
    penalty: Penalty,
}

impl Partition {
    #[inline]
    pub(crate) const fn new(generation: u32) -> Self {
        Self::with_counter(0, Counter::Unused(generation))
    }

    #[inline]
    pub(crate) const fn with_counter(latest: u64, counter: Counter) -> Self {
        Self { latest, body: Body::Plain(counter) }
    }

    /// A new partition outside any table. Its generation differs from that of any which a store has lost.
    pub(crate) const fn born_at(now: u64) -> Self {
        Self::new((now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32)
    }

    /// Whether it holds neither a count nor a penalty.
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        matches!(self.body, Body::Plain(Counter::Unused(_)))
    }

    #[inline]
    pub(crate) fn counter(&self) -> &Counter {
        match &self.body {
            Body::Plain(counter) => counter,
            Body::Penalised(block) => &block[0].counter,
        }
    }

    #[inline]
    pub(crate) fn counter_mut(&mut self) -> &mut Counter {
        match &mut self.body {
            Body::Plain(counter) => counter,
            Body::Penalised(block) => &mut block[0].counter,
        }
    }

    #[inline]
    pub(crate) fn penalty(&self) -> Option<&Penalty> {
        if let Body::Penalised(block) = &self.body { Some(&block[0].penalty) } else { None }
    }

    /// A penalty draws on the budget, but is never refused for lack of it.
    #[inline(always)]
    pub(crate) fn set_penalty(&mut self, penalty: Penalty, memory: &mut Memory<'_>) {
        match (&mut self.body, penalty == Penalty::NONE) {
            (Body::Plain(_), true) => {}
            (Body::Plain(counter), false) => {
                let Some(mut block) = memory.take_block() else { return };
                *block = [Penalised { counter: mem::take(counter), penalty }];
                self.body = Body::Penalised(block);
            }
            (Body::Penalised(block), false) => block[0].penalty = penalty,
            (Body::Penalised(block), true) => {
                let plain = Body::Plain(mem::take(&mut block[0].counter));
                if let Body::Penalised(block) = mem::replace(&mut self.body, plain) {
                    memory.put_back(block);
                }
            }
        }
    }

    /// The time from which forgetting the partition changes no decision.
    #[inline(always)]
    pub(crate) fn idle_at(&self) -> u64 {
        let penalty = self.penalty().map_or(0, Penalty::lasts_for);
        self.latest.saturating_add(self.counter().busy_for(self.latest).max(penalty))
    }

    /// How much would be lost by forgetting it at `now`: whether it is blocked or on probation, and
    /// then its permits times how long they will be out.
    pub(crate) fn importance(&self, now: u64) -> (bool, u64) {
        let permits = match self.counter() {
            Counter::Sliding(_, log) => log.entries(self.latest).map(|entry| entry.count).sum(),
            Counter::Fixed(_, fixed) => fixed.used,
            // A bucket's time until it is full already grows with its permits.
            Counter::Unused(_) | Counter::Bucket(..) => 1,
        };
        let penalised = self.penalty().is_some_and(|penalty| {
            self.latest.saturating_add(penalty.lasts_for()) > now.max(self.latest)
        });
        (penalised, (self.idle_at().saturating_sub(now) / 1_000_000).saturating_mul(permits))
    }

    /// What a refund will need to know of the admission that has just been made.
    pub(crate) fn spending(&self, cost: u64) -> Spending {
        let (total, tuning) = match self.counter() {
            Counter::Bucket(_, bucket) => (bucket.total, bucket.tuning),
            _ => (0, 0),
        };
        Spending { at: self.latest, cost, generation: self.counter().generation(), total, tuning }
    }

    /// Forgets everything but the time and the generation, and gives the memory back.
    #[inline]
    pub(crate) fn clear(&mut self, memory: &mut Memory<'_>) {
        let counter = self.counter_mut();
        if let Counter::Sliding(_, log) = counter {
            log.release(&mut memory.logs);
        }
        *counter = Counter::Unused(counter.generation());
        self.set_penalty(Penalty::NONE, memory);
    }

    /// A copy whose latest write is at `latest`, in memory that is drawn from `memory`.
    pub(crate) fn copy_at(&self, latest: u64, memory: &mut Memory<'_>) -> Self {
        let counter = match self.counter() {
            Counter::Sliding(generation, log) => {
                Counter::Sliding(*generation, log.copy(self.latest, latest, &mut memory.logs))
            }
            other => other.clone(),
        };
        let mut copy = Self::with_counter(latest, counter);
        copy.set_penalty(self.penalty().copied().unwrap_or_default(), memory);
        copy
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        let log = if let Counter::Sliding(_, log) = self.counter() { log.heap_bytes() } else { 0 };
        log + self.penalty().map_or(0, |_| size_of::<Penalised>())
    }
}

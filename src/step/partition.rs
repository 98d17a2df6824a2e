//! Everything that is remembered about one key under one policy.

use alloc::boxed::Box;

use super::counter::Counter;
use super::penalty::Penalty;
use crate::algorithm::memory::{Budget, LogMemory, Stock, try_boxed};
use crate::charge::Spending;

/// Memory that was set aside at creation: a log and a penalty for every slot.
pub(crate) struct Stocks {
    pub(crate) logs: Stock<u64>,
    pub(crate) penalties: Stock<Penalty>,
}

/// What a partition may draw on during one call.
pub(crate) struct Memory<'a> {
    pub(crate) logs: LogMemory<'a>,
    penalties: Option<&'a mut Stock<Penalty>>,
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
}

#[derive(Clone)]
pub(crate) struct Partition {
    /// The time of the latest write. A call with an earlier time counts as made at this one.
    pub(crate) latest: u64,
    pub(crate) counter: Counter,
    /// An array of one, because only a slice can be allocated without aborting on failure.
    penalty: Option<Box<[Penalty; 1]>>,
}

impl Partition {
    #[inline]
    pub(crate) const fn new(generation: u32) -> Self {
        Self { latest: 0, counter: Counter::Unused(generation), penalty: None }
    }

    /// A new partition outside any table. Its generation differs from that of any which a store has lost.
    pub(crate) const fn born_at(now: u64) -> Self {
        Self::new((now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32)
    }

    /// Whether it holds neither a count nor a penalty.
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        matches!(self.counter, Counter::Unused(_)) && self.penalty.is_none()
    }

    #[inline]
    pub(crate) fn penalty(&self) -> Option<&Penalty> {
        self.penalty.as_deref().map(|[penalty]| penalty)
    }

    /// A penalty draws on the budget, but is never refused for lack of it.
    #[inline(always)]
    pub(crate) fn set_penalty(&mut self, penalty: Penalty, memory: &mut Memory<'_>) {
        let before = self.penalty.is_some();
        if penalty == Penalty::NONE {
            if let (Some(block), Some(stock)) = (self.penalty.take(), &mut memory.penalties) {
                stock.put_back(block);
            }
        } else if !before {
            let block =
                memory.penalties.as_mut().map_or_else(|| try_boxed(1, || penalty), |s| s.take());
            self.penalty = block.and_then(|block| block.try_into().ok());
        }
        if let Some(block) = &mut self.penalty {
            **block = [penalty];
        }
        let added = isize::from(self.penalty.is_some()) - isize::from(before);
        memory.logs.budget.spare -= added * size_of::<Penalty>() as isize;
    }

    /// The time from which forgetting the partition changes no decision.
    #[inline(always)]
    pub(crate) fn idle_at(&self) -> u64 {
        let penalty = self.penalty().map_or(0, Penalty::lasts_for);
        self.latest.saturating_add(self.counter.busy_for(self.latest).max(penalty))
    }

    /// How much would be lost by forgetting it at `now`: whether it is blocked or on probation, and
    /// then its permits times how long they will be out.
    pub(crate) fn importance(&self, now: u64) -> (bool, u64) {
        let permits = match &self.counter {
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
        let (total, tuning) = match &self.counter {
            Counter::Bucket(_, bucket) => (bucket.total, bucket.tuning),
            _ => (0, 0),
        };
        Spending { at: self.latest, cost, generation: self.counter.generation(), total, tuning }
    }

    /// Forgets everything but the time and the generation, and gives the memory back.
    #[inline]
    pub(crate) fn clear(&mut self, memory: &mut Memory<'_>) {
        if let Counter::Sliding(_, log) = &mut self.counter {
            log.release(&mut memory.logs);
        }
        self.counter = Counter::Unused(self.counter.generation());
        if self.penalty.is_some() {
            self.set_penalty(Penalty::NONE, memory);
        }
    }

    /// A copy whose latest write is at `latest`, in memory that is drawn from `memory`.
    pub(crate) fn copy_at(&self, latest: u64, memory: &mut Memory<'_>) -> Self {
        let counter = match &self.counter {
            Counter::Sliding(generation, log) => {
                Counter::Sliding(*generation, log.copy(self.latest, latest, &mut memory.logs))
            }
            other => other.clone(),
        };
        let mut copy = Self { latest, counter, penalty: None };
        copy.set_penalty(self.penalty().copied().unwrap_or_default(), memory);
        copy
    }

    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        let log = if let Counter::Sliding(_, log) = &self.counter { log.heap_bytes() } else { 0 };
        log + self.penalty().map_or(0, size_of_val)
    }
}

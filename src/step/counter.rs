//! One algorithm's state, behind the methods that the step needs of any of them.

use crate::algorithm::bucket::Bucket;
use crate::algorithm::fixed::Fixed;
use crate::algorithm::log::Log;
use crate::algorithm::memory::LogMemory;
use crate::algorithm::{Meter, MeterMut, Moment, Spend, Usage};
use crate::charge::Spending;
use crate::policy::rate::{Algorithm, Rate};

/// The number in each variant is the partition's generation. It changes when the partition is reset
/// or made anew, which voids older charges. Here it fills the padding beside the variant's tag.
#[derive(Clone)]
pub(crate) enum Counter {
    Unused(u32),
    Sliding(u32, Log),
    Fixed(u32, Fixed),
    Bucket(u32, Bucket),
}

impl Default for Counter {
    fn default() -> Self {
        Self::Unused(0)
    }
}

impl Counter {
    /// The state of this rate's algorithm, with nothing spent.
    #[inline(always)]
    pub(crate) fn empty(generation: u32, rate: &Rate) -> Self {
        match rate.algorithm {
            Algorithm::Sliding => Self::Sliding(generation, Log::EMPTY),
            Algorithm::Bucket => Self::Bucket(generation, Bucket::full(rate)),
            _ => Self::Fixed(generation, Fixed::default()),
        }
    }

    pub(crate) fn generation(&self) -> u32 {
        let (Self::Unused(generation)
        | Self::Sliding(generation, _)
        | Self::Fixed(generation, _)
        | Self::Bucket(generation, _)) = self;
        *generation
    }

    pub(crate) fn set_generation(&mut self, new: u32) {
        let (Self::Unused(generation)
        | Self::Sliding(generation, _)
        | Self::Fixed(generation, _)
        | Self::Bucket(generation, _)) = self;
        *generation = new;
    }

    /// The nanoseconds from the latest write until everything is back.
    #[inline(always)]
    pub(super) fn busy_for(&self, latest: u64) -> u64 {
        match self {
            Self::Unused(_) => 0,
            Self::Sliding(_, log) => log.busy_for(latest),
            Self::Fixed(_, fixed) => fixed.busy_for(),
            Self::Bucket(_, bucket) => bucket.busy_for(),
        }
    }

    /// Brings the state forward to the moment. A bucket takes `refill` if it is faster than its own.
    pub(super) fn advance(&mut self, moment: Moment, usage: Usage, refill: u64) {
        match self {
            Self::Unused(_) => {}
            Self::Sliding(_, log) => log.advance(usage),
            Self::Fixed(_, fixed) => fixed.advance(moment, usage),
            Self::Bucket(_, bucket) => bucket.advance(moment, refill),
        }
    }

    /// Brings the state forward to the moment and takes at least one permit, whatever memory that needs.
    #[inline(always)]
    pub(super) fn spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        usage: Usage,
        spend: Spend,
        memory: &mut LogMemory<'_>,
    ) {
        if self.try_spend(rate, moment, usage, spend).is_none()
            && let Self::Sliding(_, log) = self
        {
            log.move_and_spend(rate, moment.at, usage, spend.permits, memory);
        }
    }

    /// Gives back what is provably still out of `permits` of a charge.
    pub(super) fn refund(
        &mut self,
        rate: &Rate,
        at: u64,
        spending: &Spending,
        permits: u64,
        memory: &mut LogMemory<'_>,
    ) {
        match self {
            Self::Unused(_) => {}
            Self::Sliding(_, log) => log.refund(rate, at, spending, permits, memory),
            Self::Fixed(_, fixed) => fixed.refund(at, spending, permits),
            Self::Bucket(_, bucket) => bucket.refund(rate, at, spending, permits),
        }
    }
}

impl Meter for Counter {
    #[inline(always)]
    fn usage(&self, rate: &Rate, moment: Moment) -> Usage {
        match self {
            Self::Unused(_) => Usage::default(),
            Self::Sliding(_, log) => log.ring().usage(rate, moment),
            Self::Fixed(_, fixed) => fixed.usage(rate, moment),
            Self::Bucket(_, bucket) => bucket.usage(rate, moment),
        }
    }

    fn time_to_free(&self, rate: &Rate, moment: Moment, usage: Usage, permits: u64) -> u64 {
        match self {
            Self::Unused(_) => 0,
            Self::Sliding(_, log) => log.ring().time_to_free(rate, moment, usage, permits),
            Self::Fixed(_, fixed) => fixed.time_to_free(rate, moment, usage, permits),
            Self::Bucket(_, bucket) => bucket.time_to_free(rate, moment, usage, permits),
        }
    }
}

impl MeterMut for Counter {
    #[inline(always)]
    fn try_spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        mut usage: Usage,
        spend: Spend,
    ) -> Option<Usage> {
        if let Self::Unused(generation) = *self {
            *self = Self::empty(generation, rate);
            usage = self.usage(rate, moment);
        }
        match self {
            Self::Unused(_) => None,
            Self::Sliding(_, log) => log.try_edit(
                #[inline(always)]
                |ring| ring.try_spend(rate, moment, usage, spend),
            ),
            Self::Fixed(_, fixed) => fixed.try_spend(rate, moment, usage, spend),
            Self::Bucket(_, bucket) => bucket.try_spend(rate, moment, usage, spend),
        }
    }
}

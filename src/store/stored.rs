//! Stepping a partition that a store keeps, and that may not exist yet.

use crate::charge::Spending;
use crate::codec::state::Shape;
use crate::request::Ask;
use crate::step::partition::{Memory, Partition};
use crate::step::{Stepped, step};

/// As `step`. A partition comes to exist only if the call writes to it.
pub(super) fn step_stored(
    stored: &mut Option<(Shape, Partition)>,
    ask: &Ask<'_>,
    now: u64,
    may_acquire: bool,
) -> Stepped {
    let existed = stored.is_some();
    let (_, partition) =
        stored.get_or_insert_with(|| (Shape::of(&ask.policy.rate), Partition::born_at(now)));
    let stepped = Memory::unlimited(|memory| step(partition, ask, now, may_acquire, memory));
    stored.take_if(|_| !existed && !stepped.wrote);
    stepped
}

/// What a refund will need to know of the admission that `step_stored` has just made.
pub(super) fn spending(stored: &Option<(Shape, Partition)>, cost: u64) -> Spending {
    stored.as_ref().map_or(&Partition::new(0), |(_, partition)| partition).spending(cost)
}

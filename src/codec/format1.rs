//! Reading state format 1, which is never written.

use alloc::vec::Vec;

use super::bytes::Reader;
use super::partition::{ALGORITHMS, assemble, log_of};
use super::state::Shape;
use crate::algorithm::MAX_USED;
use crate::algorithm::bucket::Bucket;
use crate::algorithm::fixed::Fixed;
use crate::algorithm::log::Log;
use crate::algorithm::ring::Entry;
use crate::divisor::product;
use crate::policy::rate::{Algorithm, MAX_LIMIT, MAX_WINDOW};
use crate::step::counter::Counter;
use crate::step::partition::Partition;
use crate::step::penalty::Penalty;

const MAX_RUNS: usize = 5;

pub(super) fn read(reader: &mut Reader<'_>) -> Option<(Shape, Partition)> {
    let [kind, window, refill, generation, latest, _expiry, _waiting] = reader.numbers()?;
    let (algorithm, generation) = (ALGORITHMS[(kind % 4) as usize], generation.try_into().ok()?);
    require(kind < 12 && (1..=MAX_WINDOW).contains(&window) && refill <= MAX_LIMIT)?;
    let counter = match algorithm {
        Algorithm::Sliding => {
            Counter::Sliding(generation, read_runs(reader, window, refill.max(1), latest)?)
        }
        Algorithm::Bucket => {
            let [owed, progress, total, ..] = reader.numbers::<10>()?;
            let debt = product(owed, window).checked_sub(progress.into())?;
            require(owed <= MAX_USED && progress < window)?;
            Counter::Bucket(generation, Bucket { debt, total, tuning: refill.max(1) })
        }
        _ => {
            let [used, age] = reader.numbers()?;
            require(used <= MAX_USED && age < window)?;
            Counter::Fixed(
                generation,
                Fixed { used, ends_in: window - age, age, end_was_given: false },
            )
        }
    };
    let partition = assemble(latest, counter, Penalty { booked: kind >= 4, ..Penalty::NONE });
    Some((Shape { algorithm, window }, partition))
}

/// A run's permits arrived one pace apart from its anchor on, but none after its last arrival. They
/// become entries of a hundredth of the limit, each of which comes back with its last permit.
fn read_runs(reader: &mut Reader<'_>, window: u64, limit: u64, latest: u64) -> Option<Log> {
    let _open_for = reader.number()?;
    let (pace, batch) = (window.div_ceil(limit), limit.div_ceil(100));
    let (mut entries, mut used) = (Vec::<Entry>::new(), 0_u64);
    for _ in 0..MAX_RUNS {
        if reader.is_empty() {
            break;
        }
        let [count, age, lead] = reader.numbers()?;
        let last = window.checked_sub(age)?;
        let anchor = last.checked_sub(lead).filter(|&anchor| anchor > 0)?;
        used = used.checked_add(count).filter(|&used| count > 0 && used <= MAX_USED)?;
        require(entries.last().is_none_or(|earlier| earlier.back_in <= anchor))?;
        let paced = lead.div_ceil(pace).min(count);
        for first in (0..paced.div_ceil(batch)).map(|index| index * batch) {
            let count = batch.min(paced - first);
            entries.push(Entry { back_in: anchor + (first + count - 1) * pace, count });
        }
        entries.extend((count > paced).then_some(Entry { back_in: last, count: count - paced }));
    }
    Some(log_of(&mut entries, latest))
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

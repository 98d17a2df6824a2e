//! A partition as numbers. States, snapshots and a fleet's values all hold it in this form.

use alloc::vec::Vec;

use super::bytes::{Reader, write};
use crate::algorithm::MAX_USED;
use crate::algorithm::bucket::Bucket;
use crate::algorithm::fixed::Fixed;
use crate::algorithm::log::Log;
use crate::algorithm::ring::{Entry, MAX_ENTRIES};
use crate::algorithm::sliding::with_buffer;
use crate::divisor::product;
use crate::hash::sip::halves;
use crate::policy::rate::{Algorithm, MAX_LIMIT, MAX_WINDOW};
use crate::step::counter::Counter;
use crate::step::partition::{Memory, Partition};
use crate::step::penalty::Penalty;

/// In the order of the numbers that stand for them.
pub(super) const ALGORITHMS: [Algorithm; 5] = [
    Algorithm::Sliding,
    Algorithm::Fixed,
    Algorithm::Aligned,
    Algorithm::Bucket,
    Algorithm::Calendar,
];
/// Added to the kind of counter when a penalty follows.
const PENALISED: u64 = 4;

pub(crate) fn write_partition(bytes: &mut Vec<u8>, partition: &Partition) {
    let kind = match *partition.counter() {
        Counter::Unused(_) => 0,
        Counter::Sliding(..) => 1,
        Counter::Fixed(..) => 2,
        Counter::Bucket(..) => 3,
    };
    let kind = kind + partition.penalty().map_or(0, |_| PENALISED);
    write(bytes, [kind, partition.counter().generation().into(), partition.latest]);
    match *partition.counter() {
        Counter::Unused(_) => {}
        Counter::Sliding(_, ref log) => {
            let (entries, mut previous) = (log.entries(partition.latest), 0);
            write(bytes, [entries.len() as u64]);
            for Entry { back_in, count } in entries {
                write(bytes, [back_in.saturating_sub(previous), count]);
                previous = back_in.max(previous);
            }
        }
        Counter::Fixed(_, Fixed { used, ends_in, age, end_was_given }) => {
            write(bytes, [used, ends_in, age, end_was_given.into()]);
        }
        Counter::Bucket(_, Bucket { debt, total, tuning }) => {
            write(bytes, halves(debt).into_iter().chain([total, tuning]));
        }
    }
    if let Some(penalty) = partition.penalty() {
        let flags = u64::from(penalty.behind) + 2 * u64::from(penalty.booked);
        write(bytes, [penalty.blocked_for, penalty.probation_for, penalty.lockouts.into(), flags]);
        write(bytes, [penalty.behind_since]);
        write(bytes, penalty.behind.then_some(penalty.behind_wrote_at));
    }
}

/// `None` if the numbers are cut short, or are not what the step could have written under a window
/// of at most `window`.
pub(crate) fn read_partition(reader: &mut Reader<'_>, window: u64) -> Option<Partition> {
    let [kind, generation, latest] = reader.numbers()?;
    let generation = u32::try_from(generation).ok().filter(|_| kind < 2 * PENALISED)?;
    let counter = match kind % PENALISED {
        0 => Counter::Unused(generation),
        1 => Counter::Sliding(generation, read_log(reader, latest, window)?),
        2 => Counter::Fixed(generation, read_fixed(reader)?),
        _ => Counter::Bucket(generation, read_bucket(reader, window)?),
    };
    let penalty = if kind >= PENALISED { read_penalty(reader, latest)? } else { Penalty::NONE };
    Some(assemble(latest, counter, penalty))
}

pub(super) fn assemble(latest: u64, counter: Counter, penalty: Penalty) -> Partition {
    let mut partition = Partition::with_counter(latest, counter);
    Memory::unlimited(|memory| partition.set_penalty(penalty, memory));
    partition
}

pub(super) fn log_of(entries: &mut [Entry], latest: u64) -> Log {
    let mut log = Log::EMPTY;
    Memory::unlimited(|memory| log.store(entries, latest, entries.len() + 1, &mut memory.logs));
    log
}

fn read_log(reader: &mut Reader<'_>, latest: u64, window: u64) -> Option<Log> {
    let length = usize::try_from(reader.number()?).ok().filter(|&length| length <= MAX_ENTRIES)?;
    with_buffer(length, |entries| {
        let (mut back_in, mut used) = (0_u64, 0_u64);
        for entry in &mut *entries {
            let [gap, count] = reader.numbers()?;
            (back_in, used) = (back_in.checked_add(gap)?, used.checked_add(count)?);
            *entry = (back_in > 0 && count > 0).then_some(Entry { back_in, count })?;
        }
        (back_in <= window && used <= MAX_USED).then(|| log_of(entries, latest))
    })
}

fn read_fixed(reader: &mut Reader<'_>) -> Option<Fixed> {
    let [used, ends_in, age, given] = reader.numbers()?;
    let sound = used <= MAX_USED && ends_in <= MAX_WINDOW && given <= 1;
    sound.then_some(Fixed { used, ends_in, age, end_was_given: given == 1 })
}

fn read_bucket(reader: &mut Reader<'_>, window: u64) -> Option<Bucket> {
    let [low, high, total, tuning] = reader.numbers()?;
    let debt = u128::from(high) << 64 | u128::from(low);
    let bucket = Bucket { debt, total, tuning };
    ((1..=MAX_LIMIT).contains(&bucket.refill()) && debt <= product(MAX_USED, window))
        .then_some(bucket)
}

fn read_penalty(reader: &mut Reader<'_>, latest: u64) -> Option<Penalty> {
    let [blocked_for, probation_for, lockouts, flags, behind_since] = reader.numbers()?;
    let (behind, booked, lockouts) = (flags == 1, flags == 2, lockouts.try_into().ok()?);
    let behind_wrote_at = if behind { reader.number()? } else { 0 };
    let sound =
        flags <= 2 && behind_since <= behind_wrote_at && (!behind || behind_wrote_at < latest);
    sound.then_some(Penalty {
        blocked_for,
        probation_for,
        lockouts,
        behind,
        behind_since,
        behind_wrote_at,
        booked,
    })
}

/// Whether a partition's counter is one that this algorithm keeps.
pub(crate) fn is_kept_by(partition: &Partition, algorithm: Algorithm) -> bool {
    match *partition.counter() {
        Counter::Unused(_) => true,
        Counter::Sliding(..) => algorithm == Algorithm::Sliding,
        Counter::Bucket(..) => algorithm == Algorithm::Bucket,
        Counter::Fixed(..) => !matches!(algorithm, Algorithm::Sliding | Algorithm::Bucket),
    }
}

//! The frame of stored state: a version, variable-length integers and a checksum.

use alloc::vec::Vec;

use super::error::StoreError;
use crate::hash::sip::Sip;

const VERSION: u8 = 1;
/// The most numbers in a state, each of up to ten bytes, and the frame around them.
const MAX_NUMBERS: usize = 23;
const MAX_BYTES: usize = 1 + MAX_NUMBERS * 10 + 4;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (Sip::new(0).finish(bytes) as u32).to_le_bytes()
}

pub(super) fn encode(numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(MAX_BYTES);
    bytes.push(VERSION);
    for mut number in numbers {
        while number >= 0x80 {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes.extend(checksum(&bytes));
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<u64>, StoreError> {
    let damaged = || StoreError::Unreadable("it is damaged or cut short");
    if bytes.first().is_some_and(|&version| version > VERSION) {
        return Err(StoreError::Unreadable("its format is newer than this release"));
    }
    let Some((framed @ [VERSION, body @ ..], sum)) = bytes.split_last_chunk() else {
        return Err(damaged());
    };
    if bytes.len() > MAX_BYTES || checksum(framed) != *sum {
        return Err(damaged());
    }
    let mut numbers = Vec::with_capacity(MAX_NUMBERS);
    for digits in body.split_inclusive(|&byte| byte < 0x80) {
        let push =
            |number: u64, byte: &u8| Some(number.checked_mul(0x80)? + u64::from(byte & 0x7f));
        let ended = digits.last().is_some_and(|&byte| byte < 0x80);
        numbers.push(digits.iter().rev().try_fold(0, push).filter(|_| ended).ok_or_else(damaged)?);
    }
    Ok(numbers)
}

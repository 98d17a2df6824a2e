//! Text that parses also round-trips and ignores blanks, and an error is one short line.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use pacegate::caller::Network;
use pacegate::http::Dialect;
use pacegate::{Error, Policy};

fn check<T: FromStr<Err = Error> + Display + Debug + PartialEq + Copy>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => {
            assert_eq!(value.to_string().parse(), Ok(value));
            if text.len() < 250 {
                assert_eq!(format!(" \t{text}\r\n").parse(), Ok(value));
            }
        }
        Err(error) => {
            let message = error.to_string();
            assert!(message.contains(error.field()) && message.len() < 600);
            assert!(!message.contains(char::is_control));
        }
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check::<Policy>(text);
    check::<Policy>(&format!("5/min {text}"));
    check::<Network>(text);
    check::<Dialect>(text);
});

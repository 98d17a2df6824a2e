//! Settings from text, and the errors for bad ones.

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

use pacegate::caller::{ForwardedHeader, Network};
use pacegate::http::Dialect;
use pacegate::{Algorithm, ConcurrencyPolicy, Config, Error, Mode, Policy, Scope};
use proptest::prelude::*;

use crate::common::{secs, seeded};
use crate::script::{ALGORITHMS, policy};

const MAX: u64 = Policy::MAX_LIMIT;

/// Each spelling, in any case and with stray blanks, parses to the value that `clean` displays.
#[track_caller]
fn reads<T: FromStr<Err = Error> + Display + Debug>(clean: &str, spellings: &[&str]) {
    for spelling in spellings.iter().chain([&clean]) {
        for typed in [
            spelling.to_ascii_uppercase(),
            format!("\u{feff} \t{spelling} \r\n"),
            spelling.replace(' ', " \t "),
        ] {
            assert_eq!(
                typed.parse::<T>().map(|value| value.to_string()).as_deref(),
                Ok(clean),
                "{typed:?}"
            );
        }
    }
}

#[track_caller]
fn fails<T: Debug>(result: Result<T, Error>, start: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.starts_with(&format!("invalid {start}")), "{message}");
}

#[test]
fn rates_parse_as_people_write_them() {
    reads::<Policy>(
        "100/min",
        &[
            "100/minute",
            "100/m",
            "100 per minute",
            "100 / min",
            "100/60s",
            "100/1 min",
            "100 requests per minute",
            "100rpm",
            "100 a minute",
            "100 every 60 seconds",
            "100/min;",
            "100\u{a0}per\u{a0}minute",
            "0100/min",
            "100/min algorithm=sliding_window queue=0 scope=transport mode=enforce",
        ],
    );
    reads::<Policy>("10/s", &["10r/s", "10 req/s", "10 rps", "10/sec", "10/1000ms", "10/1,000 ms"]);
    reads::<Policy>("5/30s", &["5/0.5min", "5/.5m", "5 in 30 secs"]);
    reads::<Policy>("1/2s", &["1 per 2 seconds"]);
    reads::<Policy>("100/2h", &["100/120min"]);
    reads::<Policy>("1000/day", &["1000/24h", "1'000/d"]);
    reads::<Policy>("1/500ms", &[]);
    reads::<Policy>("3/1500ms", &["3/1.5s"]);
    reads::<Policy>(
        "10000/hour",
        &["10_000/hour", "10,000 per hour", "10\u{202f}000/hr", "10000rph"],
    );
    reads::<Policy>("2/7d", &["2/week"]);
    reads::<Policy>("0/5us", &["0/5\u{b5}s"]);
    reads::<Policy>("999999999999999/ns", &["999,999,999,999,999/ns"]);
    reads::<Policy>(
        "1/s algorithm=bucket capacity=2000 queue=3",
        &["1/s, queue = 3, capacity=2,000; algorithm='Token-Bucket'"],
    );
    assert_eq!("3/1.5s".parse(), Policy::sliding_window(3, secs(1.5)));
    assert_eq!("100/min".parse(), Ok(Policy::default()));
    for (text, literal) in
        [("1/s", Policy::per_second(1)), ("1/h", Policy::per_hour(1)), ("1/d", Policy::per_day(1))]
    {
        assert_eq!(text.parse(), Ok(literal));
    }
}

#[test]
fn settings_follow_the_rate_in_any_order() {
    let text =
        r#"100/min algorithm=bucket capacity=200 name="pro" queue=20 scope=principal mode=observe"#;
    let parsed: Policy = text.parse().unwrap();
    assert_eq!(
        (parsed.algorithm(), parsed.limit(), parsed.refill(), parsed.window()),
        (Algorithm::Bucket, 200, 100, secs(60.0))
    );
    assert_eq!(
        (parsed.name(), parsed.queue_limit(), parsed.scope(), parsed.mode()),
        (Some("pro"), 20, Scope::Principal, Mode::Observe)
    );
    assert_eq!(
        (parsed.to_string().as_str(), format!("{parsed:?}")),
        (text, format!("Policy({text})"))
    );
    assert_eq!(
        "100/min mode=observe scope=principal queue=20 name=pro capacity=200 algorithm=bucket"
            .parse(),
        Ok(parsed)
    );
    for (typed, name) in [
        ("\u{201c}a b\u{201d}", "a b"),
        (r#""a\"\\""#, "a\"\\"),
        (r#"'a\b'"#, "a\\b"),
        ("a,1", "a,1"),
    ] {
        assert_eq!(format!("1/s name={typed}").parse::<Policy>().unwrap().name(), Some(name));
    }
}

#[test]
fn bad_policy_text_is_an_error_that_names_the_cause() {
    for (text, start) in [
        ("10 perr day", r#"policy "perr": expected `/` or `per`"#),
        ("10 000/day", r#"policy "000/day": expected `/` or `per`"#),
        ("10k/day", r#"policy "k""#),
        ("5/month", r#"unit "month": it has no fixed length; write days, such as 30d"#),
        ("5/minx", r#"unit "minx": expected ns"#),
        ("100", r#"policy "100": it has no unit"#),
        ("100/300", r#"policy "100/300": it has no unit"#),
        ("100/300 queue=2", r#"policy "100/300 queue=2": it has no unit"#),
        ("", r#"policy "": expected a rate"#),
        ("1,5/s", r#"limit "1,5": a separator"#),
        ("0,500/s", r#"limit "0,500": a separator"#),
        ("1000,000/s", r#"limit "1000,000": a separator"#),
        ("1.000/s", r#"limit "1.000": expected a whole number"#),
        ("1-2/s", r#"limit "1-2": expected a number"#),
        ("-1/s", r#"limit "-1": it cannot be negative"#),
        ("1/-1s", r#"window "-1": it cannot be negative"#),
        ("1/1,5s", r#"window "1,5": a separator"#),
        ("1/1.000,000s", r#"window "1.000,000": expected a number"#),
        ("1/1.5ns", r#"window "1.5": it must be a whole number of nanoseconds"#),
        ("5/0s", "window 0ns: it must be from 1 ns to 732 days"),
        ("5/733d", "window 63331200s: it must be"),
        ("5/99999999999d", r#"window "99999999999": it must be"#),
        ("1/s; 10/min", r#"policy "10/min": a policy is one limit"#),
        ("1/1h30m", r#"policy "30m": a policy is one limit with one unit"#),
        (
            "1000000000000000/s",
            r#"limit "1000000000000000": a limit or queue is at most 999,999,999,999,999"#,
        ),
        ("99999999999999999999999/s", r#"limit "99999999999999999999999": a limit"#),
        ("1/s burst=2", r#"setting "burst": expected algorithm,"#),
        ("1/s queue=1 Queue=2", r#"setting "Queue": it is given twice"#),
        ("1/s queue 1", r#"setting "queue": expected `=`"#),
        ("1/s queue=", r#"queue "": expected a number"#),
        ("1/s capacity=2", r#"capacity "2": only algorithm=bucket"#),
        ("0/s capacity=2 algorithm=bucket", "refill 0"),
        ("1/s algorithm=leaky", r#"algorithm "leaky": expected sliding"#),
        ("1/s mode=on", r#"mode "on""#),
        ("1/s name=\"a", r#"name "\"a": its quote is never closed"#),
        ("1/s name= queue=5", r#"name "queue=5": a value that holds `=` needs quotes"#),
        ("1/s name=\"a\r\nb\"", r#"name "a\r\nb": a name goes into headers"#),
    ] {
        fails(text.parse::<Policy>(), start);
    }
    assert!(format!("{:1024}", "1/s").parse::<Policy>().is_ok());
    let excerpt = format!("x{}", "é".repeat(35));
    fails(
        format!("x{}", "é".repeat(512)).parse::<Policy>(),
        &format!("policy {excerpt:?}...: policy text is at most 1,024 bytes"),
    );
}

#[test]
fn bad_numbers_and_names_are_errors_that_name_the_field_and_value() {
    let (second, one, concurrent) =
        (secs(1.0), Policy::per_second(1), ConcurrencyPolicy::new(MAX).queue(MAX));
    fails(Policy::fixed_window(MAX + 1, second), "limit 1000000000000000");
    fails(Policy::aligned_window(1, Duration::MAX), "window");
    fails(Policy::sliding_window(1, Policy::MAX_WINDOW + Duration::from_nanos(1)), "window");
    fails(Policy::token_bucket(MAX + 1, 1, second), "capacity 1000000000000000");
    fails(Policy::token_bucket(1, MAX + 1, second), "refill 1000000000000000");
    fails(Policy::token_bucket(1, 1, Duration::ZERO), "period 0ns");
    fails(one.try_queue(MAX + 1), "queue");
    fails(concurrent.try_queue(MAX + 1), "queue");
    fails(ConcurrencyPolicy::try_new(MAX + 1), "limit");
    for name in ["", "é", "\u{7f}", &"n".repeat(65)] {
        fails(one.try_named(name), &format!("name {name:?}"));
        fails(concurrent.try_named(name), "name");
    }
    fails(Config::default().try_capacity(0), "capacity 0");
    fails(Config::default().try_capacity(Config::MAX_CAPACITY + 1), "capacity 100000001");
    assert!(Config::default().try_capacity(Config::MAX_CAPACITY).is_ok());
    assert_eq!(one.named("long name").named("a"), one.named("a"));
    assert_eq!(one.try_named("").unwrap_err().field(), "name");
}

#[test]
fn keywords_and_networks_parse_and_display() {
    reads::<Dialect>("draft-6", &["draft6", "draft_06", "draft 6"]);
    for name in ["draft-11", "draft-12", "x-ratelimit", "x-ratelimit-relative"] {
        reads::<Dialect>(name, &[]);
    }
    for name in ["transport", "principal"] {
        reads::<Scope>(name, &[]);
    }
    for name in ["enforce", "observe", "off"] {
        reads::<Mode>(name, &[]);
    }
    for name in ["x-forwarded-for", "forwarded", "x-real-ip", "cf-connecting-ip"] {
        reads::<ForwardedHeader>(name, &[]);
    }
    fails("draft-7".parse::<Dialect>(), r#"dialect "draft-7": expected draft-6"#);

    reads::<Network>("10.0.0.0/8", &["10.0.0.0 / 8", "::ffff:10.0.0.0/104"]);
    reads::<Network>("192.0.2.1", &["192.0.2.1/32", "::ffff:c000:201"]);
    reads::<Network>("2001:db8::/32", &["[2001:db8::]/32", "2001:0db8:0::/32"]);
    reads::<Network>("0.0.0.0/0", &["::ffff:0:0/96"]);
    reads::<Network>("::/0", &[]);
    for (text, cause) in [
        ("10.0.0.1/8", "it has bits set"),
        ("::ffff:0:0/95", "it has bits set"),
        ("10.0.0.0/33", "a prefix is"),
        ("10.0.0.0/", "a prefix is"),
        ("10.0.0.0/255.0.0.0", "a prefix is"),
        ("010.0.0.1", "expected one address"),
        ("10.0.0.1, 10.0.0.2", "expected one address"),
    ] {
        fails(text.parse::<Network>(), &format!("network {text:?}: {cause}"));
    }
    assert!(format!("{:256}", "::1").parse::<Network>().is_ok());
    assert!(format!("{:257}", "::1").parse::<Network>().is_err());
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_policy_round_trips(
        (algorithm, limit, refill, queue) in (0..4_usize, 0..=MAX, 1..=MAX, prop_oneof![Just(0), 0..=MAX]),
        (count, unit) in (1..=732_u64, prop::sample::select(&[1, 1_000, 1_500_000, 1_000_000_000, 86_400_000_000_000][..])),
        name in prop::option::of("[ -~]{1,64}"),
        (scope, mode) in (0..2_usize, 0..3_usize),
    ) {
        let policy = policy(ALGORITHMS[algorithm], limit, refill, Duration::from_nanos(count * unit))
            .queue(queue)
            .with_scope([Scope::Transport, Scope::Principal][scope])
            .with_mode([Mode::Enforce, Mode::Observe, Mode::Off][mode]);
        let policy = name.map_or(policy, |name| policy.named(&name));
        prop_assert_eq!(policy.to_string().parse(), Ok(policy));
    }
}

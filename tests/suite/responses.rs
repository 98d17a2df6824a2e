//! Headers and bodies.

use pacegate::caller::{DefaultPartitioner, ForwardedHeader, Incoming, Partitioner, Proxies};
use pacegate::http::{Dialect, Messages, Problem, Report};
use pacegate::{
    ConcurrencyLimiter, ConcurrencyPolicy, Config, Decision, Outcome, Policy, Request, Scope,
};

use crate::common::{at, limiter, policy, secs};
use crate::heap;

pub const DIALECTS: [Dialect; 5] = [
    Dialect::Draft6,
    Dialect::Draft11,
    Dialect::Draft12,
    Dialect::XRateLimit,
    Dialect::XRateLimitRelative,
];
const START: &str = r#"{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","title":"Quota Exceeded","status":429,"detail":"#;

fn lines(report: Report<'_>, dialect: Dialect) -> Vec<String> {
    report.headers(dialect).iter().map(|(name, value)| format!("{name}: {value}")).collect()
}

/// Asks for the whole stack at each of `times`, and shows the last answer to `look`.
fn after<T>(policies: &[Policy], times: &[f64], look: impl FnOnce(Report<'_>) -> T) -> T {
    let requests: Vec<_> =
        policies.iter().enumerate().map(|(key, policy)| Request::new(key, policy)).collect();
    let mut limiter = limiter();
    let answers: Vec<_> =
        times.iter().map(|&time| limiter.acquire_all(&requests, at(time))).collect();
    look(Report::stack(&requests, answers.last().unwrap()))
}

fn headers(texts: &[&str], times: &[f64], dialect: Dialect) -> Vec<String> {
    after(&texts.iter().map(|text| policy(text)).collect::<Vec<_>>(), times, |report| {
        lines(report, dialect)
    })
}

#[test]
fn each_dialect_reports_one_limit() {
    let expected: [&[&str]; 5] = [
        &["RateLimit-Limit: 100", "RateLimit-Remaining: 98", "RateLimit-Reset: 30"],
        &[r#"RateLimit: "api";r=98;t=30"#, r#"RateLimit-Policy: "api";q=100;w=60"#],
        &[r#"RateLimit: "api";a=98;w=30"#, r#"RateLimit-Policy: "api";q=100;w=60"#],
        &["X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 98", "X-RateLimit-Reset: 1061"],
        &["X-RateLimit-Limit: 100", "X-RateLimit-Remaining: 98", "X-RateLimit-Reset: 30"],
    ];
    for (dialect, expected) in DIALECTS.into_iter().zip(expected) {
        assert_eq!(headers(&["100/min name=api"], &[1000.5, 1031.0], dialect), expected);
    }
}

#[test]
fn retry_after_rounds_up_and_comes_only_when_waiting_helps() {
    for (time, seconds) in [(9.8, 1), (8.5, 2), (7.0, 3)] {
        let expected = [format!("RateLimit-Reset: {seconds}"), format!("Retry-After: {seconds}")];
        assert_eq!(headers(&["1/10s"], &[0.0, time], Dialect::Draft6)[2..], expected);
    }
    assert_eq!(
        headers(&["0/s"], &[0.0], Dialect::Draft6),
        ["RateLimit-Limit: 0", "RateLimit-Remaining: 0", "RateLimit-Reset: 0"]
    );
    assert_eq!(
        headers(&["1/5s queue=1"], &[0.0, 0.0], Dialect::Draft6)[2..],
        ["RateLimit-Reset: 5"]
    );
    assert_eq!(
        headers(&["1/5s queue=1"], &[0.0, 0.0], Dialect::XRateLimit)[2..],
        ["X-RateLimit-Reset: 10"]
    );
    assert_eq!(
        headers(&["1/5s queue=1", "1/min"], &[0.0, 0.0], Dialect::Draft6)[2],
        "RateLimit-Reset: 60"
    );
    let hopeless = after(&[policy("0/s")], &[0.0], |report| report.problem().unwrap().to_string());
    assert!(hopeless.ends_with(
        r#""The request does not fit within the limit.","violated-policies":["default"]}"#
    ));
    assert_eq!(
        headers(&["1/min queue=1", "1/s"], &[0.0, 0.0], Dialect::Draft6)[3],
        "Retry-After: 60"
    );
}

#[test]
fn retry_after_is_never_earlier_than_a_unix_reset() {
    for (time, retry) in
        [(101.5, "Retry-After: 10"), (102.0, "Retry-After: 9"), (102.2, "Retry-After: 9")]
    {
        assert_eq!(
            headers(&["1/10s"], &[100.2, time], Dialect::XRateLimit)[2..],
            ["X-RateLimit-Reset: 111", retry]
        );
    }
}

#[test]
fn a_stack_reports_the_limit_nearest_exhaustion() {
    let limit = |texts: &[&str], times| headers(texts, times, Dialect::Draft6).swap_remove(0);
    assert_eq!(limit(&["5/s", "3/hour", "9/day"], &[0.0]), "RateLimit-Limit: 3");
    assert_eq!(limit(&["1/2s", "2/4s algorithm=aligned"], &[0.0, 2.0]), "RateLimit-Limit: 1");
    assert_eq!(limit(&["1/s", "2/hour"], &[0.0, 1.0]), "RateLimit-Limit: 2");
    assert_eq!(limit(&["1/s", "2/min", "3/hour"], &[0.0, 1.0, 1.0]), "RateLimit-Limit: 2");
    assert_eq!(limit(&["2/hour queue=1", "1/s"], &[0.0, 1.0, 1.0]), "RateLimit-Limit: 1");

    let (one, none, mut limiter) = (policy("1/min"), policy("0/s"), limiter());
    assert!(limiter.acquire(0, &one, at(0.0)).is_allowed());
    let requests = [Request::new(0, &one), Request::new(0, &none)];
    let hopeless =
        lines(Report::stack(&requests, &limiter.acquire_all(&requests, at(0.0))), Dialect::Draft6);
    assert_eq!(hopeless, ["RateLimit-Limit: 0", "RateLimit-Remaining: 0", "RateLimit-Reset: 0"]);
}

#[test]
fn a_list_holds_no_reset_later_than_retry_after() {
    assert_eq!(
        headers(&["1/s name=burst", "500/hour name=hourly"], &[0.0, 0.0], Dialect::Draft11),
        [
            r#"RateLimit: "burst";r=0;t=1, "hourly";r=499"#,
            r#"RateLimit-Policy: "burst";q=1;w=1, "hourly";q=500;w=3600"#,
            "Retry-After: 1",
        ]
    );
}

#[test]
fn a_policy_never_advertises_more_than_it_allows() {
    for (text, expected) in [
        ("10/100ms", "q=10;w=1"),
        ("3/1.5s", "q=3;w=2"),
        ("100/min algorithm=bucket capacity=250", "q=250;w=150"),
        ("7/min algorithm=bucket capacity=0", "q=0;w=60"),
        ("1/day algorithm=bucket capacity=999999999999999", "q=999999999999999;w=999999999999999"),
    ] {
        assert_eq!(
            headers(&[text], &[0.0], Dialect::Draft11)[1],
            format!(r#"RateLimit-Policy: "default";{expected}"#)
        );
    }
}

#[test]
fn names_are_escaped_and_made_unique() {
    let policies =
        ["a-2", "a", "A", "a", "A-3", "b-2", "x\"\\"].map(|name| Policy::per_second(1).named(name));
    let expected = r#"RateLimit-Policy: "a-2", "a", "A-3", "a-4", "A-3-2", "b-2", "x\"\\""#;
    assert_eq!(
        after(&policies, &[0.0], |report| lines(report, Dialect::Draft12))[1]
            .replace(";q=1;w=1", ""),
        expected
    );
}

#[test]
fn the_longest_values_fit() {
    let concurrent = ConcurrencyPolicy::new(Policy::MAX_LIMIT).named(&"\\".repeat(64));
    let permit =
        ConcurrencyLimiter::new(Config::default()).try_acquire(0, &concurrent).unwrap().decision();
    for (count, length) in (1..=8).flat_map(|count| (1..=64).map(move |length| (count, length))) {
        let policy =
            policy("1/day algorithm=bucket capacity=999999999999999").named(&"\\".repeat(length));
        let refusal =
            Decision::new(&policy, Outcome::Refuse, 0, std::time::Duration::MAX, at(0.0)).unwrap();
        let (requests, decisions) =
            (vec![Request::new(0, &policy); count], vec![refusal; count].into_iter().collect());
        let report = Report::stack(&requests, &decisions);
        for (report, names) in
            [(report, count), (report.with_concurrency(&concurrent, &permit), count + 1)]
        {
            let lines = lines(report, Dialect::Draft11);
            assert_eq!(
                (lines[1].matches(";q=").count(), lines[2].as_str()),
                (names, "Retry-After: 18446744074")
            );
            assert!(report.problem().unwrap().to_string().ends_with("\"]}"));
        }
    }
}

#[test]
fn observed_and_untracked_limits_stay_out() {
    for dialect in DIALECTS {
        assert!(headers(&["0/s mode=observe", "0/s mode=off"], &[0.0], dialect).is_empty());
        assert_eq!(
            headers(&["0/s mode=observe", "5/s"], &[0.0], dialect),
            headers(&["5/s"], &[0.0], dialect)
        );
    }
    assert!(after(&[policy("0/s mode=observe"), policy("5/s")], &[0.0], |report| report
        .problem()
        .is_none()));
}

#[test]
fn a_concurrency_limit_has_a_unit_and_no_times() {
    let (limiter, db) =
        (ConcurrencyLimiter::new(Config::default()), ConcurrencyPolicy::new(4).named("db"));
    let permit = limiter.try_acquire(0, &db).unwrap();
    let (decision, rate) = (permit.decision(), policy("9/s"));
    assert_eq!(
        lines(Report::concurrency(&db, &decision), Dialect::Draft6),
        ["RateLimit-Limit: 4", "RateLimit-Remaining: 3"]
    );

    let (refusal, allowed) = (
        limiter.try_acquire_n(0, &db, 4).unwrap_err(),
        crate::common::limiter().acquire(0, &rate, at(0.0)),
    );
    let report = Report::new(&rate, &allowed).with_concurrency(&db, &refusal);
    assert_eq!(
        lines(report, Dialect::Draft11),
        [
            r#"RateLimit: "default";r=8;t=1, "db";r=3"#,
            r#"RateLimit-Policy: "default";q=9;w=1, "db";q=4;qu="concurrent-requests""#,
        ]
    );
    let body =
        format!(r#"{START}"Too many requests are in progress.","violated-policies":["db"]}}"#);
    assert_eq!(report.problem().unwrap().to_string(), body);
}

#[test]
fn the_body_names_the_limits_that_refused_and_keeps_messages_as_text() {
    let policies = ["1/s", "9/s name=roomy", "1/min", r#"1/s name="a\"b""#].map(policy);
    let body = |messages: Messages| {
        after(&policies, &[0.0, 0.5], |report| {
            report.problem().unwrap().with_messages(&messages).to_string()
        })
    };
    let end = r#","retryAfterSeconds":60,"violated-policies":["default","default-2","a\"b"]}"#;
    assert_eq!(
        body(Messages::new()),
        format!(r#"{START}"Too many requests. Try again later."{end}"#)
    );
    let messages =
        Messages::new().with("roomy", "unused").unwrap().with("a\"b", "\"},\\ é\n\u{1f}").unwrap();
    assert_eq!(body(messages), format!(r#"{START}"\"}},\\ é\u000a\u001f"{end}"#));

    assert!(Messages::new().with("a", &"m".repeat(1_024)).is_ok());
    assert_eq!(Messages::new().with("a", &"m".repeat(1_025)).unwrap_err().field(), "message");
    assert_eq!(Messages::new().with("", "m").unwrap_err().field(), "name");
    assert!(
        after(&[policies[0]; 9], &[0.0], |report| report.problem().unwrap().to_string())
            .contains("at most 8 limits")
    );
}

#[test]
fn a_whole_request_allocates_nothing() {
    let partitioner =
        DefaultPartitioner::new().behind(Proxies::hops(ForwardedHeader::XForwardedFor, 1).unwrap());
    let (mut limiter, policies) = (limiter(), ["1/s", "9/min"].map(policy));
    let (fields, used) = heap::measure(|| {
        DIALECTS.map(|dialect| {
            let caller =
                partitioner.caller(&Incoming::new(None, &|_| ["192.0.2.1"]), Scope::Transport);
            let requests = caller.requests(&policies);
            Report::stack(&requests, &limiter.acquire_all(&requests, at(0.0)))
                .headers(dialect)
                .iter()
                .count()
        })
    });
    assert_eq!((fields, used.allocations), ([3, 3, 3, 4, 4], 0));
}

/// The lines of the guide's OpenAPI fragment that are nested one level under `heading`.
fn children<'a>(yaml: &'a str, heading: &str) -> Vec<&'a str> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = yaml.lines().skip_while(|line| line.trim() != heading);
    let depth = indent(lines.next().unwrap());
    lines
        .take_while(|line| indent(line) > depth)
        .filter(|line| indent(line) == depth + 2)
        .map(str::trim)
        .collect()
}

#[test]
fn the_openapi_fragment_describes_what_is_sent() {
    let yaml = include_str!("../../src/guide/responses.md").split("```yaml").nth(1).unwrap();
    let name = |line: &&str| line.split(':').next().unwrap().to_owned();
    assert_eq!(children(yaml, "responses:"), [format!("'{}':", Problem::STATUS)]);
    assert_eq!(children(yaml, "content:"), [format!("{}:", Problem::CONTENT_TYPE)]);

    let (mut sent, documented) = (Vec::new(), children(yaml, "headers:"));
    for line in DIALECTS.into_iter().flat_map(|dialect| headers(&["1/10s"], &[0.0, 1.0], dialect)) {
        let (header, value) = line.split_once(": ").unwrap();
        let kind = if value.parse::<u64>().is_ok() { "integer" } else { "string" };
        assert!(
            documented
                .iter()
                .any(|line| name(line) == header && line.contains(&format!("type: {kind}"))),
            "{line}"
        );
        sent.push(header.to_owned());
    }
    assert!(documented.iter().all(|line| sent.contains(&name(line))));

    let decision =
        Decision::new(&Policy::default(), Outcome::Refuse, 100, secs(9.0), at(0.0)).unwrap();
    let body = Report::new(&Policy::default(), &decision).problem().unwrap().to_string();
    let (members, properties) =
        (body[2..body.len() - 1].split(",\""), children(yaml, "properties:"));
    assert_eq!(members.clone().count(), properties.len());
    for (member, property) in members.zip(&properties) {
        let (member, value) = member.split_once("\":").unwrap();
        let kind = [('"', "string"), ('[', "array")]
            .iter()
            .find(|kind| value.starts_with(kind.0))
            .map_or("integer", |kind| kind.1);
        assert!(property.starts_with(&format!("{member}: {{ type: {kind}")), "{property}");
        assert!(
            !property.contains("const") || property.ends_with(&format!("const: {value} }}")),
            "{property}"
        );
    }
    let always: Vec<_> =
        properties.iter().map(name).filter(|name| name != "retryAfterSeconds").collect();
    assert!(yaml.contains(&format!("required: [{}]", always.join(", "))));
}

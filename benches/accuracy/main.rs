//! What the sliding window admits, beside an exact log.
//!
//! `cargo bench --bench accuracy -- TRACE` replays lines of a second, a tab and a client.
//! `cargo bench --bench accuracy -- --picture FILE` draws the README's picture.

mod picture;
#[path = "../../tests/support/random.rs"]
#[allow(dead_code)] // Shared with the tests, which use more of it.
mod random;

use std::collections::{HashMap, VecDeque};
use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use pacegate::{Config, Limiter, Policy, Timestamp};

use self::random::Random;

const WINDOW: u64 = 60_000_000_000;

/// Nanoseconds and client, in order of time.
type Trace<'a> = Vec<(u64, &'a str)>;

/// How many of `times` lie in the window that ends at `now`.
fn in_window(times: &mut VecDeque<u64>, now: u64) -> u64 {
    times.retain(|&time| now - time < WINDOW);
    times.len() as u64
}

fn replay(name: &str, trace: &Trace<'_>, limit: u64) {
    let (mut limiter, policy) = (Limiter::new(Config::default()), Policy::per_minute(limit));
    let mut clients: HashMap<&str, [VecDeque<u64>; 2]> = HashMap::new();
    let (mut admitted, mut exact, mut most) = (0, 0, 0);
    for &(now, client) in trace {
        let [ours, log] = clients.entry(client).or_default();
        if limiter.acquire(client, &policy, Timestamp::from_nanos(now)).is_allowed() {
            ours.push_back(now);
            (admitted, most) = (admitted + 1, most.max(in_window(ours, now)));
        }
        if in_window(log, now) < limit {
            log.push_back(now);
            exact += 1;
        }
    }
    let share = 100.0 * f64::from(admitted) / f64::from(exact);
    println!("| {name} | {limit} | {most} | {admitted} | {exact} | {share:.2}% |");
    assert!(most <= limit, "a client passed its limit");
}

/// 200 windows of one client at `load` times the limit.
fn synthetic(limit: u64, load: f64, mut gap: impl FnMut() -> f64) -> Trace<'static> {
    let next = |now: &u64| Some(now + (gap() * WINDOW as f64 / limit as f64 / load) as u64);
    std::iter::successors(Some(0), next)
        .take_while(|&now| now < 200 * WINDOW)
        .map(|now| (now, ""))
        .collect()
}

fn parse(text: &str) -> Result<Trace<'_>, String> {
    let mut trace = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let entry = line.split_once('\t').and_then(|(second, client)| {
            let time = Duration::try_from_secs_f64(second.trim().parse().ok()?).ok()?;
            Some((time.as_nanos().try_into().ok()?, client.trim()))
        });
        match entry {
            Some(entry) => trace.push(entry),
            None if line.trim().is_empty() => {}
            None => {
                return Err(format!("line {}: expected a second, a tab and a client", index + 1));
            }
        }
    }
    trace.sort_by_key(|entry| entry.0);
    if trace.is_empty() { Err("the trace is empty".to_owned()) } else { Ok(trace) }
}

fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    const HEAD: &str = "| Traffic | Per minute | Most in a minute | Admitted | Exact log | Share |\n|---|---|---|---|---|---|";
    match arguments {
        [] => {
            println!("{HEAD}");
            for (limit, load) in
                [5, 8, 32, 100, 1_000].into_iter().flat_map(|l| [(l, 1.1), (l, 3.0)])
            {
                let mut random = Random(limit);
                replay(&format!("steady, {load}x"), &synthetic(limit, load, || 1.0), limit);
                replay(
                    &format!("Poisson, {load}x"),
                    &synthetic(limit, load, || -random.fraction().ln()),
                    limit,
                );
            }
        }
        [flag, path] if flag == "--picture" => std::fs::write(path, picture::draw()?)?,
        [path] => {
            let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
            let trace = parse(&text)?;
            println!("{HEAD}");
            [5, 10, 20].into_iter().for_each(|limit| replay("trace", &trace, limit));
        }
        _ => return Err("expected a trace file, or --picture and a file".into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let Err(error) = run(&arguments) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

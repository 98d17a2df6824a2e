//! The time that each feature takes, through each interface. Arguments choose rows by name.

#[path = "../tests/support/map_backend.rs"]
mod map_backend;
#[path = "../tests/support/memory_store.rs"]
mod memory_store;
#[path = "../tests/support/random.rs"]
#[allow(dead_code)] // Shared with the tests, which use more of it.
mod random;

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::Write;
use std::hint::black_box;
use std::net::IpAddr;
use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use pacegate::caller::{
    DefaultPartitioner, ForwardedHeader, Incoming, Network, Partitioner, Proxies,
};
use pacegate::http::{Dialect, Messages, Report};
use pacegate::store::{Batch, Fleet, Secret, State};
use pacegate::{
    ConcurrencyLimiter, ConcurrencyPolicy, Config, Limiter, ManualClock, Operation, Policy, Queue,
    Request, Scope, SharedLimiter, Store, Timestamp,
};

use self::map_backend::MapBackend;
use self::memory_store::{MemoryStore, ready};
use self::random::Random;

const ROUNDS: usize = 15;
const CALLS: u64 = 100_000;
/// With 1,000 keys, each calls 60 times a minute.
const GAP: u64 = 1_000_000;

struct Row {
    name: String,
    /// Runs one round, and gives the nanoseconds per call.
    round: Box<dyn FnMut() -> f64>,
}

#[derive(Default)]
struct Rows(Vec<Row>);

impl Rows {
    /// `call` gets a random number below `keys`, and a time that advances.
    fn add<T>(
        &mut self,
        name: &str,
        keys: u64,
        calls: u64,
        mut call: impl FnMut(usize, Timestamp) -> T + 'static,
    ) {
        let (mut random, mut now) = (Random(keys), 1_800_000_000_000_000_000);
        let order: Vec<usize> = (0..calls).map(|_| random.below(keys) as usize).collect();
        let round = move || {
            let start = Instant::now();
            for &key in &order {
                now += GAP;
                black_box(&call(key, Timestamp::from_nanos(now)));
            }
            start.elapsed().as_nanos() as f64 / calls as f64
        };
        self.0.push(Row { name: name.to_owned(), round: Box::new(round) });
    }

    fn shared<T>(
        &mut self,
        name: &str,
        keys: u64,
        call: impl Fn(&SharedLimiter, usize) -> T + 'static,
    ) {
        self.configured(name, keys, Config::default(), call);
    }

    fn configured<T>(
        &mut self,
        name: &str,
        keys: u64,
        config: Config,
        call: impl Fn(&SharedLimiter, usize) -> T + 'static,
    ) {
        let clock = ManualClock::new();
        let limiter = SharedLimiter::with_clock(config, clock.clone());
        self.add(name, keys, CALLS.max(3 * keys), move |key, now| {
            clock.set(now);
            black_box(&call(&limiter, key));
        });
    }
}

fn policy(text: &str) -> Policy {
    black_box(text).parse().unwrap()
}

fn stack<const N: usize>(rows: &mut Rows) {
    let policies: [Policy; N] =
        std::array::from_fn(|index| policy(&format!("{}/min", 100 + index)));
    rows.shared(&format!("stack of {N}"), 1_000, move |limiter, key| {
        limiter
            .acquire_all(&policies.each_ref().map(|policy| Request::new(key, policy)))
            .is_allowed()
    });
}

fn decisions(rows: &mut Rows) {
    for algorithm in ["sliding", "fixed", "aligned", "bucket"] {
        let policy = policy(&format!("100/min algorithm={algorithm}"));
        rows.shared(&format!("{algorithm}, shared"), 1_000, move |limiter, key| {
            limiter.acquire(key, &policy)
        });
        let mut limiter = Limiter::new(Config::default());
        rows.add(&format!("{algorithm}, owner"), 1_000, CALLS, move |key, now| {
            limiter.acquire(key, &policy, now)
        });
    }
    let plain = policy("100/min");
    stack::<2>(rows);
    stack::<4>(rows);
    stack::<8>(rows);
    let (scarce, ample) = (policy("10/min"), policy("1000/hour"));
    rows.shared("stack of 2, mostly refused", 1_000, move |limiter, key| {
        limiter.acquire_all(&[Request::new(key, &scarce), Request::new(key, &ample)]).is_allowed()
    });
    let fixed = ["100/min", "101/min"].map(|text| policy(&format!("{text} algorithm=fixed")));
    rows.shared("stack of 2, fixed", 1_000, move |limiter, key| {
        limiter.acquire_all(&fixed.each_ref().map(|policy| Request::new(key, policy))).is_allowed()
    });
    let (next, global) = (Cell::new(0_u64), policy("1000000/min"));
    let fresh = move || next.replace(next.get() + 1);
    let (brief, also_fresh) = (policy("5/s"), fresh.clone());
    rows.shared("new keys", 1, move |limiter, _| limiter.acquire(fresh(), &brief));
    rows.shared("stack of a new key and a global limit", 1, move |limiter, _| {
        let requests = [Request::new(also_fresh(), &brief), Request::new("all", &global)];
        limiter.acquire_all(&requests).is_allowed()
    });
    rows.shared("cost of 1 to 4", 1_000, move |limiter, key| {
        limiter.acquire_n(key, &plain, key as u64 % 4 + 1)
    });
    rows.shared("peek at an unknown key", 1_000, move |limiter, key| limiter.peek(key, &plain));
    rows.shared("record", 1_000, move |limiter, key| limiter.record(key, &plain, 1));
    rows.shared("charge and refund", 1_000, move |limiter, key| {
        limiter.charge(&[Request::new(key, &plain)]).1.map(|charge| limiter.refund(charge))
    });
    rows.shared("dyn Store", 1_000, move |limiter, key| {
        ready(black_box(limiter as &dyn Store).decide(&[Request::new(key, &plain)])).is_ok()
    });
    for length in [16, 200, 4_000] {
        let keys: Vec<String> = (0..1_000).map(|key| format!("{key:0length$}")).collect();
        rows.shared(&format!("{length}-byte keys"), 1_000, move |limiter, key| {
            limiter.acquire(&keys[key], &plain)
        });
    }
    rows.shared("tuple keys", 1_000, move |limiter, key| {
        limiter.acquire((black_box("/login"), key), &plain)
    });
    let policies: Vec<Policy> = (100..200).map(|limit| policy(&format!("{limit}/min"))).collect();
    rows.shared("100 policies", 1_000, move |limiter, key| {
        limiter.acquire(key / 100, &policies[key % 100])
    });
    rows.shared("100,000 keys", 100_000, move |limiter, key| limiter.acquire(key, &plain));
}

fn features(rows: &mut Rows) {
    let (plain, tokens, hour) =
        (policy("100/min"), policy("1000000/min"), Duration::from_secs(3_600));
    let settle = move |limiter: &SharedLimiter, key: usize| {
        let charge = limiter.charge(&[Request::new(key, &tokens).with_cost(1_500)]).1;
        charge.map(|charge| limiter.settle(charge, &[(&tokens, 500)]))
    };
    rows.shared("charge and settle", 1_000, settle);
    rows.shared("charge and settle, logs of 100 entries", 50, settle);
    rows.shared("logs of 200 entries", 50, move |limiter, key| {
        limiter.acquire_n(key, &tokens, 825)
    });
    rows.configured(
        "a spent budget",
        1_000,
        Config::default().log_budget(0),
        move |limiter, key| limiter.acquire(key, &plain),
    );
    let preallocated = Config::default().capacity(10_000).preallocate(100);
    rows.configured("preallocated", 1_000, preallocated, move |limiter, key| {
        limiter.acquire(key, &plain)
    });
    rows.shared("block", 1_000, move |limiter, key| limiter.block(key, &plain, hour));
    rows.shared("lower_to", 1_000, move |limiter, key| limiter.lower_to(key, &plain, 50));
    let (strict, monthly) =
        (policy("5/min").lockout(hour, 8 * hour), Policy::calendar_month(1 << 40).unwrap());
    rows.shared("locked out", 1_000, move |limiter, key| limiter.acquire(key, &strict));
    rows.shared("calendar month", 1_000, move |limiter, key| limiter.acquire(key, &monthly));
    rows.shared("a period with a given end", 1_000, move |limiter, key| {
        limiter
            .acquire_all(&[Request::new(key, &monthly).until(Timestamp::from_nanos(u64::MAX))])
            .is_allowed()
    });
    let mut growing = (0_u64, Limiter::new(Config::default()));
    rows.add("growing to a million keys, each", 1, 1_000_000, move |_, _| {
        growing.0 += 1;
        if growing.0.is_multiple_of(1_000_000) {
            growing.1 = Limiter::new(Config::default());
        }
        growing.1.acquire(growing.0, &plain, Timestamp::default())
    });
    for keys in [1_000, 1_000_000] {
        let limiter = SharedLimiter::with_clock(Config::default(), ManualClock::new());
        (0..keys).for_each(|key| _ = limiter.acquire(key, &plain));
        let (bytes, limiter) = (limiter.snapshot(), &*Box::leak(Box::new(limiter)));
        rows.add(&format!("snapshot of {keys} keys"), 1, 1, |_, _| limiter.snapshot());
        rows.add(&format!("restore of {keys} keys"), 1, 1, move |_, _| {
            Limiter::restore(Config::default(), &bytes)
        });
        rows.add(&format!("stats of {keys} keys"), 1, 1, |_, _| limiter.stats());
    }
}

fn is_ready(future: &mut (impl Future + Unpin)) -> bool {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

fn queues(rows: &mut Rows) {
    static PLAIN: Policy = Policy::per_minute(100).queue(10_000_000);
    let new_queue = |clock: &ManualClock| -> &'static Queue {
        let limiter = SharedLimiter::with_clock(Config::default(), clock.clone());
        Box::leak(Box::new(Queue::new(limiter, |_| std::future::pending::<()>())))
    };
    let waiting: &[Request<'_>] =
        Box::leak(Box::new([Request::new("busy", &PLAIN).with_cost(100)]));
    for waiters in [0, 100, 100_000] {
        let clock = ManualClock::new();
        let queue = new_queue(&clock);
        let mut line: VecDeque<_> = (0..=waiters).map(|_| queue.decide(waiting)).collect();
        line.retain_mut(|waiter| !is_ready(waiter));
        let _kept = Box::leak(Box::new(line));
        rows.add(
            &format!("queue, passing beside {waiters} waiters"),
            1_000,
            CALLS / 4,
            move |key, now| {
                clock.set(now);
                is_ready(&mut queue.decide(&[Request::new(key, &PLAIN)]))
            },
        );
    }
    static SINGLE: Policy = Policy::per_second(1).queue(1_000_000);
    let single: &[Request<'_>] =
        Box::leak(Box::new([Request::new(0, &SINGLE).with_operation(Operation::Charge)]));
    for waiters in [100, 100_000] {
        let queue = new_queue(&ManualClock::new());
        let mut held = ready(queue.decide(single)).unwrap().take_charge();
        let mut line: VecDeque<_> = (0..waiters).map(|_| queue.decide(single)).collect();
        line.iter_mut().for_each(|waiter| assert!(!is_ready(waiter)));
        rows.add(
            &format!("queue of {waiters}: refund, wake, run and join"),
            1,
            CALLS / 10,
            move |_, _| {
                ready(held.take().unwrap().refund_to(queue)).unwrap();
                held = ready(line.pop_front().unwrap()).unwrap().take_charge();
                line.push_back(queue.decide(single));
                assert!(!is_ready(line.back_mut().unwrap()));
                assert!(!is_ready(line.front_mut().unwrap()));
            },
        );
        const LONG: ConcurrencyPolicy = ConcurrencyPolicy::new(1).queue(1_000_000);
        let limiter = ConcurrencyLimiter::new(Config::default());
        let mut line: VecDeque<_> = (0..=waiters).map(|_| limiter.acquire(0, &LONG)).collect();
        rows.add(
            &format!("concurrency line of {waiters}: wake, run and join"),
            1,
            CALLS / 10,
            move |_, _| {
                line.push_back(limiter.acquire(0, &LONG));
                assert!(ready(line.pop_front().unwrap()).is_ok());
            },
        );
    }
}

fn fleets(rows: &mut Rows) {
    for (name, keys, text) in [
        ("admitted, logs of 60", 1_000, "100/min"),
        ("admitted, a bucket", 1_000, "100/min algorithm=bucket"),
        ("refused", 10, "1/day"),
    ] {
        let (clock, policy) = (ManualClock::new(), policy(text));
        let fleet = Fleet::new(
            MapBackend::new(&clock),
            Secret::new("a secret for the benchmark").unwrap(),
            clock.clone(),
        );
        rows.add(&format!("fleet on a map, {name}"), keys, CALLS / 4, move |key, now| {
            clock.set(now);
            ready(fleet.decide(&[Request::new(key, &policy)])).is_ok()
        });
    }
}

fn concurrency(rows: &mut Rows) {
    const ONE: ConcurrencyPolicy = ConcurrencyPolicy::new(1).queue(1);
    let limiter = ConcurrencyLimiter::new(Config::default());
    rows.add("concurrency permit", 1_000, CALLS, move |key, _| {
        limiter.try_acquire(key, &ONE).is_ok()
    });
    let limiter = ConcurrencyLimiter::new(Config::default());
    rows.add("concurrency permit and waiter", 1_000, CALLS, move |key, _| {
        let (first, second) = (limiter.try_acquire(key, &ONE), limiter.acquire(key, &ONE));
        drop(first);
        ready(second).is_ok()
    });
}

fn stores(rows: &mut Rows) {
    let (plain, secret) = (policy("100/min"), Secret::new("a secret for the benchmark").unwrap());
    let mut states = [State::default()];
    for second in 0..60 {
        let (requests, now) =
            ([Request::new(0, &plain)], Timestamp::from_nanos(second * 1_000_000_000));
        assert!(
            State::step(&mut states, &Batch::new(&requests, &secret), now).unwrap().is_allowed()
        );
    }
    let bytes = states[0].to_bytes();
    rows.add("encode a state", 1, CALLS, move |_, _| states[0].to_bytes());
    rows.add("decode a state", 1, CALLS, move |_, _| State::from_bytes(&bytes));
    let clock = ManualClock::new();
    let store = MemoryStore::new(&clock, true);
    rows.add("name, decode, step and encode", 1_000, CALLS / 10, move |key, now| {
        clock.set(now);
        ready(store.decide(&[Request::new(key, &plain)])).is_ok()
    });
}

fn addresses(rows: &mut Rows) {
    let proxy = IpAddr::from([10, 0, 0, 1]);
    let behind = |header, networks: u32| {
        let network = |index: u32| {
            format!("10.{}.{}.0/24", index / 256, index % 256).parse::<Network>().unwrap()
        };
        DefaultPartitioner::new().behind(Proxies::networks(header, (0..networks).map(network)))
    };
    let clients = |before: &str, after: &str| -> Vec<String> {
        (0..1_000).map(|key| format!("{before}198.51.{}.{}{after}", key / 250, key % 250)).collect()
    };
    for (name, header, networks, lines) in [
        ("address behind one proxy", ForwardedHeader::XForwardedFor, 1, clients("", "")),
        (
            "address, 8 kB to its left",
            ForwardedHeader::XForwardedFor,
            1,
            clients(&"1.1.1.1,".repeat(1_000), ""),
        ),
        (
            "address behind 10 hops, 5,000 networks",
            ForwardedHeader::XForwardedFor,
            5_000,
            clients("", &", 10.9.9.9".repeat(9)),
        ),
        ("address from Forwarded", ForwardedHeader::Forwarded, 1, clients("for=", ";proto=https")),
    ] {
        let partitioner = behind(header, networks);
        rows.add(name, 1_000, CALLS, move |key, _| {
            partitioner
                .caller(&Incoming::new(Some(proxy), &|_| [&lines[key]]), Scope::Transport)
                .address()
        });
    }
}

fn responses(rows: &mut Rows) {
    for (size, count, name) in
        [("one limit", 1, "api".to_owned()), ("eight long names", 8, "n".repeat(64))]
    {
        let policies: &[Policy] = (0..count)
            .map(|index| policy(&format!("1/{}h", index + 1)).named(&name))
            .collect::<Vec<_>>()
            .leak();
        let requests: &[Request] =
            policies.iter().map(|policy| Request::new(0, policy)).collect::<Vec<_>>().leak();
        let limiter = SharedLimiter::new(Config::default());
        assert!(limiter.acquire_all(requests).is_allowed());
        let report = Report::stack(requests, Box::leak(Box::new(limiter.acquire_all(requests))));
        for dialect in [Dialect::Draft6, Dialect::Draft11, Dialect::Draft12, Dialect::XRateLimit] {
            rows.add(&format!("{dialect} headers, {size}"), 1, CALLS / 10, move |_, _| {
                black_box(report).headers(dialect).iter().for_each(|field| _ = black_box(field));
            });
        }
        let (messages, mut body) = (
            Messages::new().with(&name, &"Slow down. ".repeat(count * count)).unwrap(),
            String::new(),
        );
        rows.add(&format!("body, {size}"), 1, CALLS / 10, move |_, _| {
            body.clear();
            write!(body, "{}", black_box(report).problem().unwrap().with_messages(&messages))
        });
    }
}

fn setup(rows: &mut Rows) {
    let full =
        r#"100/min algorithm=bucket capacity=200 name="pro" queue=20 scope=principal mode=observe"#;
    rows.add("parse a rate", 1, CALLS / 10, |_, _| policy("100/min"));
    rows.add("parse a policy with every setting", 1, CALLS / 10, move |_, _| policy(full));
    rows.add("create a limiter", 1, 10, |_, _| SharedLimiter::new(Config::default()));
}

fn main() {
    let mut rows = Rows::default();
    for section in
        [decisions, features, queues, fleets, concurrency, stores, addresses, responses, setup]
    {
        section(&mut rows);
    }
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    rows.0.retain(|row| chosen.is_empty() || chosen.iter().any(|word| row.name.contains(word)));
    let mut times = vec![Vec::new(); rows.0.len()];
    for _ in 0..ROUNDS {
        rows.0.iter_mut().zip(&mut times).for_each(|(row, times)| times.push((row.round)()));
    }
    println!("| Work | ns |\n|---|---|");
    for (row, times) in rows.0.iter().zip(&mut times) {
        times.sort_by(f64::total_cmp);
        println!("| {} | {:.1} |", row.name, times[ROUNDS / 2]);
    }
}

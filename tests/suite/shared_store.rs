//! The Redis store, against a real `redis-server` on loopback.

use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::sleep;

use pacegate::store::{Batch, Secret, State, StoreError};
use pacegate::{Clock, Decisions, ManualClock, Operation, Policy, Request, Store};

use crate::common::{at, policy, secs};
use crate::memory_store::ready;
use crate::redis::{Redis, RedisStore};
use crate::threads::race;

struct Server {
    address: SocketAddr,
    process: Child,
}

impl Server {
    fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).unwrap())
    }

    fn on(address: SocketAddr) -> Self {
        let process = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()])
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server should be installed");
        let server = Self { address, process };
        let answers = |_| {
            sleep(secs(0.02));
            Redis::new(address).call("PING", &[]).is_ok()
        };
        assert!((0..500).any(answers), "redis-server did not start");
        server
    }

    fn store<C: Clock>(&self, clock: C) -> RedisStore<C> {
        RedisStore::new(self.address, secret(), clock)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn secret() -> Secret {
    Secret::new("shared by both limiters").unwrap()
}

fn key(requests: &[Request<'_>]) -> Vec<u8> {
    format!("limit:{}", Batch::new(requests, &secret()).names().next().unwrap()).into()
}

fn decide(store: &impl Store, requests: &[Request<'_>]) -> Decisions {
    ready(store.decide(requests)).unwrap()
}

#[test]
#[ignore = "needs redis-server"]
fn two_limiters_together_admit_exactly_the_limit() {
    let server = Server::start();
    let stores = [(); 2].map(|()| server.store(ManualClock::new()));
    let policies = ["sliding", "fixed", "aligned", "bucket"]
        .map(|name| policy(&format!("200/min algorithm={name}")));
    let wide = policy("999/min");
    let singles = policies.iter().map(|policy| vec![Request::new("one", policy)]);
    for requests in
        singles.chain([vec![Request::new("two", &wide), Request::new("two", &policies[0])]])
    {
        let admitted = race(6, |thread| {
            let answers = (0..5_000).map(|_| decide(&stores[thread as usize % 2], &requests));
            answers
                .take_while(|all| all.retry_after() <= Some(secs(0.05)))
                .filter(Decisions::is_allowed)
                .count() as u64
        });
        assert_eq!((admitted, decide(&stores[0], &requests)[0].used()), (200, 200));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn clocks_a_second_apart_shorten_the_window_by_at_most_that_second() {
    let (server, clock, policy) = (Server::start(), ManualClock::new(), policy("20/10s"));
    let ahead = clock.clone();
    let (slow, fast) = (server.store(clock.clone()), server.store(move || ahead.now() + secs(1.0)));
    let (requests, mut admitted) = ([Request::new(0, &policy)], Vec::new());
    for tenth in 0..600 {
        clock.set(at(f64::from(tenth) / 10.0));
        for turn in 0..2 {
            let on_fast = (tenth / 70 + turn) % 3 == 1;
            let decisions =
                if on_fast { decide(&fast, &requests) } else { decide(&slow, &requests) };
            admitted.extend(decisions.is_allowed().then_some(tenth));
        }
    }
    assert!(admitted.len() >= 110 && admitted.windows(21).all(|span| span[20] - span[0] >= 90));
}

#[test]
#[ignore = "needs redis-server"]
fn losing_every_swap_is_a_short_refusal() {
    let (server, policy) = (Server::start(), Policy::default());
    let (requests, rival, losses) =
        ([Request::new(0, &policy)], server.store(ManualClock::new()), AtomicU64::new(0));
    // The store reads its clock between load and swap, which is where the rival gets in.
    let store = server.store(|| {
        losses.fetch_add(decide(&rival, &requests).is_allowed().into(), Relaxed);
        at(0.0)
    });
    assert_eq!(decide(&store, &requests).retry_after(), Some(secs(0.05)));
    assert_eq!(decide(&rival, &requests)[0].used(), losses.load(Relaxed) + 1);
}

#[test]
#[ignore = "needs redis-server"]
fn requests_pass_untracked_while_redis_is_down_and_are_counted_when_it_returns() {
    let (server, policy) = (Server::start(), Policy::per_minute(1));
    let (address, store, requests) =
        (server.address, server.store(ManualClock::new()), [Request::new(0, &policy)]);
    let ask = || {
        let decisions = ready(store.decide(&requests)).unwrap_or_else(|error| {
            assert!(matches!(error, StoreError::Unreachable(_)));
            Decisions::untracked(&requests)
        });
        (decisions.is_allowed(), decisions[0].is_tracked())
    };
    assert_eq!([ask(), ask()], [(true, true), (false, true)]);
    drop(server);
    assert_eq!([ask(), ask()], [(true, false), (true, false)]);
    let _server = Server::on(address);
    assert_eq!([ask(), ask()], [(true, true), (false, true)]);
}

#[test]
#[ignore = "needs redis-server"]
fn every_operation_works_and_state_expires() {
    let (server, policy) = (Server::start(), Policy::per_minute(10));
    let (store, redis, request) = (
        server.store(ManualClock::new()),
        Redis::new(server.address),
        Request::new("alice", &policy),
    );
    let used =
        |operation| decide(&store, &[request.with_operation(operation).with_cost(3)])[0].used();
    let charge =
        decide(&store, &[request.with_operation(Operation::Charge)]).take_charge().unwrap();
    assert_eq!([Operation::Record, Operation::Peek].map(used), [4, 4]);
    let life = redis.call("TTL", &[key(&[request])]).unwrap().concat();
    assert!((50..=65).contains(&String::from_utf8(life).unwrap().parse::<i64>().unwrap()));
    assert!(State::from_bytes(&redis.call("GET", &[key(&[request])]).unwrap()[0]).is_ok());
    ready(charge.refund_to(&store)).unwrap();
    assert_eq!([Operation::Peek, Operation::Reset, Operation::Peek].map(used), [3, 0, 0]);

    redis.call("SET", &[key(&[request]), b"\x01 not a state".into()]).unwrap();
    assert!(matches!(ready(store.decide(&[request])), Err(StoreError::Unreadable(_))));
}

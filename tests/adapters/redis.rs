//! A store in Redis: load, step, and swap if nobody else has written.
//!
//! It blocks on one connection, to stay short. A real one uses its runtime's client and a pool.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

use pacegate::store::{Batch, Secret, State, StoreError, StoreFuture};
use pacegate::{Clock, Decisions, Request, Store};

const TRIES: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(2);
/// The most by which the servers' clocks may differ.
const SKEW: Duration = Duration::from_secs(5);
/// Each key has three arguments: the bytes that were read, the new ones, and milliseconds to live.
const SWAP: &str = "
    for i, key in ipairs(KEYS) do
        if (redis.call('GET', key) or '') ~= ARGV[3 * i - 2] then return 0 end
    end
    for i, key in ipairs(KEYS) do redis.call('SET', key, ARGV[3 * i - 1], 'PX', ARGV[3 * i]) end
    return 1";

pub struct RedisStore<C> {
    redis: Redis,
    secret: Secret,
    clock: C,
}

impl<C: Clock> RedisStore<C> {
    pub fn new(address: SocketAddr, secret: Secret, clock: C) -> Self {
        Self { redis: Redis::new(address), secret, clock }
    }

    fn run(&self, requests: &[Request<'_>]) -> Result<Decisions, StoreError> {
        let batch = Batch::new(requests, &self.secret);
        let keys: Vec<Vec<u8>> = batch.names().map(|name| format!("limit:{name}").into()).collect();
        for _ in 0..TRIES {
            let old = if keys.is_empty() { Vec::new() } else { self.redis.call("MGET", &keys)? };
            let open = |bytes: &Vec<u8>| {
                if bytes.is_empty() { Ok(State::default()) } else { State::from_bytes(bytes) }
            };
            let mut states = old.iter().map(open).collect::<Result<Vec<_>, _>>()?;
            // After loading, so that a state which has expired meanwhile is not missed.
            let now = self.clock.now();
            let decisions = State::step(&mut states, &batch, now)?;
            if !states.iter().any(State::is_changed) {
                return Ok(decisions);
            }
            let mut arguments =
                [vec![SWAP.into(), keys.len().to_string().into()], keys.clone()].concat();
            for (old, state) in old.into_iter().zip(&states) {
                let life = state.expires_at().checked_since(now).unwrap_or_default() + SKEW;
                arguments.extend([old, state.to_bytes(), life.as_millis().to_string().into()]);
            }
            if self.redis.call("EVAL", &arguments)? == [b"1"] {
                return Ok(decisions);
            }
        }
        Ok(batch.contended(self.clock.now()))
    }
}

impl<C: Clock + Send + Sync> Store for RedisStore<C> {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        Box::pin(async move { self.run(requests) })
    }
}

/// Just enough of a client. It connects again after any failure.
pub struct Redis {
    address: SocketAddr,
    connection: Mutex<Option<BufReader<TcpStream>>>,
}

impl Redis {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, connection: Mutex::new(None) }
    }

    /// The reply's values, with nil as empty.
    pub fn call(&self, command: &str, arguments: &[Vec<u8>]) -> Result<Vec<Vec<u8>>, StoreError> {
        let mut message =
            format!("*{}\r\n${}\r\n{command}\r\n", arguments.len() + 1, command.len()).into_bytes();
        for argument in arguments {
            message.extend(
                [format!("${}\r\n", argument.len()).as_bytes(), argument, b"\r\n"].concat(),
            );
        }
        self.exchange(&message).map_err(StoreError::unreachable)
    }

    fn exchange(&self, message: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let mut kept = self.connection.lock().unwrap();
        let connect = || TcpStream::connect_timeout(&self.address, TIMEOUT).map(BufReader::new);
        let mut connection = kept.take().map_or_else(connect, Ok)?;
        connection.get_ref().set_read_timeout(Some(TIMEOUT))?;
        connection.get_mut().write_all(message)?;
        let reply = read_reply(&mut connection)?;
        *kept = Some(connection);
        Ok(reply)
    }
}

fn read_reply(connection: &mut BufReader<TcpStream>) -> io::Result<Vec<Vec<u8>>> {
    let mut line = String::new();
    connection.read_line(&mut line)?;
    match line.trim_end().split_at_checked(1) {
        Some(("+" | ":", value)) => Ok(vec![value.into()]),
        Some(("$", "-1")) => Ok(vec![Vec::new()]),
        Some(("$", length)) => {
            let mut bytes = vec![0; length.parse::<usize>().map_err(io::Error::other)? + 2];
            connection.read_exact(&mut bytes)?;
            bytes.truncate(bytes.len() - 2);
            Ok(vec![bytes])
        }
        Some(("*", count)) => {
            let items =
                (0..count.parse().map_err(io::Error::other)?).map(|_| read_reply(connection));
            Ok(items.collect::<io::Result<Vec<_>>>()?.concat())
        }
        _ => Err(io::Error::other(format!("Redis answered {line:?}"))),
    }
}

//! A small HTTP server that limits its clients by address.
//!
//! `cargo run --example server -- --policy 5/min --dialect draft-11 --trust-proxy 127.0.0.1`

use std::error::Error;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use pacegate::caller::{DefaultPartitioner, ForwardedHeader, Incoming, Partitioner, Proxies};
use pacegate::http::{Dialect, Problem, Report};
use pacegate::{Config, MAX_STACK, Outcome, Policy, Scope, SharedLimiter};

const USAGE: &str =
    "usage: server [--listen ADDR] [--policy TEXT]... [--dialect NAME] [--trust-proxy NETWORK]...";
const MAX_HEAD: u64 = 64 * 1024;

struct Gate {
    limiter: SharedLimiter,
    partitioner: DefaultPartitioner,
    policies: Vec<Policy>,
    dialect: Dialect,
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}\n{USAGE}");
    ExitCode::FAILURE
}

fn run() -> Result<(), Box<dyn Error>> {
    let (mut listen, mut dialect) = ("127.0.0.1:8080".to_owned(), Dialect::default());
    let (mut policies, mut proxies) = (Vec::<Policy>::new(), Vec::new());
    let mut arguments = env::args().skip(1);
    while let Some(flag) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("{flag} needs a value"));
        match flag.as_str() {
            "--listen" => listen = value()?,
            "--policy" => policies.push(value()?.parse()?),
            "--dialect" => dialect = value()?.parse()?,
            "--trust-proxy" => proxies.push(value()?.parse()?),
            "--help" | "-h" => return Ok(writeln!(io::stdout(), "{USAGE}")?),
            _ => return Err(format!("unknown option {flag}").into()),
        }
    }
    if policies.len() > MAX_STACK || policies.iter().any(|p| p.scope() != Scope::Transport) {
        return Err(format!(
            "this server takes up to {MAX_STACK} policies, all with scope=transport"
        )
        .into());
    }
    if policies.is_empty() {
        policies.push(Policy::default());
    }
    let proxies = Proxies::networks(ForwardedHeader::XForwardedFor, proxies);
    let partitioner = DefaultPartitioner::new().behind(proxies);
    let gate =
        &Gate { limiter: SharedLimiter::new(Config::default()), partitioner, policies, dialect };

    let listener = TcpListener::bind(&listen).map_err(|error| format!("{listen}: {error}"))?;
    println!("listening on http://{}", listener.local_addr()?);
    thread::scope(|scope| {
        for stream in listener.incoming().flatten() {
            scope.spawn(move || serve(gate, &stream).inspect_err(|error| eprintln!("{error}")));
        }
    });
    Ok(())
}

fn serve(gate: &Gate, mut stream: &TcpStream) -> io::Result<()> {
    let headers = read_head(stream)?;
    let lookup = |name| headers.iter().filter(move |line| line.0 == name).map(|line| &line.1);
    let incoming = Incoming::new(Some(stream.peer_addr()?.ip()), &lookup);
    let caller = gate.partitioner.caller(&incoming, Scope::Transport);
    caller.warnings().for_each(|warning| eprintln!("warning: {warning}"));

    let requests = caller.requests(&gate.policies);
    let decisions = gate.limiter.acquire_all(&requests);
    if let Outcome::Wait(wait) = decisions.outcome() {
        thread::sleep(wait);
    }

    let report = Report::stack(&requests, &decisions);
    let (status, content_type, body) = match report.problem() {
        Some(problem) => ("429 Too Many Requests", Problem::CONTENT_TYPE, format!("{problem}\n")),
        None => ("200 OK", "text/plain", "hello\n".to_owned()),
    };
    let mut response = format!("HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n");
    for (name, value) in report.headers(gate.dialect).iter() {
        response += &format!("{name}: {value}\r\n");
    }
    response += &format!("Content-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
    stream.write_all(response.as_bytes())
}

/// The request's header lines, with their names in lower case.
fn read_head(stream: &TcpStream) -> io::Result<Vec<(String, String)>> {
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let mut headers = Vec::new();
    for line in BufReader::new(stream.take(MAX_HEAD)).split(b'\n').skip(1) {
        let line = line?;
        if line == b"\r" || line.is_empty() {
            return Ok(headers);
        }
        if let Some((name, value)) = String::from_utf8_lossy(&line).split_once(':') {
            headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
    }
    // Going on with part of the head could miss the line that the proxy added last.
    Err(io::Error::other("the request's head is cut short or longer than 64 KiB"))
}

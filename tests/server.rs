//! The example server, over a real loopback socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

fn example(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // The test profile shares its library build with this test.
    command.args(["run", "--quiet", "--profile", "test", "--example", "server", "--"]);
    command.args(["--listen", "127.0.0.1:0"]).args(arguments);
    command
}

struct Server {
    address: String,
    process: Child,
}

impl Server {
    fn start(arguments: &[&str]) -> Self {
        let mut process = example(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { address: line.trim().replace("listening on http://", ""), process }
    }

    fn get(&self, headers: &str) -> String {
        let (mut stream, mut response) =
            (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(stream, "GET / HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn by_default_it_allows_a_hundred_a_minute_and_believes_no_header() {
    let server = Server::start(&[]);
    assert!(
        server
            .get("")
            .contains("RateLimit-Limit: 100\r\nRateLimit-Remaining: 99\r\nRateLimit-Reset: 60\r\n")
    );
    assert!((0..99).all(|_| server.get("").starts_with("HTTP/1.1 200 OK\r\n")));
    let refusal = server.get("X-Forwarded-For: 192.0.2.1\r\n");
    assert!(refusal.starts_with(
        "HTTP/1.1 429 Too Many Requests\r\nContent-Type: application/problem+json\r\n"
    ));
    assert!(
        refusal.contains("\r\nRetry-After: ")
            && refusal.ends_with("\"violated-policies\":[\"default\"]}\n")
    );
}

#[test]
fn it_takes_a_stack_a_dialect_and_a_proxy() {
    let server = Server::start(&[
        "--policy",
        "1/hour name=tight",
        "--policy",
        "9/hour",
        "--dialect",
        "draft-11",
        "--trust-proxy",
        "127.0.0.0/8",
    ]);
    let first = server.get("X-Forwarded-For: 192.0.2.1\r\n");
    assert!(first.contains("RateLimit: \"tight\";r=0;t=3600, \"default\";r=8;t=3600\r\n"));
    assert!(
        server
            .get("X-Forwarded-For: 192.0.2.2\r\nx-forwarded-for: 192.0.2.1\r\n")
            .contains(" 429 ")
    );
    assert!(server.get("X-Forwarded-For: 192.0.2.2\r\n").contains(" 200 "));
}

#[test]
fn a_bad_policy_stops_it_with_the_cause() {
    let output = example(&["--policy", "10 perr day"]).output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("\"perr\"")
    );
}

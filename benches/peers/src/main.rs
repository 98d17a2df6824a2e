//! Prints pacegate's speed as multiples of its peers'. Arguments choose sections.

mod flood;
mod race;
#[path = "../../../tests/support/random.rs"]
#[allow(dead_code)] // Shared with the tests, which use more of it.
mod random;
mod sides;
mod traffic;

use std::net::IpAddr;

use self::race::ROUNDS;
use self::traffic::Traffic;

const LOADS: [(&str, f64); 3] = [("allowed", 0.95), ("mixed", 0.5), ("refused", 0.1)];
const SPREADS: [(&str, bool); 2] = [("uniform", false), ("skewed", true)];
const KINDS: [&str; 3] = ["integer", "address", "text"];

/// Calls a generic function for each kind of key.
macro_rules! each_kind {
    ($module:ident::$function:ident $arguments:tt) => {[
        $module::$function::<u64> $arguments,
        $module::$function::<IpAddr> $arguments,
        $module::$function::<String> $arguments,
    ]};
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

/// One table. A column is a title, pacegate's place among the times, and the peer's.
struct Table {
    title: &'static str,
    columns: &'static [(&'static str, usize, usize)],
    cells: Vec<(String, Vec<f64>)>,
}

impl Table {
    fn new(title: &'static str, columns: &'static [(&'static str, usize, usize)]) -> Self {
        let titles: String = columns.iter().map(|column| format!(" {} |", column.0)).collect();
        println!(
            "\n### {title}\n\n| Traffic | ns |{titles}\n|---|---|{}",
            "---|".repeat(columns.len())
        );
        Self { title, columns, cells: Vec::new() }
    }

    /// Each entry holds three figures: for integer, address and text keys.
    fn row<const N: usize>(&mut self, name: &str, kinds: [[f64; N]; 3]) {
        let nanos = kinds.map(|times| format!("{:.0}", times[0])).join(" ");
        let ratios = |&(_, ours, peer): &(_, usize, usize)| {
            format!(
                " {} |",
                kinds.map(|times| format!("{:.2}", times[peer] / times[ours])).join(" ")
            )
        };
        println!("| {name} | {nanos} |{}", self.columns.iter().map(ratios).collect::<String>());
        self.cells
            .extend(KINDS.iter().zip(kinds).map(|(kind, t)| (format!("{name}, {kind}"), t.into())));
    }

    fn summary(&self) -> String {
        let line = |&(column, ours, peer): &(_, usize, usize)| {
            let ratios =
                || self.cells.iter().map(|(name, times)| (times[peer] / times[ours], name));
            let (lowest, cell) = ratios().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            let mean = mean(ratios().map(|ratio| ratio.0));
            format!("| {}: {column} | {mean:.2} | {lowest:.2} ({cell}) |\n", self.title)
        };
        self.columns.iter().map(line).collect()
    }
}

const FOUR_SIDES: &[(&str, usize, usize)] =
    &[("shared / governor", 0, 2), ("owner / governor", 1, 2), ("shared / rate-net", 0, 3)];
const THREE_SIDES: &[(&str, usize, usize)] =
    &[("shared / governor", 0, 1), ("shared / rate-net", 0, 2)];

fn one_thread() -> String {
    let mut table = Table::new("One thread", FOUR_SIDES);
    for (keys, limit) in [(1, 100), (100, 100), (1_000, 100), (10_000, 20)] {
        for (spread, skewed) in SPREADS.into_iter().take(keys) {
            for (load, allowed) in LOADS {
                let traffic = Traffic::allowing(allowed, keys, skewed, limit);
                let admitted = traffic.admitted(ROUNDS + 1);
                table.row(
                    &format!("{keys} {spread} {load}"),
                    each_kind!(race::one_thread(&traffic, admitted)),
                );
            }
        }
    }
    table.summary()
}

/// Under a limit that every call fits, and before any permit comes back.
fn one_window() -> String {
    let mut table = Table::new("Within one window", FOUR_SIDES);
    for keys in [1, 1_000, 10_000] {
        let traffic = Traffic { gap: 1_000, ..Traffic::new(200_000, keys, false, 10_000_000) };
        let admitted = traffic.admitted(ROUNDS + 1);
        table.row(
            &format!("{keys} uniform allowed"),
            each_kind!(race::one_thread(&traffic, admitted)),
        );
    }
    table.summary()
}

fn large(title: &'static str, keys: usize) -> String {
    let mut table = Table::new(title, FOUR_SIDES);
    for (spread, skewed) in SPREADS {
        let traffic = Traffic::new(2 * keys, keys, skewed, 10);
        let admitted = traffic.admitted(ROUNDS + 1);
        table.row(spread, each_kind!(race::one_thread(&traffic, admitted)));
    }
    table.summary()
}

fn threads() -> String {
    let (mut table, mut crowded) = (Table::new("Two threads", THREE_SIDES), Vec::new());
    for (keys, limit) in [(1, 100_000), (10_000, 20)] {
        for (load, allowed) in LOADS {
            let traffic = Traffic::allowing(allowed, keys, false, limit);
            let admitted = traffic.admitted(ROUNDS + 1);
            let two = each_kind!(race::threads(2, &traffic, admitted));
            crowded.push(two[0][0] / race::threads::<u64>(8, &traffic, admitted)[0]);
            table.row(&format!("{keys} uniform {load}"), two);
        }
    }
    let lowest = crowded.iter().copied().fold(f64::MAX, f64::min);
    table.summary()
        + &format!("| Eight threads / two threads | {:.2} | {lowest:.2} |\n", mean(crowded))
}

fn real_clock() -> String {
    let mut table = Table::new("Real clocks", THREE_SIDES);
    for keys in [1, 1_000, 10_000] {
        for (load, limit) in [("allowed", 10_000_000), ("refused", 5)] {
            let traffic = Traffic::new(200_000, keys, false, limit);
            table.row(&format!("{keys} uniform {load}"), each_kind!(race::real_clock(&traffic)));
        }
    }
    table.summary()
}

fn flood() -> String {
    let mut table = Table::new("Flood", &[("shared / evicting rate-net", 0, 1)]);
    table.row("fresh keys", each_kind!(flood::throughput()));
    println!("\n| 99.99% and maximum, in µs | pacegate | governor | rate-net |\n|---|---|---|---|");
    for (name, expire) in [("flood", false), ("a full table expires at once", true)] {
        let tails = flood::tails(expire).map(|[tail, most]| format!("{tail:.1}, {most:.0}"));
        println!("| {name} | {} |", tails.join(" | "));
    }
    table.summary()
}

fn main() {
    let sections = [
        ("one", one_thread as fn() -> String),
        ("window", one_window),
        ("large", || large("100,000 keys", 100_000)),
        ("million", || large("A million keys", 1_000_000)),
        ("threads", threads),
        ("real", real_clock),
        ("flood", flood),
    ];
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    println!("Each entry holds three figures: for integer, address and text keys.");
    let summary: String = sections.iter().filter(|s| wanted(s.0)).map(|s| s.1()).collect();
    println!("\n### Summary\n\n| Work | Geometric mean | Lowest cell |\n|---|---|---|\n{summary}");
}

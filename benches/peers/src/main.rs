//! Prints pacegate's speed as multiples of its peers'. Arguments choose sections, or name traces.

mod flood;
mod race;
#[path = "../../../tests/support/random.rs"]
#[allow(dead_code)] // Shared with the tests, which use more of it.
mod random;
mod replay;
mod sides;
mod table;
#[path = "../../trace.rs"]
mod trace;
mod traffic;
mod whole;

use std::net::IpAddr;

use self::race::ROUNDS;
use self::table::{Column, Table, mean};
use self::traffic::Traffic;

const LOADS: [(&str, f64); 3] = [("allowed", 0.95), ("mixed", 0.5), ("refused", 0.1)];
const SPREADS: [(&str, bool); 2] = [("uniform", false), ("skewed", true)];
/// For the real clock: a limit that all calls fit, and one that hardly any do.
const REAL_LOADS: [(&str, u32); 2] = [("allowed", 10_000_000), ("refused", 5)];

/// Calls a generic function for each kind of key.
macro_rules! each_kind {
    ($module:ident::$function:ident $arguments:tt) => {[
        $module::$function::<u64> $arguments,
        $module::$function::<IpAddr> $arguments,
        $module::$function::<String> $arguments,
    ]};
}

const TWO_SIDES: &[Column] = &[Column::speed("shared / governor", 0, 1)];
const FOUR_SIDES: &[Column] = &[
    Column::speed("shared / governor", 0, 2),
    Column::speed("owner / governor", 1, 2),
    Column::speed("shared / rate-net log", 0, 3),
];

/// From one key to 10,000, each with its name.
fn small_tables() -> impl Iterator<Item = (String, Traffic)> {
    [(1, 100), (100, 100), (1_000, 100), (10_000, 20)].into_iter().flat_map(|(keys, limit)| {
        SPREADS.into_iter().take(keys).flat_map(move |(spread, skewed)| {
            LOADS.map(|(load, allowed)| {
                (format!("{keys} {spread} {load}"), Traffic::allowing(allowed, keys, skewed, limit))
            })
        })
    })
}

fn large_tables(keys: usize) -> impl Iterator<Item = (String, Traffic)> {
    SPREADS.into_iter().map(move |(spread, skewed)| {
        (format!("{keys} {spread}"), Traffic::new(2 * keys, keys, skewed, 10))
    })
}

fn sliding(
    title: &'static str,
    targets: &[&str],
    cells: impl Iterator<Item = (String, Traffic)>,
) -> String {
    let mut table = Table::new(title, FOUR_SIDES);
    for (name, traffic) in cells {
        let admitted = traffic.admitted(ROUNDS + 1);
        table.row(&name, each_kind!(race::one_thread(&traffic, admitted)));
    }
    table.summary(targets)
}

fn buckets(
    title: &'static str,
    targets: &[&str],
    cells: impl Iterator<Item = (String, Traffic)>,
) -> String {
    let mut table = Table::new(title, TWO_SIDES);
    for (name, traffic) in cells {
        let admitted = traffic.admitted(ROUNDS + 1);
        table.row(&name, each_kind!(race::buckets(&traffic, admitted)));
    }
    table.summary(targets)
}

/// Under a limit that every call fits, and before any permit comes back.
fn one_window() -> impl Iterator<Item = (String, Traffic)> {
    let traffic = |keys| Traffic { gap: 1_000, ..Traffic::new(200_000, keys, false, 10_000_000) };
    [1, 1_000, 10_000]
        .into_iter()
        .map(move |keys| (format!("{keys} uniform allowed"), traffic(keys)))
}

fn threads() -> String {
    let (mut table, mut crowded) = (Table::new("Two threads", TWO_SIDES), Vec::new());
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
    table.summary(&["3"])
        + &format!("| Eight threads / two threads | | {:.2} | {lowest:.2} |\n", mean(crowded))
}

fn real_clock() -> String {
    let mut table = Table::new(
        "Real clocks",
        &[
            Column::speed("both on std's", 1, 3),
            Column::speed("both on quanta's", 2, 4),
            Column::speed("each on its default", 0, 4),
        ],
    );
    for keys in [1, 1_000, 10_000] {
        for (load, limit) in REAL_LOADS {
            let traffic = Traffic::new(200_000, keys, false, limit);
            table.row(&format!("{keys} uniform {load}"), each_kind!(race::real_clock(&traffic)));
        }
    }
    table.summary(&["1.3", "1.3"])
}

fn stacks() -> String {
    let mut table = Table::new("A stack of two", &[Column::cost("in single decisions")]);
    for (keys, limit) in [(1, 100), (1_000, 100), (10_000, 20)] {
        for (load, allowed) in LOADS {
            let traffic = Traffic::allowing(allowed, keys, false, limit);
            table.row(&format!("{keys} uniform {load}"), each_kind!(whole::stack(&traffic)));
        }
    }
    table.summary(&["at most 2.5"])
}

fn requests() -> String {
    let mut table = Table::new("A whole request", &[Column::cost("in bare decisions")]);
    let loads = REAL_LOADS.map(|(_, limit)| Traffic::new(200_000, 1_000, false, limit));
    for dialect in ["draft-6", "draft-7", "draft-11", "draft-12", "x-ratelimit"] {
        let times =
            loads.each_ref().map(|traffic| whole::request(traffic, dialect.parse().unwrap()));
        table.labelled_row(dialect, REAL_LOADS.map(|load| load.0), times);
    }
    table.summary(&["at most 5"])
}

fn newcomers() -> String {
    let mut full =
        Table::new("A flood on a full table", &[Column::speed("shared / evicting rate-net", 0, 1)]);
    full.row("fresh keys", each_kind!(flood::throughput()));
    let mut growing = Table::new("Filling a table", &[Column::speed("two threads / one", 0, 1)]);
    growing.row("fresh keys", each_kind!(flood::insertions()));
    println!("\n| 99.99% and maximum, in µs | pacegate | governor |\n|---|---|---|");
    let show = |[tail, most]: [f64; 2]| format!("{tail:.1}, {most:.0}");
    for (name, expire) in
        [("growing to two million keys", false), ("20,000 keys expire at once", true)]
    {
        let ours = flood::slowest(expire, |time| sides::shared(5, time.limiter()));
        let theirs = flood::slowest(expire, |time| sides::governor(5, time.clone()));
        println!("| {name} | {} | {} |", show(ours), show(theirs));
    }
    let [shared, mutex] = flood::crowded().map(show);
    println!(
        "\nEight threads that insert, at 99% and at most, in µs: {shared}. A `Mutex<Limiter>`: {mutex}."
    );
    full.summary(&[]) + &growing.summary(&["1.5"])
}

fn traces(paths: &[String]) -> Result<String, String> {
    let mut table = Table::new("Real traces", TWO_SIDES);
    for path in paths {
        let calls = trace::read(path)?;
        let (name, limit, calls) = if trace::is_tokens(&calls) {
            ("tokens", 200_000, calls)
        } else {
            ("web", 10, replay::copied(&calls))
        };
        table.row(name, each_kind!(replay::replay(&calls, limit)));
    }
    Ok(table.summary(&["2"]))
}

fn main() -> Result<(), String> {
    let sections = [
        (
            "one",
            (|| sliding("One thread", &["2, and no cell below 1", "2.5", "3"], small_tables()))
                as fn() -> String,
        ),
        ("window", || sliding("Within one window", &[], one_window())),
        ("large", || sliding("100,000 keys", &["1.3"], large_tables(100_000))),
        ("million", || sliding("A million keys", &["1.3"], large_tables(1_000_000))),
        ("bucket", || buckets("Token bucket", &["2"], small_tables())),
        ("large-bucket", || {
            buckets(
                "Token bucket, large tables",
                &["1.5"],
                large_tables(100_000).chain(large_tables(1_000_000)),
            )
        }),
        ("threads", threads),
        ("real", real_clock),
        ("newcomers", newcomers),
        ("stacks", stacks),
        ("requests", requests),
    ];
    let is_section =
        |word: &String| word == "traces" || sections.iter().any(|section| section.0 == word);
    let (chosen, paths): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(is_section);
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    println!("An entry with three figures has them for integer, address and text keys.");
    let mut summary = if paths.is_empty() { String::new() } else { traces(&paths)? };
    summary.extend(sections.iter().filter(|section| wanted(section.0)).map(|section| section.1()));
    println!(
        "\n### Summary\n\n| Work | Target | Geometric mean | Worst cell |\n|---|---|---|---|\n{summary}"
    );
    Ok(())
}

//! Draws what each algorithm admits under a burst at the edge of a window.

use std::error::Error;
use std::fmt::Write;

use pacegate::{Config, Limiter, Policy, Timestamp};

const LIMIT: usize = 100;
/// In tenths of a second.
const WINDOW: u64 = 600;
const BURST: u64 = 550;
const END: u64 = 1_800;

/// For each tenth of a second, how many requests were admitted in the minute before it.
fn admitted(algorithm: &str) -> Result<Vec<usize>, Box<dyn Error>> {
    let policy: Policy = format!("{LIMIT}/min algorithm={algorithm}").parse()?;
    let (mut limiter, mut times) = (Limiter::new(Config::with_seed(0)), Vec::new());
    let count = |tick: u64| {
        let requests = if tick >= BURST { 10 } else { usize::from(tick == 0) };
        for _ in 0..requests {
            if limiter.acquire(0, &policy, Timestamp::from_nanos(tick * 100_000_000)).is_allowed() {
                times.push(tick);
            }
        }
        times.iter().filter(|&&time| tick - time < WINDOW).count()
    };
    Ok((0..=END).map(count).collect())
}

pub fn draw() -> Result<String, Box<dyn Error>> {
    let mut svg = String::from(concat!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 300" font-family="sans-serif" font-size="13" fill="#333">"##,
        "\n",
        r##"<rect width="880" height="300" fill="#fff"/>"##,
        "\n",
        r#"<text x="12" y="24" font-size="16" font-weight="bold">Requests admitted in the last 60 s, on a limit of 100 a minute</text>"#,
        "\n",
        r#"<text x="12" y="44">One request at 0 s, then 100 a second from 55 s on. The dashed line is the limit.</text>"#,
        "\n",
    ));
    let y = |count: usize| 266.0 - count as f64 * 0.88;
    for count in [0, LIMIT, 2 * LIMIT] {
        writeln!(svg, r#"<text x="38" y="{}" text-anchor="end">{count}</text>"#, y(count) + 4.0)?;
    }
    for (panel, algorithm) in ["sliding", "fixed", "aligned", "bucket"].into_iter().enumerate() {
        let counts = admitted(algorithm)?;
        let most = counts.iter().copied().max().unwrap_or(0);
        let colour = if most > LIMIT { "#c2410c" } else { "#0f766e" };
        writeln!(svg, r#"<g transform="translate({})">"#, 48 + panel * 208)?;
        writeln!(
            svg,
            r#"<text y="76" fill="{colour}" font-weight="bold">{algorithm}: at most {most}</text>"#
        )?;
        write!(
            svg,
            r#"<path fill="{colour}" fill-opacity=".15" stroke="{colour}" stroke-width="1.5" d="M0 266"#
        )?;
        for tick in (0..counts.len()).filter(|&tick| tick == 0 || counts[tick] != counts[tick - 1])
        {
            write!(svg, "H{:.1}V{:.1}", tick as f64 / 10.0, y(counts[tick]))?;
        }
        writeln!(svg, r#"H180V266Z"/>"#)?;
        writeln!(svg, r##"<path stroke="#333" stroke-dasharray="4 4" d="M0 {}H180"/>"##, y(LIMIT))?;
        for second in [0, 60, 120] {
            writeln!(svg, r#"<text x="{second}" y="284" text-anchor="middle">{second} s</text>"#)?;
        }
        writeln!(svg, "</g>")?;
    }
    Ok(svg + "</svg>\n")
}

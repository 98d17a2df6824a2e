//! Printing ratios as Markdown tables, and summing each table up against its targets.

const KINDS: [&str; 3] = ["integer", "address", "text"];

/// The ratio of two of a cell's times, by their places.
#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    over: usize,
    under: usize,
    /// Whether less is better.
    is_cost: bool,
}

impl Column {
    /// How many times as fast as a peer pacegate is.
    pub const fn speed(title: &'static str, ours: usize, peer: usize) -> Self {
        Self { title, over: peer, under: ours, is_cost: false }
    }

    /// How many times as long the first time is as the second.
    pub const fn cost(title: &'static str) -> Self {
        Self { title, over: 0, under: 1, is_cost: true }
    }

    fn ratio(&self, times: &[f64]) -> f64 {
        times[self.over] / times[self.under]
    }
}

pub struct Table {
    title: &'static str,
    columns: Vec<Column>,
    cells: Vec<(String, Vec<f64>)>,
}

impl Table {
    pub fn new(title: &'static str, columns: &[Column]) -> Self {
        let titles: String = columns.iter().map(|column| format!(" {} |", column.title)).collect();
        let rule = "---|".repeat(columns.len());
        println!("\n### {title}\n\n| Traffic | ns |{titles}\n|---|---|{rule}");
        Self { title, columns: columns.into(), cells: Vec::new() }
    }

    /// A row with a cell for each kind of key.
    pub fn row<const N: usize>(&mut self, name: &str, kinds: [[f64; N]; 3]) {
        self.labelled_row(name, KINDS, kinds);
    }

    pub fn labelled_row<const N: usize, const CELLS: usize>(
        &mut self,
        name: &str,
        labels: [&str; CELLS],
        cells: [[f64; N]; CELLS],
    ) {
        let nanos = cells.map(|times| format!("{:.0}", times[0])).join(" ");
        let ratios = |column: &Column| {
            format!(" {} |", cells.map(|times| format!("{:.2}", column.ratio(&times))).join(" "))
        };
        println!("| {name} | {nanos} |{}", self.columns.iter().map(ratios).collect::<String>());
        let named = |(label, times): (&&str, [f64; N])| (format!("{name}, {label}"), times.into());
        self.cells.extend(labels.iter().zip(cells).map(named));
    }

    /// A line for each column. The first columns have the `targets`.
    pub fn summary(&self, targets: &[&str]) -> String {
        let line = |(index, column): (usize, &Column)| {
            let mut ratios: Vec<_> =
                self.cells.iter().map(|(name, times)| (column.ratio(times), name)).collect();
            ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (worst, cell) = ratios[if column.is_cost { ratios.len() - 1 } else { 0 }];
            let (mean, target) =
                (mean(ratios.iter().map(|ratio| ratio.0)), targets.get(index).unwrap_or(&""));
            let work = format!("{}: {}", self.title, column.title);
            format!("| {work} | {target} | {mean:.2} | {worst:.2} ({cell}) |\n")
        };
        self.columns.iter().enumerate().map(line).collect()
    }
}

/// The geometric mean.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (logs.iter().sum::<f64>() / logs.len() as f64).exp()
}

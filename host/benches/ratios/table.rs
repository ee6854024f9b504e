//! Prints each row as it is measured, in the form that `docs/performance.md` has.

use anyhow::Result;

/// What the ratio of a row should be.
#[derive(Clone, Copy)]
pub enum Target {
    /// The other side's figure over foldhost's, at least.
    Better(f64),
    /// foldhost's figure over the other side's, at most.
    Within(f64),
    /// As `Better`, with no figure to reach.
    None,
    /// As `Within`, with no figure to keep to.
    Unbounded,
}

pub struct Table {
    notes: Vec<String>,
}

/// To three digits or more.
fn rounded(figure: f64) -> String {
    format!("{figure:.*}", (2.0 - figure.log10().floor()).clamp(0.0, 3.0) as usize)
}

impl Table {
    pub fn start(runs: u32) -> Result<Self> {
        println!("Medians of {runs} runs on {} cores.\n", std::thread::available_parallelism()?);
        println!(
            "| Work | Against | foldhost | Other | Ratio | Target |\n|---|---|---|---|---|---|"
        );
        Ok(Self { notes: Vec::new() })
    }

    /// Less is better in every unit.
    pub fn row(
        &mut self,
        work: &str,
        against: &str,
        figures: [f64; 2],
        unit: &str,
        target: Target,
    ) {
        let [ours, theirs] = figures;
        let missed = |is_met| if is_met { "" } else { ", **missed**" };
        let (ratio, target) = match target {
            Target::Better(least) => {
                (theirs / ours, format!("{least} or more{}", missed(theirs / ours >= least)))
            }
            Target::Within(most) => {
                (ours / theirs, format!("{most} or less{}", missed(ours / theirs <= most)))
            }
            Target::Unbounded => (ours / theirs, String::new()),
            Target::None => (theirs / ours, String::new()),
        };
        let [ours, theirs] = figures.map(rounded);
        println!(
            "| {work} | {against} | {ours} {unit} | {theirs} {unit} | {ratio:.2} | {target} |"
        );
    }

    /// For after the table.
    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    pub fn finish(self) {
        self.notes.iter().for_each(|note| println!("\n{note}"));
    }
}

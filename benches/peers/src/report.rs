//! The results as a Markdown table.

use std::fmt::{self, Display, Formatter};
use std::iter::zip;
use std::time::Duration;

use crate::clients::Contender;

/// A row for each contender and a column for each workload.
#[derive(Debug)]
pub struct Report<'a> {
    contenders: &'a [Contender],
    columns: Vec<Column>,
}

#[derive(Debug)]
struct Column {
    heading: &'static str,
    times: Vec<Duration>,
    fastest_peer: Option<Duration>,
}

impl<'a> Report<'a> {
    pub fn new(contenders: &'a [Contender]) -> Self {
        Self {
            contenders,
            columns: Vec::new(),
        }
    }

    /// Adds `times`, which are in the order of the contenders.
    pub fn add_column(&mut self, heading: &'static str, times: Vec<Duration>) {
        let peers = zip(self.contenders, &times).filter(|(contender, _)| contender.is_peer());
        let fastest_peer = peers.map(|(_, &time)| time).min();
        self.columns.push(Column {
            heading,
            times,
            fastest_peer,
        });
    }
}

impl Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Median client CPU time per model call, and its ratio to the fastest peer's.\n"
        )?;
        write!(f, "| client |")?;
        for column in &self.columns {
            write!(f, " {} |", column.heading)?;
        }
        writeln!(f, "\n|---|{}", "--:|".repeat(self.columns.len()))?;

        for (row, contender) in self.contenders.iter().enumerate() {
            write!(f, "| {contender} |")?;
            for column in &self.columns {
                let time = column.times[row];
                write!(f, " {} µs", time.as_micros())?;
                if let Some(fastest_peer) = column.fastest_peer {
                    write!(f, " ({:.2}×)", time.div_duration_f64(fastest_peer))?;
                }
                write!(f, " |")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

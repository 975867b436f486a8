//! Columns that line up.

use std::fmt;

use console::{measure_text_width, style};

use super::wrapped;

const GAP: usize = 2;

/// Cells may be styled, and must already be safe for a terminal.
#[derive(Default)]
pub(crate) struct Table {
    indent: usize,
    rows: Vec<Row>,
}

struct Row {
    cells: Vec<String>,
    remarks: Vec<String>,
}

impl Table {
    pub(crate) fn headed(headings: &[&str]) -> Self {
        let mut table = Self::default();
        table.row(headings.iter().map(|heading| style(heading).dim().to_string()));
        table
    }

    pub(crate) fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(Row { cells: cells.into_iter().collect(), remarks: Vec::new() });
    }

    /// Adds prose under the last row, from its second column on.
    pub(crate) fn remarks(&mut self, texts: impl IntoIterator<Item = String>) {
        if let Some(row) = self.rows.last_mut() {
            row.remarks.extend(texts);
        }
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.cells.len()), 0);
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = measure_text_width(cell).max(*width);
            }
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        let margin = " ".repeat(self.indent + widths.first().map_or(0, |first| first + GAP));
        for row in &self.rows {
            let mut line = " ".repeat(self.indent);
            for (cell, width) in row.cells.iter().zip(&widths) {
                line += cell;
                line += &" ".repeat(width + GAP - measure_text_width(cell));
            }
            writeln!(f, "{}", line.trim_end())?;
            row.remarks.iter().try_for_each(|text| writeln!(f, "{}", wrapped(text, &margin)))?;
        }
        Ok(())
    }
}

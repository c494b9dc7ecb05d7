//! What a grid of memory holds, as an array expression.

use spandrel_expr::{ExprId, Op};

use super::{Grid, WORK_PER_PLACE};
use crate::{AccessError, Machine};

/// How many places may have been overwritten for an earlier array to be carried on.
const MAX_PATCHES: usize = 8;
const MAX_CACHED_TABLES: usize = 64;

/// The array of a grid of concrete bytes, which is costly to build for each character that a program classifies.
pub(crate) struct Table {
    grid: Grid,
    bytes: Vec<u8>,
    array: ExprId,
    /// Tells whether the array has survived rollbacks.
    fingerprint: u64,
}

impl Machine<'_> {
    pub(super) fn element(&mut self, array: ExprId, place: u64) -> ExprId {
        let index = self.symbols.constant(place, 64);
        self.symbols.exprs.select(array, index)
    }

    /// What the grid holds now.
    pub(super) fn array(&mut self, grid: Grid) -> Result<ExprId, AccessError> {
        self.work += WORK_PER_PLACE * grid.places;
        let mut bytes = vec![0; grid.places as usize * usize::from(grid.size)];
        let mut concrete = true;
        let run = if grid.spacing == u64::from(grid.size) { bytes.len() } else { grid.size.into() };
        for (address, bytes) in grid.addresses().zip(bytes.chunks_mut(run)) {
            concrete &= self.memory.read_concrete(address, bytes)?;
        }
        if concrete {
            return Ok(self.table(grid, bytes));
        }
        let mut elements = Vec::with_capacity(grid.places as usize);
        for address in grid.addresses() {
            let word = self.read(address, grid.size)?;
            elements.push(self.symbols.expr(word, 8 * grid.size));
        }
        Ok(self.earlier_array(&elements).unwrap_or_else(|| self.symbols.exprs.array(&elements)))
    }

    fn table(&mut self, grid: Grid, bytes: Vec<u8>) -> ExprId {
        let exprs = &mut self.symbols.exprs;
        let alive =
            |table: &Table| table.array.index() < exprs.len() && exprs.fingerprint(table.array) == table.fingerprint;
        if let Some(table) = self.tables.iter().find(|table| table.grid == grid && table.bytes == bytes && alive(table))
        {
            return table.array;
        }
        let array = exprs.table(&bytes, grid.size.into());
        self.tables.truncate(MAX_CACHED_TABLES - 1);
        self.tables.push_front(Table { grid, bytes, array, fingerprint: exprs.fingerprint(array) });
        array
    }

    /// After a write at a symbolic address the places hold elements of one array. Going on with that array keeps
    /// a chain of writes as a chain, where a new one would nest all of it in every element.
    fn earlier_array(&mut self, elements: &[ExprId]) -> Option<ExprId> {
        let exprs = &self.symbols.exprs;
        let selections = elements.iter().map(|&element| exprs.node(element)).filter(|node| node.op == Op::Select);
        let at_constants = selections.filter(|node| exprs.as_const(node.args[1]).is_some());
        let written = at_constants.map(|node| node.args[0]).find(|&array| exprs.node(array).op == Op::Store)?;
        let mut base = written;
        while exprs.node(base).op == Op::Store {
            base = exprs.node(base).args[0];
        }
        if exprs.children(base).len() != elements.len() || exprs.width(base) != exprs.width(elements[0]) {
            return None;
        }
        let (mut array, mut patches) = (written, 0);
        for (place, &element) in (0..).zip(elements) {
            if self.element(written, place) != element {
                patches += 1;
                if patches > MAX_PATCHES {
                    return None;
                }
                let index = self.symbols.constant(place, 64);
                array = self.symbols.exprs.store(array, index, element);
            }
        }
        Some(array)
    }
}

//! Every assignment of a few small variables, as the rows of a table. Each constraint splits the rows that the earlier
//! ones have left, and the splits are kept. So a search over all paths evaluates each row only along its own path, where
//! backtracking would go through all that are left for each query.

mod lanes;

use std::ops::Range;

use spandrel_expr::{ExprId, Exprs, Model, VarId};

use crate::backtrack::rivals;
use crate::fact::Literal;
use crate::path::{Path, Slice};
use crate::value_set::ValueSet;
use crate::{Set, Verdict};
use lanes::{Column, Program};

/// Each takes eight bytes. All tables together have up to twice as many.
const MAX_ROWS: u64 = 1 << 22;
/// Backtracking goes through fewer at once.
const MIN_ROWS: u64 = 1 << 12;
const MAX_PARTS: usize = 1 << 20;
/// So many rows take one step for each operation.
const ROWS_PER_STEP: u64 = 16;

/// What the rows of a table are.
#[derive(PartialEq)]
struct Space {
    columns: Vec<Column>,
    domains: Vec<ValueSet>,
    /// For each column, the earlier ones from which it differs.
    rivals: Vec<Vec<usize>>,
}

/// The rows that meet some constraints.
struct Part {
    rows: Range<usize>,
    /// The fingerprint of the next condition, and the parts in which it is false and true.
    split: Option<(u64, [usize; 2])>,
}

struct Table {
    space: Space,
    rows: Vec<u64>,
    parts: Vec<Part>,
}

/// The last one was used last.
#[derive(Default)]
pub(crate) struct Tables(Vec<Table>);

/// A query that a table can answer.
pub(crate) struct Tabular {
    space: Space,
    /// In the order of the path.
    constraints: Vec<Literal>,
    operations: u64,
}

impl Tabular {
    /// `None` if it would take more than `steps`.
    pub(crate) fn of(exprs: &Exprs, path: &Path, slice: &Slice, steps: u64) -> Option<Self> {
        let mut vars: Vec<VarId> = slice.vars.clone();
        vars.sort_unstable();
        let domains: Vec<ValueSet> = vars.iter().map(|&var| path.domain(exprs, var)).collect();
        let (mut columns, mut shift) = (Vec::new(), 0);
        for (&var, domain) in vars.iter().zip(&domains) {
            let column = Column { var, shift, greatest: domain.intervals().last()?.1.try_into().ok()? };
            shift = Some(shift + column.bits()).filter(|&bits| bits < u64::BITS)?;
            columns.push(column);
        }
        let relevant: Set<ExprId> = slice.relations.iter().map(|literal| literal.id).collect();
        let relations = path.constraints().iter().filter(|it| it.is_relation() && relevant.contains(&it.literal.id));
        let (mut earlier, mut constraints) = (vec![Vec::new(); vars.len()], Vec::new());
        for literal in relations.map(|constraint| constraint.literal) {
            match rivals(exprs, literal).map(|pair| pair.map(|var| vars.partition_point(|&other| other < var))) {
                Some([one, other]) => earlier[one.max(other)].push(one.min(other)),
                None => constraints.push(literal),
            }
        }
        let space = Space { columns, domains, rivals: earlier };
        let rows = Some(space.most_rows()).filter(|rows| (MIN_ROWS..=MAX_ROWS).contains(rows))?;
        let conditions: Vec<ExprId> = constraints.iter().map(|literal| literal.id).collect();
        let operations = Program::new(exprs, &conditions, &space.columns)?.len() as u64;
        (rows * operations / ROWS_PER_STEP <= steps).then_some(Self { space, constraints, operations })
    }
}

impl Space {
    /// Rivals that all differ from each other take as many values from a column, if it may have any of theirs.
    fn most_rows(&self) -> u64 {
        let choices = |(column, rivals): (usize, &Vec<usize>)| {
            let differ = |one: &usize| rivals.iter().all(|other| other >= one || self.rivals[*one].contains(other));
            let taken = if rivals.iter().all(differ) { rivals.len() as u64 } else { 0 };
            let values = rivals.iter().fold(self.domains[column].clone(), |all, &it| all.union(&self.domains[it]));
            (values.count() as u64).saturating_sub(taken).min(self.domains[column].count() as u64).max(1)
        };
        self.rivals.iter().enumerate().map(choices).fold(1, u64::saturating_mul)
    }

    /// Adds each row that begins as `row` does before `column`.
    fn list(&self, column: usize, row: u64, rows: &mut Vec<u64>) {
        let Some(own) = self.columns.get(column) else { return rows.push(row) };
        let mut taken = [0u64; 4];
        for value in self.rivals[column].iter().map(|&rival| self.columns[rival].of(row)) {
            taken[usize::from(value / 64)] |= 1 << (value % 64);
        }
        for (low, high) in self.domains[column].intervals() {
            for value in (low as u64..=high as u64).filter(|value| taken[*value as usize / 64] >> (value % 64) & 1 == 0)
            {
                self.list(column + 1, row | value << own.shift, rows);
            }
        }
    }
}

impl Tables {
    /// The model is the least row, and the work is that of the last split, so neither depends on earlier queries.
    pub(crate) fn search(&mut self, exprs: &Exprs, query: Tabular, start: &Model, work: &mut u64) -> Verdict {
        let table = self.table(query.space);
        let (mut part, mut split_rows) = (0, 0);
        for literal in query.constraints {
            split_rows = table.parts[part].rows.len() as u64;
            part = table.split(exprs, part, literal.id)[usize::from(literal.holds)];
        }
        *work += split_rows * query.operations / ROWS_PER_STEP;
        let Some(&row) = table.rows[table.parts[part].rows.clone()].iter().min() else { return Verdict::Infeasible };
        let mut model = start.clone();
        table.space.columns.iter().for_each(|column| model.set(column.var, column.of(row).into()));
        Verdict::Found(model)
    }

    fn table(&mut self, space: Space) -> &mut Table {
        self.0.retain(|table| table.parts.len() < MAX_PARTS);
        let known = self.0.iter().position(|table| table.space == space).map(|place| self.0.remove(place));
        let table = known.unwrap_or_else(|| {
            let room = 2 * MAX_ROWS - space.most_rows();
            while self.0.iter().map(|table| table.rows.len() as u64 + MIN_ROWS).sum::<u64>() > room {
                self.0.remove(0);
            }
            let mut rows = Vec::new();
            space.list(0, 0, &mut rows);
            Table { parts: vec![Part { rows: 0..rows.len(), split: None }], space, rows }
        });
        self.0.push(table);
        self.0.last_mut().expect("it was just added")
    }
}

impl Table {
    /// A split by another condition is forgotten, since the rows are put in a new order.
    fn split(&mut self, exprs: &Exprs, part: usize, condition: ExprId) -> [usize; 2] {
        let (Part { rows: range, split }, fingerprint) = (&self.parts[part], exprs.fingerprint(condition));
        if let Some((_, sides)) = split.filter(|split| split.0 == fingerprint) {
            return sides;
        }
        let (range, rows) = (range.clone(), &mut self.rows[range.clone()]);
        let program = Program::new(exprs, &[condition], &self.space.columns).expect("it is part of a tabular query");
        let mut failing = 0;
        for (row, holds) in program.run(condition, rows).into_iter().enumerate() {
            rows.swap(row, failing);
            failing += usize::from(holds == 0);
        }
        let (middle, sides) = (range.start + failing, [self.parts.len(), self.parts.len() + 1]);
        self.parts.extend([range.start..middle, middle..range.end].map(|rows| Part { rows, split: None }));
        self.parts[part].split = Some((fingerprint, sides));
        sides
    }
}

//! Arrays, which keep an access at an unknown index as a delayed relation.
//!
//! An index may have any width. Only as many of its low bits count as the length needs, and a position past the end
//! reads as the last element until something is stored there. Keeping an index in bounds is the caller's constraint.

use crate::{ExprId, Exprs, Node, Op};

/// How many stores a new `Select` looks through for one that certainly is, or is not, at its index.
const STORES_SEARCHED: usize = 64;

/// How many levels of arrays that were gathered from other arrays a `Select` is moved through.
const GATHERS_UNDONE: u32 = 32;

impl Exprs {
    /// A base array of one or more elements of one width.
    pub fn array(&mut self, elements: &[ExprId]) -> ExprId {
        let bounds = elements.iter().fold(self.bounds(elements[0]), |bounds, &element| {
            self.common_width(elements[0], element);
            bounds.hull(self.bounds(element))
        });
        self.intern_array(elements, (elements.len().max(2) - 1).ilog2() + 1, bounds)
    }

    /// A constant table of little-endian elements of `size` bytes. A last, partial element is filled with zeros.
    pub fn table(&mut self, bytes: &[u8], size: usize) -> ExprId {
        let value = |chunk: &[u8]| chunk.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let elements: Vec<_> = bytes.chunks(size).map(|chunk| self.constant(value(chunk), size as u32 * 8)).collect();
        self.array(&elements)
    }

    pub fn select(&mut self, array: ExprId, index: ExprId) -> ExprId {
        self.select_through(array, index, GATHERS_UNDONE)
    }

    fn select_through(&mut self, mut array: ExprId, index: ExprId, gathers: u32) -> ExprId {
        let index = self.index_into(array, index);
        for _ in 0..STORES_SEARCHED {
            let Node { op: Op::Store, args: [older, at, value], .. } = self.node(array) else { break };
            let same = self.eq(at, index);
            match self.as_const(same) {
                Some(1) => return value,
                Some(_) => array = older,
                None => break,
            }
        }
        if self.node(array).op == Op::Array {
            let (elements, (first, last)) = (self.children(array), self.range(index));
            let clamp = |position: u128| (position as usize).min(elements.len() - 1);
            let reachable = &elements[clamp(first)..=clamp(last)];
            if reachable.iter().all(|&element| element == reachable[0]) {
                return reachable[0];
            }
            // If `b[j] = a[c[j]]` for every `j`, then `b[i]` is `a[c[i]]`, which shares its inner reads with others.
            if let Some(source) = self.operand_of(Op::Select, elements[0]).filter(|_| gathers > 0)
                && elements.iter().all(|&element| self.operand_of(Op::Select, element) == Some(source))
            {
                let positions: Vec<_> = elements.iter().map(|&element| self.node(element).args[1]).collect();
                let positions = self.array(&positions);
                let position = self.select_through(positions, index, gathers - 1);
                return self.select_through(source, position, 0);
            }
        }
        let width = self.width(array);
        self.intern(Node::new(Op::Select, width, width, 0, [array, index, ExprId(0)]), self.bounds(array))
    }

    pub fn store(&mut self, array: ExprId, index: ExprId, value: ExprId) -> ExprId {
        let width = self.common_width(array, value);
        let index = self.index_into(array, index);
        let array = match self.node(array) {
            Node { op: Op::Store, args: [older, at, _], .. } if at == index => older,
            _ => array,
        };
        let node = Node::new(Op::Store, width, width, self.width(index), [array, index, value]);
        self.intern(node, self.bounds(array).hull(self.bounds(value)))
    }

    /// The low bits of `value` that index `array`.
    fn index_into(&mut self, array: ExprId, value: ExprId) -> ExprId {
        let node = self.node(array);
        assert!(matches!(node.op, Op::Array | Op::Store), "not an array");
        let width = u32::from(node.detail);
        if self.width(value) < width { self.zext(value, width) } else { self.extract_index(value, width) }
    }
}

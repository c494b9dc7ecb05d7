//! Arrays, which keep an access at an unknown index as a delayed relation.
//!
//! An index may have any width. Only as many of its low bits count as the length needs, and a position past the end
//! reads as the last element until something is stored there. Keeping an index in bounds is the caller's constraint.

use smallvec::SmallVec;

use crate::{ExprId, Exprs, MAX_WIDTH, Node, Op};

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
        let index = self.index_into(array, index, 0);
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
        let index = self.index_into(array, index, 0);
        let array = match self.node(array) {
            Node { op: Op::Store, args: [older, at, _], .. } if at == index => older,
            _ => array,
        };
        let node = Node::new(Op::Store, width, width, self.width(index), [array, index, value]);
        self.intern(node, self.bounds(array).hull(self.bounds(value)))
    }

    /// Reads `size` bytes at a byte offset, from an array whose elements are 1, 2, 4, 8 or 16 bytes long.
    /// An aligned read is a single `Select`, also from a base array of bytes.
    pub fn read_bytes(&mut self, array: ExprId, offset: ExprId, size: u32) -> ExprId {
        let offset = self.resize(offset, 64);
        let array = self.regroup(array, self.piece_size(offset, size));
        let element = self.width(array) / 8;
        let piece = self.piece_size(offset, size).min(element);
        let parts: SmallVec<[ExprId; 16]> = (0..size / piece)
            .map(|number| {
                let (index, shift) = self.locate(array, offset, number * piece);
                let whole = self.select(array, index);
                let shifted = self.lshr(whole, shift);
                self.slice(shifted, 0, piece * 8)
            })
            .collect();
        self.concat_le(&parts)
    }

    /// The array after a write of whole bytes at a byte offset. Its elements may have become longer, so go on
    /// reading it with [`Self::read_bytes`].
    pub fn write_bytes(&mut self, array: ExprId, offset: ExprId, value: ExprId) -> ExprId {
        let (offset, size) = (self.resize(offset, 64), self.width(value) / 8);
        let mut array = self.regroup(array, self.piece_size(offset, size));
        let width = self.width(array);
        let piece = self.piece_size(offset, size).min(width / 8);
        for number in 0..size / piece {
            let (index, shift) = self.locate(array, offset, number * piece);
            let mut part = self.slice(value, number * piece * 8, piece * 8);
            if piece * 8 < width {
                let (old, wide) = (self.select(array, index), self.zext(part, width));
                let field = self.constant(crate::mask(piece * 8), width);
                let (field, placed) = (self.shl(field, shift), self.shl(wide, shift));
                let outside = self.not(field);
                let kept = self.and(old, outside);
                part = self.or(kept, placed);
            }
            array = self.store(array, index, part);
        }
        array
    }

    /// The bits of `value` from `low` upwards that index `array`.
    fn index_into(&mut self, array: ExprId, value: ExprId, low: u32) -> ExprId {
        let node = self.node(array);
        assert!(matches!(node.op, Op::Array | Op::Store), "not an array");
        let width = u32::from(node.detail);
        if self.width(value) < low + width { self.zext(value, width) } else { self.extract_index(value, low, width) }
    }

    /// The largest power of two that divides both the size and every possible offset.
    fn piece_size(&self, offset: ExprId, size: u32) -> u32 {
        assert!((1..=MAX_WIDTH / 8).contains(&size));
        1 << (self.bounds(offset).bits | u128::from(size)).trailing_zeros()
    }

    /// The index of the element that holds the byte at `offset + extra`, and that byte's first bit in it.
    fn locate(&mut self, array: ExprId, offset: ExprId, extra: u32) -> (ExprId, ExprId) {
        let width = self.width(array);
        let offset = self.binary_const(Op::Add, offset, extra.into());
        let index = self.index_into(array, offset, (width / 8).ilog2());
        if width == 8 {
            return (index, self.constant(0, width));
        }
        let byte = self.extract_index(offset, 0, (width / 8).ilog2());
        let byte = self.zext(byte, width);
        (index, self.binary_const(Op::Mul, byte, 8))
    }

    /// A base array with its elements joined into ones of `size` bytes. Any other array stays as it is.
    fn regroup(&mut self, array: ExprId, size: u32) -> ExprId {
        let group = (size * 8 / self.width(array)) as usize;
        if group <= 1 || self.node(array).op != Op::Array {
            return array;
        }
        let short = self.children(array).to_vec();
        let long: Vec<_> = short
            .chunks(group)
            .map(|parts| {
                let joined = self.concat_le(parts);
                self.zext(joined, size * 8)
            })
            .collect();
        self.array(&long)
    }
}

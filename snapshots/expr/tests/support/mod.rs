//! Random expressions, each beside its values under some models, computed plainly and without the simplifier.

use spandrel_expr::{ExprId, Exprs, Model, Op, mask, signed};

const WIDTHS: [u32; 12] = [1, 3, 8, 8, 8, 16, 32, 32, 32, 64, 64, 128];

pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xbf58_476d_1ce4_e5b9);
        product as u64 ^ (product >> 64) as u64
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Mostly a value at which some rule or some operation changes its behaviour.
    pub(crate) fn value(&mut self, width: u32) -> u128 {
        let (any, bit) = (u128::from(self.bits()) << 64 | u128::from(self.bits()), self.below(width as usize) as u32);
        let sign = 1 << (width - 1);
        let choices = [0, 1, any % 12, any % 300, !(any % 4), 1 << bit, mask(bit + 1), 0xff, sign, sign - 1, any, any];
        self.pick(&choices) & mask(width)
    }
}

#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) id: ExprId,
    pub(crate) width: u32,
    /// By model.
    pub(crate) values: Vec<u128>,
}

pub(crate) struct Generator {
    pub(crate) exprs: Exprs,
    pub(crate) random: Random,
    pub(crate) models: Vec<Model>,
    pub(crate) terms: Vec<Term>,
}

fn plainly(op: Op, a: u128, b: u128, width: u32) -> u128 {
    let (x, y) = (signed(a, width), signed(b, width));
    let magnitudes = |op| plainly(op, x.unsigned_abs(), y.unsigned_abs(), width);
    let negated_if = |negative: bool, value: u128| if negative { value.wrapping_neg() } else { value };
    match op {
        Op::Add => a.wrapping_add(b),
        Op::Sub => a.wrapping_sub(b),
        Op::Mul => a.wrapping_mul(b),
        Op::UDiv => a.checked_div(b).unwrap_or(mask(width)),
        Op::URem => a.checked_rem(b).unwrap_or(a),
        Op::SDiv => negated_if((x < 0) != (y < 0), magnitudes(Op::UDiv)),
        Op::SRem => negated_if(x < 0, magnitudes(Op::URem)),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Xor => a ^ b,
        Op::Shl | Op::LShr if b >= width.into() => 0,
        Op::Shl => a << b,
        Op::LShr => a >> b,
        Op::AShr => (x >> b.min(127)) as u128,
        Op::Eq => (a == b).into(),
        Op::Ult => (a < b).into(),
        Op::Slt => (x < y).into(),
        _ => unreachable!(),
    }
}

impl Generator {
    pub(crate) fn new(seed: u64, var_widths: &[u32], models: Vec<Model>) -> Self {
        let mut this = Self { exprs: Exprs::new(), random: Random(seed), models, terms: Vec::new() };
        for &width in var_widths {
            let var = this.exprs.new_var(width);
            this.terms.push(this.term(this.exprs.var(var), width, |at| this.models[at].get(var).into()));
        }
        this
    }

    /// Adds a term that is built from earlier ones.
    pub(crate) fn grow(&mut self) -> Term {
        let term = match self.random.below(16) {
            0..=7 => self.arithmetic(),
            8 | 9 => self.condition(),
            10 | 11 => self.slicing(),
            12 => self.choice(),
            13 => self.bit_count_or_rotation(),
            14 => self.memory(),
            _ => {
                let width = self.random.pick(&WIDTHS);
                self.operand(width)
            }
        };
        if self.exprs.as_const(term.id).is_none() {
            self.terms.push(term.clone());
        }
        term
    }

    pub(crate) fn condition(&mut self) -> Term {
        let (op, a) = (self.random.pick(&[Op::Eq, Op::Ult, Op::Slt]), self.earlier());
        let b = match self.random.below(3) {
            0 => {
                let value = self.random.pick(&a.values);
                self.constant(value, a.width)
            }
            _ => self.operand(a.width),
        };
        let compared = self.binary(op, a, b);
        let flip = self.random.below(2) as u128;
        let flip = self.constant(flip, 1);
        self.binary(Op::Xor, compared, flip)
    }

    fn term(&self, id: ExprId, width: u32, value: impl Fn(usize) -> u128) -> Term {
        Term { id, width, values: (0..self.models.len()).map(|at| value(at) & mask(width)).collect() }
    }

    fn constant(&mut self, value: u128, width: u32) -> Term {
        let id = self.exprs.constant(value, width);
        self.term(id, width, |_| value)
    }

    fn earlier(&mut self) -> Term {
        let recent = self.random.pick(&[2, 5, 100]).min(self.terms.len());
        self.random.pick(&self.terms[self.terms.len() - recent..])
    }

    fn operand(&mut self, width: u32) -> Term {
        let (a, value) = (self.earlier(), self.random.value(width));
        let (id, from) = (a.id, a.width);
        match self.random.below(5) {
            0 | 1 => self.constant(value, width),
            2 if from < width => {
                let id = self.exprs.sext(id, width);
                self.term(id, width, |at| signed(a.values[at], from) as u128)
            }
            _ => {
                let id = self.exprs.resize(id, width);
                self.term(id, width, |at| a.values[at])
            }
        }
    }

    fn binary(&mut self, op: Op, a: Term, b: Term) -> Term {
        let (a, b) = if self.random.below(4) == 0 { (b, a) } else { (a, b) };
        let width = if matches!(op, Op::Eq | Op::Ult | Op::Slt) { 1 } else { a.width };
        let id = self.exprs.binary(op, a.id, b.id);
        self.term(id, width, |at| plainly(op, a.values[at], b.values[at], a.width))
    }

    fn arithmetic(&mut self) -> Term {
        use Op::*;
        let op =
            self.random.pick(&[Add, Add, Sub, Sub, Mul, UDiv, URem, SDiv, SRem, And, And, Or, Xor, Shl, LShr, AShr]);
        let a = self.earlier();
        let b = self.operand(a.width);
        self.binary(op, a, b)
    }

    fn slicing(&mut self) -> Term {
        let (a, b) = (self.earlier(), self.earlier());
        if a.width + b.width <= 128 && self.random.below(2) == 0 {
            let id = self.exprs.concat(a.id, b.id);
            return self.term(id, a.width + b.width, |at| a.values[at] << b.width | b.values[at]);
        }
        let low = self.random.below(a.width as usize) as u32 & self.random.pick(&[!0, !7]);
        let width = self.random.pick(&WIDTHS).min(a.width - low);
        let id = self.exprs.extract(a.id, low, width);
        self.term(id, width, |at| a.values[at] >> low)
    }

    fn choice(&mut self) -> Term {
        let (condition, width) = (self.operand(1), self.random.pick(&WIDTHS));
        let (a, b) = (self.operand(width), self.operand(width));
        let id = self.exprs.ite(condition.id, a.id, b.id);
        self.term(id, width, |at| if condition.values[at] == 1 { a.values[at] } else { b.values[at] })
    }

    fn bit_count_or_rotation(&mut self) -> Term {
        let (a, kind) = (self.earlier(), self.random.below(4));
        let (count, width) = (self.operand(a.width), a.width);
        let id = match kind {
            0 => self.exprs.count_ones(a.id),
            1 => self.exprs.leading_zeros(a.id),
            2 => self.exprs.trailing_zeros(a.id),
            _ => self.exprs.rotl(a.id, count.id),
        };
        self.term(id, width, |at| {
            let bits = (0..width).map(|bit| a.values[at] >> bit & 1);
            match kind {
                0 => bits.sum(),
                1 => bits.rev().take_while(|&bit| bit == 0).count() as u128,
                2 => bits.take_while(|&bit| bit == 0).count() as u128,
                _ => bits
                    .zip(count.values[at] % u128::from(width)..)
                    .map(|(bit, to)| bit << (to % u128::from(width)))
                    .sum(),
            }
        })
    }

    /// An access of one of `sizes` that fits into `length` bytes.
    fn access(&mut self, sizes: &[u32], length: u32) -> Access {
        let size = self.random.pick(sizes);
        let (any, stride) = (self.operand(64), self.random.pick(&[1, size, size]));
        let places = u128::from((length - size) / stride + 1);
        let id = self.exprs.binary_const(Op::URem, any.id, places);
        Access { size, stride, place: self.term(id, 64, |at| any.values[at] % places) }
    }

    /// The indices that `access` touches in an array whose elements have `element` bytes.
    fn indices(&mut self, access: &Access, element: u32) -> Vec<ExprId> {
        let first = self.exprs.binary_const(Op::Mul, access.place.id, (access.stride / element).into());
        (0..access.size / element).map(|part| self.exprs.binary_const(Op::Add, first, part.into())).collect()
    }

    /// Writes and then a read, of mixed sizes and alignments, on the longest elements that suit them all.
    fn memory(&mut self) -> Term {
        let length = self.random.pick(&[8, 11, 24]);
        let mut bytes: Vec<Term> = (0..length).map(|_| self.operand(8)).collect();
        let mut writes = Vec::new();
        for _ in 0..self.random.below(3) {
            let access = self.access(&[1, 2, 4, 8], length);
            writes.push((self.operand(access.size * 8), access));
        }
        let read = self.access(&[1, 2, 3, 4, 8], length);
        let strides = writes.iter().fold(read.stride, |all, (_, access)| all | access.stride);
        let element = 1u32 << strides.trailing_zeros();

        let ids: Vec<ExprId> = bytes.iter().map(|byte| byte.id).collect();
        let elements: Vec<_> = ids.chunks_exact(element as usize).map(|parts| self.exprs.concat_le(parts)).collect();
        let mut array = self.exprs.array(&elements);
        for (value, access) in &writes {
            for (part, index) in (0..).zip(self.indices(access, element)) {
                let piece = self.exprs.extract(value.id, part * element * 8, element * 8);
                array = self.exprs.store(array, index, piece);
            }
            for (at, value) in value.values.iter().enumerate() {
                for (byte, written) in bytes[access.bytes(at)].iter_mut().zip(value.to_le_bytes()) {
                    byte.values[at] = written.into();
                }
            }
        }
        let indices = self.indices(&read, element);
        let parts: Vec<_> = indices.into_iter().map(|index| self.exprs.select(array, index)).collect();
        let id = self.exprs.concat_le(&parts);
        let value = |at| bytes[read.bytes(at)].iter().rev().fold(0, |value, byte| value << 8 | byte.values[at]);
        self.term(id, read.size * 8, value)
    }
}

/// `size` bytes at the offset `place * stride`.
struct Access {
    size: u32,
    stride: u32,
    place: Term,
}

impl Access {
    fn bytes(&self, model: usize) -> std::ops::Range<usize> {
        let start = self.place.values[model] as usize * self.stride as usize;
        start..start + self.size as usize
    }
}

/// A generator over variables of the usual widths, with a few random models.
pub(crate) fn with_wide_vars(seed: u64, model_count: usize) -> Generator {
    let (widths, mut random) = ([64, 1, 32, 32, 8, 8], Random(!seed));
    let mut model = || Model::from(widths.map(|width| random.value(width) as u64).to_vec());
    Generator::new(seed, &widths, (0..model_count).map(|_| model()).collect())
}

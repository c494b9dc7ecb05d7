//! What programs do to input bytes, solved without z3.

use spandrel_expr::{ExprId, Exprs, Model, Op};
use spandrel_solver::{Answer, Budget, Layer, Solution, Solver};

struct Input {
    exprs: Exprs,
    bytes: Vec<ExprId>,
    hint: Model,
    path: Vec<ExprId>,
}

impl Input {
    fn new(text: &[u8]) -> Self {
        let mut exprs = Exprs::new();
        let vars: Vec<_> = text.iter().map(|_| exprs.new_var(8)).collect();
        let bytes = vars.into_iter().map(|var| exprs.var(var)).collect();
        Self { exprs, bytes, hint: text.iter().map(|&byte| byte.into()).collect::<Vec<_>>().into(), path: Vec::new() }
    }

    /// The number that the bytes spell in `alphabet`, which the path makes them keep to.
    fn number(&mut self, alphabet: &[u8], width: u32) -> ExprId {
        let digits: Vec<u8> =
            (0..=255).map(|byte| alphabet.iter().position(|&it| it == byte).unwrap_or(255) as u8).collect();
        let table = self.exprs.table(&digits, 1);
        let digits: Vec<_> = self.bytes.iter().map(|&byte| self.exprs.select(table, byte)).collect();
        self.path.extend(digits.iter().map(|&digit| self.exprs.binary_const(Op::Ult, digit, 255)));
        self.accumulate(&digits, alphabet.len() as u128, Op::Add, width)
    }

    fn accumulate(&mut self, parts: &[ExprId], factor: u128, op: Op, width: u32) -> ExprId {
        let zero = self.exprs.constant(0, width);
        parts.iter().fold(zero, |total, &part| {
            let (scaled, part) = (self.exprs.binary_const(Op::Mul, total, factor), self.exprs.zext(part, width));
            self.exprs.binary(op, scaled, part)
        })
    }

    fn solve(&mut self, op: Op, value: ExprId, constant: u128) -> Solution {
        let goal = self.exprs.binary_const(op, value, constant);
        Solver::new().solve(&self.exprs, &self.path, goal, &self.hint, Budget { z3: 0, ..Budget::QUICK })
    }

    fn text_where(&mut self, op: Op, value: ExprId, constant: u128) -> Vec<u8> {
        let solution = self.solve(op, value, constant);
        assert_eq!(solution.answer, Answer::Satisfiable);
        solution.model.values().iter().map(|&byte| byte as u8).collect()
    }
}

#[test]
fn numbers_in_any_base() {
    for (alphabet, seed, width, wanted, text) in [
        ("0123456789", "1111111", 32, 8_675_309, "8675309"),
        ("0123456789", "1000000000", 32, 2_147_483_647, "2147483647"),
        ("0123456789", "100000000000000000", 64, 987_654_321_012_345_678, "987654321012345678"),
        ("0123456789abcdef", "00000000", 32, 0xdead_beef, "deadbeef"),
        ("0123456", "000000", 32, 100_000, "564355"),
        ("zyxwvutsrqp", "zzzzz", 64, 14_641 + 10, "yzzzp"),
    ] {
        let mut input = Input::new(seed.as_bytes());
        let number = input.number(alphabet.as_bytes(), width);
        assert_eq!(input.text_where(Op::Eq, number, wanted), text.as_bytes());
    }
}

#[test]
fn a_number_is_held_to_its_digits_and_to_earlier_comparisons() {
    let mut input = Input::new(b"000042");
    let number = input.number(b"0123456789", 32);
    assert_eq!(input.solve(Op::Eq, number, 1_000_000).answer, Answer::Infeasible);
    input.path.push(input.exprs.binary_const(Op::Slt, number, 5000));
    assert_eq!(input.solve(Op::Eq, number, 777_777).answer, Answer::Infeasible);
    let tripled = input.exprs.binary_const(Op::Mul, number, 3);
    assert_eq!(input.text_where(Op::Eq, tripled, 14_997), b"004999");
}

#[test]
fn linear_arithmetic_over_binary_fields() {
    let mut input = Input::new(&[1, 0, 0, 0, 2, 0, 0, 0]);
    let a = input.exprs.concat_le(&input.bytes[..4]);
    let b = input.accumulate(&input.bytes.clone()[4..], 256, Op::Or, 32);
    let tripled = input.exprs.binary_const(Op::Mul, a, 3);
    let sum = input.exprs.add(tripled, b);
    input.path.extend([a, b].map(|field| input.exprs.binary_const(Op::Ult, field, 0x0300_0000)));
    for wanted in [77, 0x0123_4567, 0x0bad_cafe] {
        let text = input.text_where(Op::Eq, sum, wanted);
        let (a, b) =
            (u32::from_le_bytes(text[..4].try_into().unwrap()), u32::from_be_bytes(text[4..].try_into().unwrap()));
        assert_eq!(u128::from(a * 3 + b), wanted);
    }
}

#[test]
fn checksums() {
    for (length, factor, op, width, wanted) in [
        (300, 1, Op::Add, 8, 0x17),
        (300, 1, Op::Add, 32, 31_000),
        (40, 1, Op::Add, 16, 1000),
        (300, 1, Op::Xor, 8, 0x5a),
        (8, 31, Op::Add, 32, 0x1234_5678),
        (12, 33, Op::Add, 32, 0xcafe_f00d),
    ] {
        let mut input = Input::new(&vec![b'a'; length]);
        let sum = input.accumulate(&input.bytes.clone(), factor, op, width);
        let step = |total: u128, &byte: &u8| match op {
            Op::Add => (total * factor + u128::from(byte)) % (1 << width),
            _ => ((total * factor) ^ u128::from(byte)) % (1 << width),
        };
        assert_eq!(input.text_where(Op::Eq, sum, wanted).iter().fold(0, step), wanted);
    }
}

#[test]
fn a_byte_moves_to_a_near_printable_value_and_the_rest_stay() {
    let mut input = Input::new(b"a\x01c");
    assert_eq!(input.text_where(Op::Ult, input.bytes[0], b'Z'.into()), b"Y\x01c");
    let is_same = input.exprs.binary_const(Op::Eq, input.bytes[1], 1);
    assert_eq!(input.text_where(Op::Eq, is_same, 0), b"a c");
}

#[test]
fn the_targets_of_a_jump_table() {
    let mut input = Input::new(b"b");
    let index = input.exprs.binary_const(Op::Sub, input.bytes[0], b'a'.into());
    input.path.push(input.exprs.binary_const(Op::Ult, index, 4));
    let table = input.exprs.table(&[10, 20, 10, 30, 40], 1);
    let target = input.exprs.select(table, index);
    assert_eq!(input.text_where(Op::Eq, target, 10), b"a");
    assert_eq!(input.text_where(Op::Eq, target, 30), b"d");
    assert_eq!(input.solve(Op::Eq, target, 40).answer, Answer::Infeasible);
}

#[test]
fn z3_keeps_to_its_limit() {
    let mut input = Input::new(&[1; 8]);
    let [a, b] = [0, 4].map(|start| input.exprs.concat_le(&input.bytes[start..start + 4]));
    let [a, b] = [a, b].map(|half| input.exprs.zext(half, 64));
    let product = input.exprs.mul(a, b);
    let goal = input.exprs.binary_const(Op::Eq, product, 2_147_483_647 * 2_147_483_629);
    let solution = Solver::new().solve(&input.exprs, &[], goal, &input.hint, Budget::QUICK);
    assert_eq!((solution.answer, solution.layer), (Answer::Unknown, Layer::Z3));
}

/// As in a decoder, each condition looks up a state that all the bytes before it have made.
#[test]
fn a_long_chain_of_lookups_has_a_bounded_cost_and_transcript() {
    let mut exprs = Exprs::new();
    let table: Vec<u8> = (0..=255u8).map(|index| index.wrapping_mul(167).wrapping_add(13)).collect();
    let (table, mut state, mut path) = (exprs.table(&table, 1), exprs.constant(0, 8), Vec::new());
    let variables: Vec<_> = (0..600).map(|_| exprs.new_var(8)).collect();
    let hint = Model::from(vec![0; variables.len()]);
    for variable in variables {
        let mixed = exprs.binary(Op::Xor, state, exprs.var(variable));
        let index = exprs.zext(mixed, 64);
        state = exprs.select(table, index);
        path.push(exprs.binary_const(Op::Eq, state, exprs.eval(state, &hint)));
    }
    let (last, mut solver) = (path.pop().unwrap(), Solver::new());
    let goal = exprs.not(last);
    assert!(solver.take_in(&exprs, &path[..10], 100_000));
    assert!(!solver.take_in(&exprs, &path, 100_000));
    let solution = solver.solve(&exprs, &path, goal, &hint, Budget { steps: 30_000, z3: 0 });
    let (text, _) = solver.transcript(&exprs, &path, goal, &solution);
    assert!(text.starts_with("; this query is longer"), "{} bytes", text.len());
}

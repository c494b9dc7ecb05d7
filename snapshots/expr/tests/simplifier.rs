//! The simplifier keeps values, and finds the forms that the solver relies on.

mod support;

use spandrel_expr::{Evaluator, ExprId, Exprs, Model, Op, VarId};

fn variable(exprs: &mut Exprs, width: u32) -> ExprId {
    let var = exprs.new_var(width);
    exprs.var(var)
}

fn stored_and_loaded(exprs: &mut Exprs, id: ExprId) -> ExprId {
    let bytes: Vec<_> = (0..exprs.width(id) / 8).map(|byte| exprs.extract(id, byte * 8, 8)).collect();
    exprs.concat_le(&bytes)
}

#[test]
fn random_expressions_keep_their_values_and_stay_within_their_bounds() {
    for seed in 0..6000 {
        let mut generator = support::with_wide_vars(seed, 12);
        let mut evaluators = vec![Evaluator::new(); generator.models.len()];
        for step in 0..40 {
            let (term, exprs) = (generator.grow(), &generator.exprs);
            assert_eq!(exprs.width(term.id), term.width, "seed {seed}, step {step}");
            for ((model, evaluator), &value) in generator.models.iter().zip(&mut evaluators).zip(&term.values) {
                assert_eq!(evaluator.eval(exprs, model, term.id), value, "seed {seed}, step {step}");
                assert!(exprs.bounds(term.id).allows(value), "seed {seed}, step {step}");
            }
        }
    }
}

#[test]
fn the_variables_of_an_expression_are_the_ones_under_it() {
    for seed in 0..200 {
        let mut generator = support::with_wide_vars(seed, 1);
        for _ in 0..30 {
            let (id, exprs) = (generator.grow().id, &generator.exprs);
            let mut under: Vec<VarId> = exprs.post_order(&[id]).iter().filter_map(|&id| exprs.as_var(id)).collect();
            under.sort();
            assert_eq!(exprs.vars(&[id]), under, "seed {seed}");
            assert_eq!(exprs.only_var(id).is_some(), under.len() == 1, "seed {seed}");
        }
    }
}

#[test]
fn structure_does_not_depend_on_what_else_was_made_or_rolled_back() {
    for seed in 0..200 {
        let (mut plain, mut busy) = (support::with_wide_vars(seed, 1), support::with_wide_vars(seed, 1));
        let (terms, mut mark) = (busy.terms.clone(), busy.exprs.mark());
        busy.random.0 = seed + 1000;
        for step in 0..40 {
            if step == 20 {
                mark = busy.exprs.mark();
            }
            busy.grow();
        }
        busy.exprs.rollback(mark);
        (busy.terms, busy.random.0) = (terms, seed);
        for _ in 0..30 {
            let (first, second) = (plain.grow().id, busy.grow().id);
            assert_eq!(plain.exprs.fingerprint(first), busy.exprs.fingerprint(second), "seed {seed}");
        }
    }
}

#[test]
fn a_value_that_went_through_memory_is_the_same_node() {
    let mut exprs = Exprs::new();
    let [byte, other, word, long] = [8, 8, 32, 64].map(|width| variable(&mut exprs, width));
    let (zero_extended, sign_extended) = (exprs.zext(byte, 64), exprs.sext(byte, 64));
    let scaled = exprs.binary_const(Op::Shl, zero_extended, 8);
    let pair = exprs.concat(other, byte);
    let values = [
        zero_extended,
        sign_extended,
        scaled,
        exprs.sext(word, 64),
        exprs.zext(pair, 32),
        exprs.sext(pair, 32),
        exprs.binary_const(Op::Add, scaled, 0x7fff_ffff_0000),
        exprs.binary_const(Op::And, long, 0xff00_00ff_ff00),
        exprs.binary_const(Op::LShr, long, 13),
        exprs.binary_const(Op::AShr, word, 3),
        exprs.binary_const(Op::AShr, word, 31),
        exprs.add(long, sign_extended),
        exprs.concat(word, word),
    ];
    for (number, value) in values.into_iter().enumerate() {
        assert_eq!(stored_and_loaded(&mut exprs, value), value, "value {number}");
    }
}

#[test]
fn a_comparison_of_an_extended_byte_is_one_of_the_byte() {
    let mut exprs = Exprs::new();
    let byte = variable(&mut exprs, 8);
    let (zero_extended, sign_extended) = (exprs.zext(byte, 32), exprs.sext(byte, 32));
    for (op, wide, narrow_op) in [
        (Op::Eq, zero_extended, Op::Eq),
        (Op::Eq, sign_extended, Op::Eq),
        (Op::Slt, zero_extended, Op::Ult),
        (Op::Slt, sign_extended, Op::Slt),
    ] {
        assert_eq!(exprs.binary_const(op, wide, 97), exprs.binary_const(narrow_op, byte, 97));
    }
    let difference = exprs.binary_const(Op::Sub, zero_extended, 97);
    assert_eq!(exprs.is_zero(difference), exprs.binary_const(Op::Eq, byte, 97));
}

#[test]
fn a_zero_difference_is_an_equality() {
    let mut exprs = Exprs::new();
    let [a, b] = [32, 32].map(|width| variable(&mut exprs, width));
    let (wide_a, wide_b) = (exprs.zext(a, 64), exprs.zext(b, 64));
    let wide = exprs.sub(wide_a, wide_b);
    let difference = exprs.extract(wide, 0, 32);
    assert_eq!(exprs.is_zero(difference), exprs.eq(b, a));
}

#[test]
fn a_very_deep_expression_needs_no_deep_stack() {
    let mut exprs = Exprs::new();
    let (mut chain, mut expected) = (variable(&mut exprs, 32), 7u32);
    for _ in 0..100_000 {
        let sum = exprs.binary_const(Op::Add, chain, 3);
        (chain, expected) = (exprs.binary_const(Op::Xor, sum, 5), (expected + 3) ^ 5);
    }
    assert_eq!(exprs.eval(chain, &Model::from(vec![7])), expected.into());
    let (equal, start) = (exprs.binary_const(Op::Eq, chain, expected.into()), exprs.var(VarId(0)));
    assert_eq!(equal, exprs.binary_const(Op::Eq, start, 7));
    let small = exprs.binary_const(Op::Ult, chain, 9);
    assert!(exprs.smtlib(&[small]).lines().count() > 200_000);
}

/// A compiler's `x / divisor` for 32 bits, with the reciprocal off by `error`.
fn by_reciprocal(exprs: &mut Exprs, x: ExprId, divisor: u128, is_signed: bool, error: i128) -> ExprId {
    let shift = (divisor - 1).ilog2() + 1;
    let factor = ((1 << (32 + shift - u32::from(is_signed))) / divisor + 1).wrapping_add_signed(error);
    let wide = if is_signed { exprs.sext(x, 64) } else { exprs.zext(x, 64) };
    let product = exprs.binary_const(Op::Mul, wide, factor.wrapping_sub(1 << 32));
    let high = exprs.binary_const(Op::LShr, product, 32);
    let high = exprs.extract(high, 0, 32);
    if is_signed {
        let (sum, sign) = (exprs.add(high, x), exprs.binary_const(Op::AShr, x, 31));
        let floor = exprs.binary_const(Op::AShr, sum, (shift - 1).into());
        return exprs.sub(floor, sign);
    }
    let rest = exprs.sub(x, high);
    let half = exprs.binary_const(Op::LShr, rest, 1);
    let sum = exprs.add(high, half);
    exprs.binary_const(Op::LShr, sum, (shift - 1).into())
}

#[test]
fn a_reciprocal_becomes_its_division_only_if_it_is_exact() {
    for divisor in (3..400u128).chain([3600, 86_400, 1_000_000_007]).filter(|divisor| !divisor.is_power_of_two()) {
        for (is_signed, division, remainder) in [(false, Op::UDiv, Op::URem), (true, Op::SDiv, Op::SRem)] {
            let mut exprs = Exprs::new();
            let x = variable(&mut exprs, 32);
            let x = exprs.binary_const(Op::Add, x, divisor % 2);
            let (quotient, expected) =
                (by_reciprocal(&mut exprs, x, divisor, is_signed, 0), exprs.binary_const(division, x, divisor));
            let multiple = exprs.binary_const(Op::Mul, quotient, divisor);
            assert_eq!(quotient, expected, "{division:?} {divisor}");
            assert_eq!(exprs.sub(x, multiple), exprs.binary_const(remainder, x, divisor), "{remainder:?} {divisor}");
            for error in [-1, 3] {
                assert_ne!(
                    by_reciprocal(&mut exprs, x, divisor, is_signed, error),
                    expected,
                    "{divisor}, off by {error}"
                );
            }
        }
    }
}

//! SMT-LIB text. It depends on structure alone, so equal queries read the same wherever they were made.

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use crate::float::{default_nan, fraction_bits, quiet_bit};
use crate::{ExprId, Exprs, Node, Op};

impl Exprs {
    /// Declares the variables and asserts each condition. Floats need z3's `fp.to_ieee_bv`; all else is QF_BV.
    pub fn smtlib(&self, conditions: &[ExprId]) -> String {
        let wanted: Vec<_> = conditions.iter().map(|&condition| (condition, true)).collect();
        self.smtlib_within(&wanted, usize::MAX).expect("no text is that long")
    }

    /// The same for conditions that must each be true or false. `None` if it takes more than `max_bytes`, as it soon
    /// does where a table is read in a loop: each read spells out the table.
    pub fn smtlib_within(&self, wanted: &[(ExprId, bool)], max_bytes: usize) -> Option<String> {
        let conditions = &wanted.iter().map(|&(condition, _)| condition).collect::<Vec<_>>();
        let mut printer = Printer { exprs: self, names: HashMap::default(), definitions: 0, text: String::new() };
        for var in self.vars(conditions) {
            printer.text += &format!("(declare-const {var} (_ BitVec {}))\n", self.var_width(var));
        }
        // One assertion with nested bindings, because z3 expands `define-fun` anew at every use.
        printer.text += "(assert\n";
        for id in self.post_order(conditions) {
            printer.name(id);
            if printer.text.len() > max_bytes {
                return None;
            }
        }
        let Printer { names, definitions, mut text, .. } = printer;
        text += "(and true";
        for (condition, value) in wanted {
            text += &format!(" (= {} #b{})", names[condition], u8::from(*value));
        }
        Some(text + &")".repeat(definitions + 2) + "\n").filter(|text| text.len() <= max_bytes)
    }
}

struct Printer<'a> {
    exprs: &'a Exprs,
    names: HashMap<ExprId, String, FxBuildHasher>,
    definitions: usize,
    text: String,
}

fn literal(value: u128, width: u32) -> String {
    format!("(_ bv{value} {width})")
}

fn bit(condition: String) -> String {
    format!("(ite {condition} #b1 #b0)")
}

fn to_fp(width: u32) -> String {
    format!("(_ to_fp {} {})", width - fraction_bits(width) - 1, fraction_bits(width) + 1)
}

impl Printer<'_> {
    fn name(&mut self, id: ExprId) {
        let node = self.exprs.node(id);
        let name = match (self.exprs.as_const(id), self.exprs.as_var(id)) {
            (Some(value), _) => literal(value, node.width()),
            (_, Some(var)) => var.to_string(),
            _ if matches!(node.op, Op::Array | Op::Store) => return,
            _ => {
                let (name, term) = (format!("t{}", self.definitions), self.term(&node));
                self.definitions += 1;
                self.text += &format!("(let (({name} {term}))\n");
                name
            }
        };
        self.names.insert(id, name);
    }

    fn term(&self, node: &Node) -> String {
        let operand = |position: usize| node.operands().get(position).and_then(|id| self.names.get(id));
        let [a, b, c] = [0, 1, 2].map(|position| operand(position).map_or("", String::as_str));
        let (width, from) = (node.width(), node.operand_width());
        let bit_at = |position| format!("((_ extract {position} {position}) {a})");
        let first_set = |positions: &mut dyn Iterator<Item = u32>| {
            let test = |(count, at)| format!("(ite (= {} #b1) {} ", bit_at(at), literal(count as u128, width));
            positions.enumerate().map(test).collect::<String>()
                + &literal(width.into(), width)
                + &")".repeat(width as usize)
        };
        let function = match node.op {
            Op::Extract => return format!("((_ extract {} {}) {a})", node.low_bit() + width - 1, node.low_bit()),
            Op::ZeroExtend => return format!("((_ zero_extend {}) {a})", width - from),
            Op::SignExtend => return format!("((_ sign_extend {}) {a})", width - from),
            Op::CountOnes => {
                let term = |at| format!(" ((_ zero_extend {}) {})", width - 1, bit_at(at));
                return format!("(bvadd {}{})", literal(0, width), (0..width).map(term).collect::<String>());
            }
            Op::LeadingZeros => return first_set(&mut (0..width).rev()),
            Op::TrailingZeros => return first_set(&mut (0..width)),
            Op::Eq => return bit(format!("(= {a} {b})")),
            Op::Ult => return bit(format!("(bvult {a} {b})")),
            Op::Slt => return bit(format!("(bvslt {a} {b})")),
            Op::Ite => return format!("(ite (= {a} #b1) {b} {c})"),
            Op::Select => return self.select(node.args[0], node.args[1]),
            Op::Add => "bvadd",
            Op::Sub => "bvsub",
            Op::Mul => "bvmul",
            Op::UDiv => "bvudiv",
            Op::URem => "bvurem",
            Op::SDiv => "bvsdiv",
            Op::SRem => "bvsrem",
            Op::And => "bvand",
            Op::Or => "bvor",
            Op::Xor => "bvxor",
            Op::Shl => "bvshl",
            Op::LShr => "bvlshr",
            Op::AShr => "bvashr",
            Op::Concat => "concat",
            _ => return float_term(node, a, b),
        };
        format!("({function} {a} {b})")
    }

    /// A chain of choices, in which a run of equal elements is one choice.
    fn select(&self, mut array: ExprId, index: ExprId) -> String {
        let (position, width) = (&self.names[&index], self.exprs.width(index));
        let mut choices = Vec::new();
        while let [older, at, value] = *self.exprs.node(array).operands() {
            choices.push(format!("(ite (= {position} {}) {} ", self.names[&at], self.names[&value]));
            array = older;
        }
        let elements = self.exprs.children(array);
        for (at, pair) in elements.windows(2).enumerate().filter(|(_, pair)| pair[0] != pair[1]) {
            choices.push(format!("(ite (bvule {position} {}) {} ", literal(at as u128, width), self.names[&pair[0]]));
        }
        choices.concat() + &self.names[&elements[elements.len() - 1]] + &")".repeat(choices.len())
    }
}

fn float_term(node: &Node, a: &str, b: &str) -> String {
    let (width, from) = (node.width(), node.operand_width());
    let (x, y) = (format!("({} {a})", to_fp(from)), format!("({} {b})", to_fp(from)));
    // SMT-LIB has a single NaN, so the bits that SSE gives one are spelt out.
    let encoded = |result: String| {
        format!("(ite (fp.isNaN {result}) {} (fp.to_ieee_bv {result}))", literal(default_nan(width).into(), width))
    };
    let unless_nan = |value: &str, bits: &str, rest: String| {
        format!("(ite (fp.isNaN {value}) (bvor {bits} {}) {rest})", literal(quiet_bit(width).into(), width))
    };
    let arithmetic = |name| unless_nan(&x, a, unless_nan(&y, b, encoded(format!("({name} RNE {x} {y})"))));
    let integer = |rounding| {
        let least = literal(1 << (width - 1), width);
        let (floor, whole) = (format!("({} RNE {least})", to_fp(from)), format!("(fp.roundToIntegral {rounding} {x})"));
        let fits = format!("(and (fp.geq {whole} {floor}) (fp.lt {whole} (fp.neg {floor})))");
        format!("(ite {fits} ((_ fp.to_sbv {width}) {rounding} {x}) {least})")
    };
    match node.op {
        Op::FloatAdd => arithmetic("fp.add"),
        Op::FloatSub => arithmetic("fp.sub"),
        Op::FloatMul => arithmetic("fp.mul"),
        Op::FloatDiv => arithmetic("fp.div"),
        Op::FloatSqrt => unless_nan(&x, a, encoded(format!("(fp.sqrt RNE {x})"))),
        Op::FloatEq => bit(format!("(fp.eq {x} {y})")),
        Op::FloatLt => bit(format!("(fp.lt {x} {y})")),
        Op::FloatFromInt => format!("(fp.to_ieee_bv ({} RNE ((_ sign_extend {}) {a})))", to_fp(width), 64 - from),
        Op::FloatFromFloat => encoded(format!("({} RNE {x})", to_fp(width))),
        Op::FloatTruncate => integer("RTZ"),
        Op::FloatRound => integer("RNE"),
        op => panic!("{op:?} is not a term"),
    }
}

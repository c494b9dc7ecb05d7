//! Vector instructions that only move bytes. Each says where every byte of its result comes from.

use super::{
    Lifter,
    vector::{Quarters, lane_width},
};
use crate::ir::{Kind, LaneOp, Op, Rare, Slot};

/// A byte of a slot. Those of `Slot::ZERO` give zeros.
type Byte = (Slot, usize);

const ZERO: Byte = (Slot::ZERO, 0);

fn byte(vector: Quarters, index: usize) -> Byte {
    (vector[index / 8], index % 8)
}

/// The bytes in the lanes that an instruction's last letter names.
fn lane_size(letter: &str) -> Option<usize> {
    lane_width(letter).map(|width| usize::from(width / 8))
}

impl Lifter<'_> {
    /// Most instructions treat each 16-byte half alone, hence `at / 16 * 16`.
    pub(super) fn shuffle(&mut self, name: &str) -> Option<()> {
        let control = usize::from(self.vector_immediate().unwrap_or(0));
        let choice = |lane: usize| control >> (2 * (lane % 4)) & 3;
        let has_control = self.vector_immediate().is_some();
        match name {
            "pshufd" | "permilps" if has_control => self.rearrange(|at| at / 16 * 16 + 4 * choice(at / 4) + at % 4),
            "permilpd" if has_control => self.rearrange(|at| at / 16 * 16 + 8 * (control >> (at / 8) & 1) + at % 8),
            "permq" | "permpd" => self.rearrange(|at| 8 * choice(at / 8) + at % 8),
            "pshuflw" | "pshufhw" => {
                let shuffled = usize::from(name == "pshufhw");
                self.rearrange(|at| if at / 8 % 2 == shuffled { at / 8 * 8 + 2 * choice(at / 2) + at % 2 } else { at });
            }
            "movddup" => self.rearrange(|at| at & !8),
            "movsldup" => self.rearrange(|at| at & !4),
            "movshdup" => self.rearrange(|at| at | 4),
            "pbroadcastb" => self.rearrange(|_| 0),
            "pbroadcastw" => self.rearrange(|at| at % 2),
            "pbroadcastd" | "broadcastss" => self.rearrange(|at| at % 4),
            "pbroadcastq" | "broadcastsd" => self.rearrange(|at| at % 8),
            "broadcasti128" | "broadcastf128" => self.rearrange(|at| at % 16),
            "extracti128" | "extractf128" => self.rearrange(|at| control % 2 * 16 + at % 16),
            "movlps" | "movlpd" if self.is_memory(0) => self.rearrange(|at| at),
            "movhps" | "movhpd" if self.is_memory(0) => self.rearrange(|at| at % 8 + 8),
            "pslldq" | "psrldq" => {
                let source = self.last_source();
                self.gather(|at| {
                    let from = if name == "psrldq" { at % 16 + control } else { (at % 16).wrapping_sub(control) };
                    if from < 16 { byte(source, at / 16 * 16 + from) } else { ZERO }
                });
            }
            "pextrb" | "pextrw" | "pextrd" | "pextrq" | "extractps" => {
                let (size, source) = (lane_size(&name[5..]).unwrap_or(4), self.last_source());
                self.gather(|at| if at < size { byte(source, control * size % 16 + at) } else { ZERO });
            }
            _ => return self.merge_family(name, control).or_else(|| self.resize_lanes(name)),
        }
        Some(())
    }

    /// In these, a source index of 32 or more names a byte of the second source.
    fn merge_family(&mut self, name: &str, control: usize) -> Option<()> {
        let second_if = |second: bool, index: usize| Some(index + 32 * usize::from(second));
        match name {
            "movss" => self.merge(|at| second_if(at < 4, at)),
            "movsd" | "movlps" | "movlpd" => self.merge(|at| second_if(at < 8, at)),
            "movhps" | "movhpd" | "movlhps" => self.merge(|at| second_if(at >= 8, at % 8)),
            "movhlps" => self.merge(|at| second_if(at < 8, at | 8)),
            "shufps" => {
                self.merge(|at| second_if(at % 16 >= 8, at / 16 * 16 + 4 * (control >> (at % 16 / 4 * 2) & 3) + at % 4))
            }
            "shufpd" => self.merge(|at| second_if(at % 16 >= 8, at / 16 * 16 + 8 * (control >> (at / 8) & 1) + at % 8)),
            "pblendw" => self.merge(|at| second_if(control >> (at % 16 / 2) & 1 == 1, at)),
            "pblendd" | "blendps" => self.merge(|at| second_if(control >> (at / 4) & 1 == 1, at)),
            "blendpd" => self.merge(|at| second_if(control >> (at / 8) & 1 == 1, at)),
            "palignr" => self.merge(|at| {
                let from = at % 16 + control;
                second_if(from < 16, at / 16 * 16 + from % 16).filter(|_| from < 32)
            }),
            "perm2i128" | "perm2f128" => self.merge(|at| {
                let field = control >> (at / 16 * 4);
                (field & 8 == 0).then_some(field % 4 * 16 + at % 16)
            }),
            "inserti128" | "insertf128" => {
                self.merge(|at| Some(if at / 16 == control % 2 { 32 + at % 16 } else { at }))
            }
            "pinsrb" | "pinsrw" | "pinsrd" | "pinsrq" => {
                let size = lane_size(&name[5..])?;
                self.merge(|at| Some(if at / size == control % (16 / size) { 32 + at % size } else { at }));
            }
            "insertps" => {
                let source = if self.has_memory() { 0 } else { control >> 6 };
                self.merge(|at| {
                    let from = if at / 4 == control >> 4 & 3 { 32 + 4 * source + at % 4 } else { at };
                    (control >> (at / 4) & 1 == 0).then_some(from)
                });
            }
            "permd" | "permps" => self.permute_across_halves(),
            "pshufb" => {
                let (table, names) = self.sources();
                let result = self.build(|lifter, index| {
                    let (a, b, c) = (table[index & !1], table[index | 1], names[index]);
                    lifter.value(Op { a, b, c, ..Op::new(Kind::Rare(Rare::Shuffle), 64) })
                });
                self.write_vector(result);
            }
            _ => {
                let (side, kind) = name.trim_start_matches('p').strip_prefix("unpck")?.split_at(1);
                let size = match kind {
                    "ps" => 4,
                    "pd" => 8,
                    _ => lane_size(&kind[..1])?,
                };
                let start = if side == "h" { 8 } else { 0 };
                self.merge(|at| {
                    second_if(at / size % 2 == 1, at / 16 * 16 + start + at % 16 / (2 * size) * size + at % size)
                });
            }
        }
        Some(())
    }

    fn permute_across_halves(&mut self) {
        const BOTH_LANES: u64 = 1 << 32 | 1;
        let (lanes, table) = self.sources();
        let result = self.build(|lifter, index| {
            // Each byte's place in the table. A name with its top bit set gives zero, so one half at a time answers.
            let names = lifter.binary(Kind::And, 64, lanes[index], 7 * BOTH_LANES);
            lifter.update(Kind::Mul, names, 0x0404_0404);
            lifter.update(Kind::Add, names, 0x7372_7170 * BOTH_LANES);
            let shuffle = Op { c: names, ..Op::new(Kind::Rare(Rare::Shuffle), 64) };
            let low = lifter.value(Op { a: table[0], b: table[1], ..shuffle });
            lifter.update(Kind::Xor, names, 0x8080_8080 * BOTH_LANES);
            let high = lifter.value(Op { a: table[2], b: table[3], ..shuffle });
            lifter.binary(Kind::Or, 64, low, high)
        });
        self.write_vector(result);
    }

    /// Widening and narrowing of lanes.
    fn resize_lanes(&mut self, name: &str) -> Option<()> {
        let letters = |from: usize| lane_size(name.get(from..from + 1)?);
        match name.get(..6)? {
            "pmovzx" | "pmovsx" => {
                let (narrow, wide, source) = (letters(6)?, letters(7)?, self.last_source());
                // To extend a sign, the bytes go to the top of their lane and are shifted down.
                let gap = if name.starts_with("pmovsx") { wide - narrow } else { 0 };
                let from = |at: usize| {
                    (at % wide).checked_sub(gap).filter(|&part| part < narrow).map(|part| at / wide * narrow + part)
                };
                let mut result = self.gathered(|at| from(at).map_or(ZERO, |index| byte(source, index)));
                if gap > 0 {
                    let (wide, gap) = (8 * wide as u8, 8 * gap as u8);
                    result = self.build(|lifter, index| lifter.shift_lanes(LaneOp::Sar, wide, result[index], gap));
                }
                self.write_vector(result);
            }
            "packss" | "packus" => {
                let (wide, (first, second)) = (letters(6)?, self.sources());
                let clamp = if name.starts_with("packss") { LaneOp::ClampSigned } else { LaneOp::ClampUnsigned };
                let clamp = Op { detail: 8 * wide as u8, ..Op::new(Kind::Lanes(clamp), 64) };
                let clamped = [first, second]
                    .map(|source| self.build(|lifter, index| lifter.value(Op { a: source[index], ..clamp })));
                let narrow = wide / 2;
                self.gather(|at| byte(clamped[at / 8 % 2], at / 16 * 16 + at % 8 / narrow * wide + at % narrow));
            }
            _ => return None,
        }
        Some(())
    }

    fn rearrange(&mut self, from: impl Fn(usize) -> usize) {
        let source = self.last_source();
        self.gather(|at| byte(source, from(at)));
    }

    fn merge(&mut self, from: impl Fn(usize) -> Option<usize>) {
        let (first, second) = self.sources();
        self.gather(|at| from(at).map_or(ZERO, |index| byte([first, second][index / 32], index % 32)));
    }

    fn gather(&mut self, from: impl Fn(usize) -> Byte) {
        let result = self.gathered(from);
        self.write_vector(result);
    }

    fn gathered(&mut self, from: impl Fn(usize) -> Byte) -> Quarters {
        self.build(|lifter, index| lifter.quarter_of(std::array::from_fn(|at| from(8 * index + at))))
    }

    fn quarter_of(&mut self, bytes: [Byte; 8]) -> Slot {
        if (0..8).all(|at| bytes[at] == (bytes[0].0, at)) {
            return self.binary(Kind::Move, 64, Slot::ZERO, bytes[0].0);
        }
        let mut slots: Vec<Slot> = Vec::new();
        for (slot, _) in bytes {
            if slot != Slot::ZERO && !slots.contains(&slot) {
                slots.push(slot);
            }
        }
        // Each step keeps what earlier ones have placed, and adds the bytes of one more slot.
        slots.into_iter().fold(Slot::ZERO, |placed, slot| {
            let names = std::array::from_fn(|at| if bytes[at].0 == slot { 8 + bytes[at].1 as u8 } else { at as u8 });
            self.value(Op {
                a: placed,
                b: slot,
                imm: u64::from_le_bytes(names),
                ..Op::new(Kind::Rare(Rare::Permute), 64)
            })
        })
    }
}

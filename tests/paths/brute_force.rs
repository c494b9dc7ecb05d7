//! Random functions with aliased reads and writes. Each returns a number that spells its path, so running it on every
//! input gives the set of feasible paths.

use std::collections::BTreeSet;

use spandrel_core::random::Random;

use crate::search::Search;
use crate::support::Scene;

/// All values and indices are 0, 1 or 2.
const ALL_INPUTS: &str = r#"
#include <stdio.h>
#include "random.c"
int main(void) {
    for (int number = 0; number < 6561; number++) {
        int digits[8];
        for (int at = 0, rest = number; at < 8; at++, rest /= 3) digits[at] = rest % 3;
        unsigned char b[3] = {digits[3], digits[4], digits[5]};
        printf("%ld\n", f(digits, b, digits[6], digits[7]));
    }
}
"#;
const ARRAYS: [&str; 5] = ["a", "b", "local", "global", "p"];
/// Each adds a digit to the result, which must stay exact in JSON.
const MAX_BRANCHES: u32 = 12;

struct Generator {
    random: Random,
    branches: u32,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.below(choices.len())]
    }

    fn place(&mut self, depth: u32) -> String {
        format!("{}[{}]", self.pick(&ARRAYS), self.value(depth))
    }

    fn value(&mut self, depth: u32) -> String {
        match self.random.below(if depth == 0 { 1 } else { 8 }) {
            0 | 1 => self.pick(&["i", "j", "i", "j", "0", "1", "2"]).into(),
            2 => format!("({} + {}) % 3", self.value(depth - 1), self.value(depth - 1)),
            3 => format!("(2 - {})", self.value(depth - 1)),
            _ => self.place(depth - 1),
        }
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.random.below(8) {
            0..4 if depth > 0 && self.branches < MAX_BRANCHES => {
                self.branches += 1;
                let condition = format!("{} {} {}", self.value(3), self.pick(&["==", "!=", "<", ">="]), self.value(2));
                let (then, otherwise) = (self.statement(depth - 1), self.statement(depth - 1));
                format!(
                    "if ({condition}) {{ path = 3 * path + 1; {then} }} else {{ path = 3 * path + 2; {otherwise} }}"
                )
            }
            4 => format!("{} = {};", self.pick(&["i", "j"]), self.value(2)),
            5 => format!("p = choices[{}];", self.value(1)),
            _ => format!("{} = {};", self.place(2), self.value(2)),
        }
    }
}

fn function(seed: u64) -> String {
    let mut generator = Generator { random: Random::new(seed, 0), branches: 0 };
    let body: Vec<String> = (0..8).map(|_| generator.statement(2)).collect();
    format!(
        "short global[3];\nlong f(int *a, unsigned char *b, int i, int j) {{\n\
         int local[3] = {{2, 0, 1}}, other[3] = {{1, 1, 0}}, *choices[3] = {{a, local, other}}, *p = a;\n\
         long path = 0;\nglobal[0] = 1, global[1] = 2, global[2] = 2;\n{}\nreturn path;\n}}\n",
        body.join("\n")
    )
}

#[test]
fn the_paths_are_those_that_all_inputs_take() {
    let seeds = std::env::var("SPANDREL_SEEDS").map_or(24, |count| count.parse().unwrap());
    let mut paths = 0;
    for seed in 0..seeds {
        let (scene, source) = (Scene::new(), function(seed));
        println!("seed {seed}:\n{source}");
        scene.write("random.c", &source);
        scene.write("all.c", ALL_INPUTS);
        let printed = scene.shell("cc all.c && ./a.out").exits(0).stdout;
        let expected: BTreeSet<i64> = printed.lines().map(|line| line.parse().unwrap()).collect();
        let ranges = "--range a=0..2 --range b=0..2 --range i=0..2 --range j=0..2";
        let search = Search::within(scene, &format!("random.c --function f --array a=3 --array b=3 {ranges}"), 0);
        assert_eq!(search.results(), expected);
        paths += search.completes_with(expected.len()).tests.len() as u64;
    }
    assert!(paths > 10 * seeds, "the functions are too simple: {paths} paths");
}

//! Hashes, parses, sorts and prints the words of its input, and unwinds once.

use std::collections::HashMap;

fn main() {
    let text = std::io::read_to_string(std::io::stdin()).unwrap();
    let values: HashMap<&str, f64> = text.split_whitespace().map(|word| (word, word.parse().unwrap_or(0.5))).collect();
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(|left, right| left.1.total_cmp(&right.1));
    println!("{sorted:?} {:e}", sorted.iter().map(|(word, value)| value.atan() * word.len() as f64).sum::<f64>());
    println!("{:?}", std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(sorted.len()))).is_err());
}

//! Prints the account with the number on stdin. Both of its panics are inlined into `main`.

#[inline(always)]
fn number(text: &str) -> usize {
    text.trim().parse().unwrap()
}

#[inline(always)]
fn account(number: usize) -> &'static str {
    ["cash", "stock"][number]
}

fn main() {
    let text = std::io::read_to_string(std::io::stdin()).unwrap_or_default();
    println!("{}", account(number(&text)));
}

use std::io::Read;

#[inline(never)]
#[unsafe(no_mangle)]
pub fn check(bytes: &[u8; 8]) {
    assert!(u64::from_le_bytes(*bytes) != 0x21c0_ffee_5ca1_ab1e);
}

fn main() {
    let mut bytes = [0; 8];
    if std::io::stdin().read_exact(&mut bytes).is_ok() {
        check(std::hint::black_box(&bytes));
    }
}

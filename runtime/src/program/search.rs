//! Finding and replacing bytes in what a program has put out.

use memchr::memmem;

pub(crate) fn contains(bytes: &[u8], wanted: &[u8]) -> bool {
    !wanted.is_empty() && memmem::find(bytes, wanted).is_some()
}

/// `new` may hold `old`, as `/x/app.old` does `/x/app`: where it stands already, it stays.
pub(crate) fn replaced(mut bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    if !contains(bytes, old) {
        return bytes.to_vec();
    }
    let longer_first = if old.len() > new.len() { [old, new] } else { [new, old] };
    let mut result = Vec::with_capacity(bytes.len());
    while let Some((first, rest)) = bytes.split_first() {
        match longer_first.iter().find_map(|name| bytes.strip_prefix(*name).filter(|_| !name.is_empty())) {
            Some(after) => {
                result.extend(new);
                bytes = after;
            }
            None => {
                result.push(*first);
                bytes = rest;
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::replaced;

    #[test]
    fn a_path_is_replaced_whichever_name_begins_with_the_other() {
        assert_eq!(replaced(b"/x/app.old, /x/app", b"/x/app", b"/x/app.old"), b"/x/app.old, /x/app.old");
        assert_eq!(replaced(b"/x/app.new, /x/app", b"/x/app.new", b"/x/app"), b"/x/app, /x/app");
    }
}

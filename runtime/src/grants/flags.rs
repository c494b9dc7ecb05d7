//! Which command lines of a compiler need no grant.

use spandrel_core::paths::Request;

/// They only say what the source means and what it links to.
const HARMLESS_STARTS: [&str; 7] = ["-D", "-U", "-I", "-O", "-std=", "-l", "-pthread"];

/// Whether `cc` can do no more with this request than compile it.
pub(super) fn are_harmless(request: &Request) -> bool {
    // The compiler reads more flags from `@FILE`, also where that is a flag's value or the last part of a path.
    let mut words = [&request.directory].into_iter().chain(&request.files);
    let has_response_file = words.any(|path| path.contains("/@") || path.starts_with('@'));
    let is_harmless = |flag: &String| {
        // Alone, `-D` would take the next word for its value.
        let takes_next = ["-D", "-U", "-I", "-l"].contains(&flag.as_str());
        HARMLESS_STARTS.iter().any(|start| flag.starts_with(start)) && !takes_next && !flag.contains('@')
    };
    // Behind an absolute directory, no file's name can pass for a flag.
    request.directory.starts_with('/')
        && !has_response_file
        && request.compile_commands.is_none()
        && request.flags.iter().all(is_harmless)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_harmless(directory: &str, file: &str, flags: &str) -> bool {
        let flags = flags.split_whitespace().map(String::from).collect();
        are_harmless(&Request { directory: directory.into(), files: vec![file.into()], flags, ..Request::default() })
    }

    #[test]
    fn only_flags_that_start_nothing_are_harmless() {
        assert!(is_harmless("/src", "a.c", "") && is_harmless("/src", "a.c", "-DN=5 -Iinclude -O2 -std=c99 -lm"));
        for flags in ["-wrapper x", "-fplugin=x.so", "-Bbin", "@more", "-I@more", "-D -O2", "-Wl,-plugin,x", "-o x"] {
            assert!(!is_harmless("/src", "a.c", flags), "{flags}");
        }
        assert!(!is_harmless("", "-Bbin", "") && !is_harmless("/src", "sub/@more.c", ""));
    }
}

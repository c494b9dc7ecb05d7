//! What becomes of each flag of a project's compile command. Those that say what the source means are kept. The rest
//! may be for another compiler or processor, write files or load code, so none of them reaches our compiler.

use std::path::Path;

/// The value may be the next word, or follow at once.
const KEPT_WITH_VALUE: &str = "-D -U -I -include -imacros -isystem -iquote -idirafter -iprefix -iwithprefixbefore
    -iwithprefix --include --imacros --define-macro --undefine-macro --include-directory";
/// Here and below, `*` stands for any end.
const KEPT: &str = "-ansi -std=* --std=* -pthread -trigraphs -fsigned-char -funsigned-char -fno-signed-char
    -fno-unsigned-char -fshort-enums -fshort-wchar -fwrapv -ftrapv -fcommon -ffreestanding -fno-builtin* -fpack-struct*
    -fms-extensions -mms-bitfields -fgnu89-inline -fno-strict-aliasing -funsigned-bitfields -fsingle-precision-constant
    -ffast-math -ffinite-math-only -finput-charset=* -fexec-charset=*";
/// Each undoes one of those, and else asks for what holds anyway.
const UNDOING: &str = "-fno-short-enums -fno-wrapv -fno-fast-math -fbuiltin";
const IGNORED_WITH_NEXT: &str = "-o -MF -MT -MQ -MJ -Xlinker -Xassembler -mllvm --param -L -l -T -u -z";
/// They choose warnings, output files, optimisations, instrumentation and linking, but not what the source means.
const IGNORED: &str = "-- -c -S -v -w -W* -O* -g* -M* -o* -L* -l* -T* -pedantic* -pipe -Q* -pg -save-temps* --param*
    --coverage -shared -static* -pie -no-pie -rdynamic -nostdlib -nostartfiles -m64 -march=x86-64 -msse -msse2
    -mfpmath=sse -mtune=* -mred-zone -momit-* -mcmodel=* -fPIC -fpic -fPIE -fpie -fplt -flto* -ffat-lto-objects
    -fcommon -fvisibility* -fsemantic-interposition -ffunction-sections -fdata-sections -fomit-frame-pointer -fstack-*
    -fcf-protection* -fexceptions -funwind-tables -fasynchronous-unwind-tables -fdiagnostics-* -fcolor-diagnostics
    -fansi-escape-codes -fmessage-length=* -fmax-errors=* -ferror-limit=* -fdebug-* -ffile-prefix-map=*
    -fmacro-prefix-map=* -fprofile-* -fcoverage-* -ftest-coverage -fsanitize* -finline* -funroll-* -ftree-* -fipa-*
    -falign-* -fmerge-* -fstrict-* -fdelete-null-pointer-checks -foptimize-* -fjump-tables -fident -fuse-ld=* -fpch-*
    -frecord-* -fdump-* -fanalyzer -fhosted -fsigned-bitfields";
const LAUNCHERS: &str = "ccache sccache distcc icecc buildcache";
const HOST_COMPILERS: &str = "cc cc-* c++ c89* c99* gcc* g++* clang clang-1* clang-2* clang-3* clang++* icc icx tcc
    musl-* afl-* mpicc";
const OTHER_TARGETS: &str = "-m16 -m32 -mx32 -mcpu=* -mthumb* -marm -mmcu=* -mfloat-abi=* -mfpu=* -mabi=* -march=arm*
    -march=rv* -march=mips* -mbig-endian -arch";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct LeftOut {
    /// The word that shows that the command is for another processor or system.
    pub(super) target: Option<String>,
    /// Flags that may or may not change what the source means.
    pub(super) unknown: Vec<String>,
    /// Flags that do, and that cannot be passed on.
    pub(super) needed: Vec<String>,
}

fn is_among(word: &str, patterns: &str) -> bool {
    let matches = |pattern: &str| pattern.strip_suffix('*').map_or(word == pattern, |start| word.starts_with(start));
    patterns.split_whitespace().any(matches)
}

fn is_host(triple: &str) -> bool {
    triple.starts_with("x86_64-") && triple.contains("linux") && !triple.contains("x32")
}

/// Puts the flags that are addressed to one stage of the compiler among the others.
fn unwrap(words: &[String]) -> Vec<&str> {
    let words = words.iter().filter(|word| !is_among(word, "-Xclang -Xpreprocessor"));
    words
        .flat_map(|word| word.strip_prefix("-Wp,").map_or(vec![word.as_str()], |list| list.split(',').collect()))
        .collect()
}

/// The flags to keep of a command, and what is to be said of the others.
pub(super) fn sort(command: &[String]) -> (Vec<String>, LeftOut) {
    let (mut kept, mut left_out, mut precompiled) = (Vec::<String>::new(), LeftOut::default(), None);
    let mut words = unwrap(command).into_iter();
    let mut programs =
        words.by_ref().map(|word| Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word));
    let compiler = programs.find(|name| !is_among(name, LAUNCHERS));
    left_out.target = compiler.filter(|name| !is_host(name) && !is_among(name, HOST_COMPILERS)).map(String::from);
    while let Some(word) = words.next() {
        let opposite = if word.contains("no-") { word.replacen("no-", "", 1) } else { word.replacen("-f", "-fno-", 1) };
        match word {
            "-include-pch" => precompiled = words.next(),
            "-target" | "--target" => {
                left_out.target =
                    words.next().filter(|it| !is_host(it)).map(|it| format!("{word} {it}")).or(left_out.target);
            }
            _ if word.starts_with("-x") => {
                let language = if word == "-x" { words.next().unwrap_or_default() } else { &word[2..] };
                left_out.needed.extend((!is_among(language, "c none assembler*")).then(|| format!("-x {language}")));
            }
            _ if is_among(word, KEPT_WITH_VALUE) => {
                kept.extend([word].into_iter().chain(words.next()).map(String::from))
            }
            _ if is_among(word, KEPT) || KEPT_WITH_VALUE.split_whitespace().any(|start| word.starts_with(start)) => {
                kept.push(word.into());
            }
            _ if is_among(word, UNDOING) => kept.retain(|flag| *flag != opposite),
            _ if is_among(word, IGNORED_WITH_NEXT) => drop(words.next()),
            _ if word.strip_prefix("--target=").is_some_and(is_host) => {}
            _ if word.starts_with("--target=") || is_among(word, OTHER_TARGETS) => {
                left_out.target.get_or_insert_with(|| word.into());
            }
            _ if !word.starts_with('-') || is_among(word, IGNORED) || is_among(&opposite, IGNORED) => {}
            _ => left_out.unknown.push(word.into()),
        }
    }
    // CMake names the header itself too.
    if let Some(precompiled) = precompiled.filter(|_| !kept.iter().any(|flag| is_among(flag, "-include* --include*"))) {
        left_out.needed.push(format!("-include-pch {precompiled}"));
    }
    if left_out.target.is_some() {
        left_out.unknown.retain(|flag| !is_among(flag, "-m* -specs* --specs*"));
    }
    (kept, left_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_kept_ignored_or_named() {
        // The command; then what is kept, the target, and what is unknown or needed.
        for (command, expected) in [
            ("ccache /usr/bin/gcc-12 -O2 -g3 -Wall -D A -Iinc -fno-plt -MF -Dx.d -o x.o -c x.c", "-D A -Iinc|||"),
            ("cc -Wp,-U,A,-DB=1 -Xpreprocessor -DC -Wp,-MMD,x.d -Wl,-DX", "-U A -DB=1 -DC|||"),
            ("clang -Xclang -include-pch -Xclang p.pch -Xclang -include -Xclang p.h", "-include p.h|||"),
            ("clang -include-pch p.pch -xc++ -x c", "|||-x c++ -include-pch p.pch"),
            (
                "cc -fpack-struct=2 -fshort-enums -fno-short-enums -fno-signed-char",
                "-fpack-struct=2 -fno-signed-char|||",
            ),
            ("x86_64-linux-gnu-gcc -mavx2 -fplugin=x.so --sysroot /s", "||-mavx2 -fplugin=x.so --sysroot|"),
            ("arm-none-eabi-gcc -mthumb -mlittle-endian --specs=nano.specs", "|arm-none-eabi-gcc||"),
            ("clang-17 --target=riscv32", "|--target=riscv32||"),
            ("clang -target avr", "|-target avr||"),
            ("clang --target=x86_64-pc-linux-gnu", "|||"),
            ("cc -m32", "|-m32||"),
        ] {
            let (kept, LeftOut { target, unknown, needed }) = sort(&shlex::split(command).unwrap());
            let parts = [kept.join(" "), target.unwrap_or_default(), unknown.join(" "), needed.join(" ")];
            assert_eq!(parts.join("|"), expected, "{command}");
        }
    }
}

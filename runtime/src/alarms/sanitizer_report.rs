//! Reading what a sanitizer prints.

use spandrel_core::subject::DRIVER;

use super::finding::UNDEFINED_BEHAVIOUR;

const REPORT_LINES: usize = 60;
const MAX_REPORTS: usize = 256;

/// A module's file name and an offset.
pub(super) type Place = (String, u64);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Report {
    pub name: String,
    pub explanation: Vec<String>,
    pub frames: Vec<Place>,
    pub allocated: Vec<Place>,
    pub freed: Vec<Place>,
    pub text: String,
}

impl Report {
    pub(super) fn parse_all(stderr: &str) -> Vec<Report> {
        let lines: Vec<&str> = stderr.lines().collect();
        lines.chunk_by(|_, next| headline(next).is_none()).filter_map(Report::parse).take(MAX_REPORTS).collect()
    }

    fn parse(lines: &[&str]) -> Option<Report> {
        let (name, headline) = headline(lines.first()?)?;
        let lines: Vec<&str> = lines.iter().copied().take_while(|line| !line.starts_with("Shadow ")).collect();
        let stack_after = |heading: &str| {
            let rest = lines.iter().skip_while(|line| !line.contains(heading)).skip_while(|line| place(line).is_none());
            rest.map_while(|line| place(line)).collect()
        };
        let is_telling = |line: &&&str| {
            line.starts_with("READ ")
                || line.starts_with("WRITE ")
                || line.contains(" is located ")
                || line.contains("<==")
        };
        let details = lines.iter().filter(is_telling).map(|line| line.trim().to_owned());
        // AddressSanitizer's summary has the short name, where its headline may have a phrase.
        let summarised =
            lines.iter().find_map(|line| line.strip_prefix("SUMMARY: AddressSanitizer: ")?.split(' ').next());
        Some(Report {
            name: summarised.map_or(name, String::from),
            explanation: [headline].into_iter().chain(details).collect(),
            frames: stack_after(""),
            allocated: stack_after("allocated by thread"),
            freed: stack_after("freed by thread"),
            text: lines[..lines.len().min(REPORT_LINES)].join("\n"),
        })
    }
}

/// A short name and a sentence, if a report begins in this line.
fn headline(line: &str) -> Option<(String, String)> {
    if let Some((_, words)) = line.split_once(": runtime error: ") {
        return Some((UNDEFINED_BEHAVIOUR.into(), format!("UndefinedBehaviorSanitizer reports: {words}.")));
    }
    let (_, finding) = line.split_once("==ERROR: ").or_else(|| line.split_once("==WARNING: "))?;
    let (tool, words) = finding.split_once(": ").filter(|(tool, _)| tool.ends_with("Sanitizer"))?;
    let name = words.split([' ', ':']).next()?;
    let is_limit = ["out", "requested", "allocator", "failed", "hard"].contains(&name);
    (!is_limit).then(|| (name.into(), format!("{tool} reports: {}.", words.split(" on ").next().unwrap_or(words))))
}

/// From a line such as `#1 0x55555555523a  (/tmp/program+0x123a)`.
fn place(line: &str) -> Option<Place> {
    let (_, rest) = line.trim_start().strip_prefix('#')?.split_once(" (")?;
    let Some((path, offset)) = rest.rsplit_once("+0x") else { return Some(("?".into(), 0)) };
    let offset = u64::from_str_radix(offset.split(')').next()?, 16).ok()?;
    let is_driver = path.starts_with("/proc/self/fd/") || path.contains(DRIVER);
    Some((if is_driver { DRIVER } else { path.rsplit('/').next()? }.into(), offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stack_of_a_report_is_read() {
        let stderr = "noise\n==7==ERROR: AddressSanitizer: attempting double-free on 0x6020 in thread T0:\n\
            \x20   #0 0x7ff1  (/lib/libasan.so.8+0xb76a8)\n    #1 0x5551  (/a (b)/app+0x11c4) (BuildId: 01ab)\n\n\
            0x6020 is located 0 bytes inside of 3-byte region [0x6020,0x6023)\nfreed by thread T0 here:\n\
            \x20   #0 0x5552  (/app+0x11b8)\n\npreviously allocated by thread T0 here:\n    #0 0x5553  (/app+0x11a0)\n\n\
            SUMMARY: AddressSanitizer: double-free (/lib/libasan.so.8+0xb76a8)\n";
        let [report] = Report::parse_all(stderr).try_into().unwrap();
        assert_eq!(report.name, "double-free");
        assert_eq!(report.frames, [("libasan.so.8".into(), 0xb76a8), ("app".into(), 0x11c4)]);
        assert_eq!((report.freed, report.allocated), (vec![("app".into(), 0x11b8)], vec![("app".into(), 0x11a0)]));
        assert!(report.explanation[1].contains("3-byte region"));
    }

    #[test]
    fn running_out_of_memory_is_no_finding() {
        assert_eq!(
            Report::parse_all("==7==ERROR: AddressSanitizer: out of memory: allocator is trying to allocate"),
            []
        );
    }
}

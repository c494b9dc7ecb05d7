//! Numbers as people and JSON readers need them.

use std::time::Duration;

use serde_json::Value;

/// Such as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Rounded down, so that 100% means all.
pub(crate) fn percent(part: u64, whole: u64) -> String {
    let permille = u128::from(part) * 1000 / u128::from(whole.max(1));
    format!("{}.{}%", permille / 10, permille % 10)
}

/// The two largest units, such as `2h 5m`.
pub(crate) fn short_duration(time: Duration) -> String {
    let seconds = time.as_secs();
    let (large, small) = match seconds {
        0..10 => return format!("{}s", (time.as_millis() / 100) as f64 / 10.0),
        10..60 => return format!("{seconds}s"),
        60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
        3600..86_400 => ((seconds / 3600, 'h'), (seconds / 60 % 60, 'm')),
        _ => ((seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h')),
    };
    if small.0 == 0 {
        format!("{}{}", large.0, large.1)
    } else {
        format!("{}{} {}{}", large.0, large.1, small.0, small.1)
    }
}

/// Many JSON readers keep numbers as doubles, so one beyond 2^53 goes as a string.
pub(crate) fn json_integer(number: impl Into<i128>) -> Value {
    let number = number.into();
    if number.unsigned_abs() <= 1 << 53 { Value::from(number as i64) } else { Value::from(number.to_string()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_plainly() {
        assert_eq!([grouped(999), grouped(1_002_030)], ["999", "1,002,030"]);
        assert_eq!([percent(9999, 10_000), percent(0, 0)], ["99.9%", "0.0%"]);
        let times =
            [0, 1550, 59_999, 600_000, 7_500_000, 90_000_000].map(|ms| short_duration(Duration::from_millis(ms)));
        assert_eq!(times, ["0s", "1.5s", "59s", "10m", "2h 5m", "1d 1h"]);
    }

    #[test]
    fn integers_that_a_double_would_round_are_strings() {
        assert_eq!(json_integer(1u64 << 53), Value::from(1u64 << 53));
        assert_eq!(json_integer(-(1i64 << 53) - 1), Value::from("-9007199254740993"));
    }
}

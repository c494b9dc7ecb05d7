//! Numbers as people read them.

use std::time::Duration;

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
}

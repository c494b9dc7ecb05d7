//! Parsers for the values that options take.

use std::time::Duration;

const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// A duration whose bare number is seconds.
pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    duration(text, 1.0)
}

/// A duration whose bare number is milliseconds.
pub(crate) fn milliseconds(text: &str) -> Result<Duration, String> {
    duration(text, 0.001)
}

fn duration(text: &str, bare_unit_seconds: f64) -> Result<Duration, String> {
    let duration = match text.parse::<f64>() {
        Ok(number) => Duration::try_from_secs_f64(number * bare_unit_seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration
        .filter(|duration| (Duration::from_millis(1)..=MAX_DURATION).contains(duration))
        .ok_or_else(|| "expected a time from 1ms to 100 years, such as 30, 90s, 15m or 2d".into())
}

/// Bytes, with K, M, G and T as powers of 1024.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = match unit.to_ascii_uppercase().as_str() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(1),
        "M" | "MB" | "MIB" => Some(2),
        "G" | "GB" | "GIB" => Some(3),
        "T" | "TB" | "TIB" => Some(4),
        _ => None,
    };
    power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, number)| (number * 1024f64.powi(power)) as u64)
        .filter(|bytes| *bytes > 0)
        .ok_or_else(|| "expected a size such as 500M or 2G".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_duration_takes_the_options_unit() {
        assert_eq!(seconds("30"), Ok(Duration::from_secs(30)));
        assert_eq!(milliseconds("30"), Ok(Duration::from_millis(30)));
        assert_eq!(milliseconds("15m"), seconds("900"));
        for bad in ["", "0", "-1", "nan", "inf", "1e30", "5 parsecs"] {
            assert!(seconds(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn sizes_count_in_powers_of_1024() {
        assert_eq!([size("512"), size("1.5k"), size("2GiB")], [Ok(512), Ok(1536), Ok(2 << 30)]);
        for bad in ["", "M", "0", "-5M", "3X"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }
}

//! Where a server listens, as `--connect` names it.

use alloc::string::String;
use core::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// What `sun_path` holds, less the NUL.
const MAX_PATH_BYTES: usize = 107;

/// The server chooses between IPv4 and IPv6.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Tcp(u16),
    Udp(u16),
    /// The path that it binds. `@` stands for the NUL that begins an abstract name.
    Unix(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("write PORT, tcp:PORT, udp:PORT or unix:PATH, with a port from 1 to 65535 or a path of up to 107 bytes")]
pub struct NoPort;

impl Port {
    pub fn number(&self) -> Option<u16> {
        if let Self::Tcp(number) | Self::Udp(number) = *self { Some(number) } else { None }
    }

    pub fn takes_datagrams(&self) -> bool {
        matches!(self, Self::Udp(_))
    }
}

impl FromStr for Port {
    type Err = NoPort;

    fn from_str(text: &str) -> Result<Self, NoPort> {
        let (kind, place) = text.split_once(':').unwrap_or(("tcp", text));
        let number = || place.parse().ok().filter(|&number| number > 0);
        let is_path = (1..=MAX_PATH_BYTES).contains(&place.len()) && !place.contains(char::is_control);
        match kind.to_ascii_lowercase().as_str() {
            "tcp" => number().map(Self::Tcp),
            "udp" => number().map(Self::Udp),
            "unix" if is_path => Some(Self::Unix(place.into())),
            _ => None,
        }
        .ok_or(NoPort)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(number) => write!(out, "{number}"),
            Self::Udp(number) => write!(out, "udp:{number}"),
            Self::Unix(path) => write!(out, "unix:{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::ToString;

    use super::*;

    #[test]
    fn a_port_reads_back_as_it_is_written_and_nothing_else_is_one() {
        for text in ["80", "udp:53", "unix:run/a:b.sock", "unix:@name"] {
            assert_eq!(text.parse::<Port>().unwrap().to_string(), text);
        }
        assert_eq!("TCP:80".parse(), Ok(Port::Tcp(80)));
        for text in ["", "0", "65536", "udp:", "unix:", "localhost:80", "unix:a\nb"] {
            assert_eq!(text.parse::<Port>(), Err(NoPort), "{text}");
        }
    }
}
